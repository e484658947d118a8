//! Writes a whole tree for one run, either from nothing or over an earlier checkout.
//!
//! Git runs here only before the run starts, in a `.git` that the server has just written. Whatever the server wants to
//! know afterwards, it learns from the [`FileIndex`] and the mirrors.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io,
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    CheckoutRepo, CheckoutSpec, GitCommand, LfsFile, bytes,
    file_index::{Changes, FileIndex, remove_empty_folders_above},
    git_dir,
    git_index::GitIndex,
    spec,
};
use crate::{
    artifacts::sha256,
    domain::{
        base::RepoPath,
        terraform::{MissingPath, MissingReason},
    },
    fault::{Fault, blocking},
    system::{disk::remove, sandbox::Sandbox},
};

const READ_TREE: [&str; 4] = ["read-tree", "--reset", "-u", "--no-recurse-submodules"];

pub struct Checkout {
    dir: PathBuf,
    sandbox: Sandbox,
    pub(super) record: Arc<CheckoutRecord>,
    /// The submodules and LFS files that the checkout lacks.
    pub missing_paths: Vec<MissingPath>,
}

/// What the server has written, kept where no run can change it.
#[derive(Default)]
pub(super) struct CheckoutRecord {
    pub files: FileIndex,
    pub repos: Vec<CheckoutRepo>,
    pub git_indexes: BTreeMap<RepoPath, Arc<GitIndex>>,
}

/// The LFS files that are reused from an earlier checkout, each with the path where it waits while git writes its
/// pointer.
type SetAside = BTreeMap<PathBuf, PathBuf>;

impl CheckoutRecord {
    /// Whether the recorded files can be updated to `repo` by writing only the blobs that differ.
    pub fn can_update_to(&self, repo: &CheckoutRepo) -> bool {
        repo.counterpart(&self.repos).is_some_and(|earlier| earlier.contents.attributes == repo.contents.attributes)
    }

    /// Whether git would write nothing to turn the recorded files into `spec`. LFS files are always put in anew.
    fn has_the_files_of(&self, spec: &CheckoutSpec) -> bool {
        let is_the_same = |repo: &CheckoutRepo| {
            repo.contents.lfs_files.is_empty()
                && repo.counterpart(&self.repos).is_some_and(|earlier| earlier.commit == repo.commit)
        };
        self.repos.len() == spec.repos.len() && spec.repos.iter().all(is_the_same)
    }
}

impl Checkout {
    /// `earlier` is the record of what lies at `dir`, if anything does.
    pub(super) async fn write(
        spec: &CheckoutSpec,
        dir: &Path,
        sandbox: &Sandbox,
        earlier: Option<Arc<CheckoutRecord>>,
    ) -> Result<Self, Fault> {
        let mut checkout = Self {
            dir: dir.to_owned(),
            sandbox: sandbox.clone(),
            record: Arc::default(),
            missing_paths: spec.missing_paths.clone(),
        };
        let is_whole = match earlier.clone() {
            Some(earlier) => checkout.in_sandbox(move |top| earlier.files.remove_changes(top)).await?,
            None => false,
        };
        checkout.record = match (earlier, &spec.repos[..]) {
            (Some(earlier), _) if is_whole && earlier.has_the_files_of(spec) => checkout.keep(earlier, spec).await?,
            (Some(earlier), [repo])
                if is_whole && has_only_plain_files(&earlier.repos) && has_only_plain_files(&spec.repos) =>
            {
                checkout.switch(earlier, repo).await?.into()
            }
            (earlier, _) => checkout.write_all(earlier, spec).await?.into(),
        };
        Ok(checkout)
    }

    /// Keeps the files of an unchanged checkout that has the commits of `spec`, and gives each repository a new `.git`.
    async fn keep(&self, earlier: Arc<CheckoutRecord>, spec: &CheckoutSpec) -> io::Result<Arc<CheckoutRecord>> {
        for repo in &spec.repos {
            self.write_git_dir(repo, earlier.git_indexes.get(&repo.path).cloned()).await?;
        }
        Ok(earlier)
    }

    /// Writes each repository of `spec`, over what is left of an `earlier` checkout, and records every file.
    async fn write_all(
        &mut self,
        earlier: Option<Arc<CheckoutRecord>>,
        spec: &CheckoutSpec,
    ) -> Result<CheckoutRecord, Fault> {
        let record = earlier.clone();
        let repos = spec.repos.clone();
        let set_aside = self.in_sandbox(move |top| clear_for(top, record.as_deref(), &repos)).await?;
        let set_aside = Arc::new(set_aside);
        let mut record = CheckoutRecord::default();
        for repo in &spec.repos {
            if self
                .missing_paths
                .iter()
                .any(|missing| repo.path.folders().any(|folder| folder == missing.path.as_str()))
            {
                continue;
            }
            let usable = earlier.as_ref().filter(|earlier| earlier.can_update_to(repo));
            let git_index = usable.and_then(|earlier| earlier.git_indexes.get(&repo.path).cloned());
            match self.write_repo(repo, git_index, set_aside.clone()).await {
                Ok(git_index) => {
                    record.git_indexes.insert(repo.path.clone(), git_index.into());
                    record.repos.push(repo.clone());
                }
                // If there is an earlier checkout, that may be the cause, so the caller tries again without it.
                Err(Fault::Broken(error)) if !repo.path.is_top() && earlier.is_none() => {
                    repo.mirror.discard().await;
                    self.missing_paths
                        .push(MissingPath { path: repo.path.clone(), cause: MissingReason::Unwritable { error } });
                }
                Err(fault) => return Err(fault),
            }
        }
        record.files = self.in_sandbox(FileIndex::record).await?;
        Ok(record)
    }

    /// Updates an unchanged checkout to the commit of `repo`. Only the files in which the two commits differ are written
    /// and recorded again.
    async fn switch(&self, earlier: Arc<CheckoutRecord>, repo: &CheckoutRepo) -> Result<CheckoutRecord, Fault> {
        let repos = vec![repo.clone()];
        self.write_git_dir(repo, earlier.git_indexes.get(&repo.path).cloned()).await?;
        let commits = earlier.repos.iter().chain(&repos).map(|repo| repo.commit.as_str());
        let read_tree = self.git(repo, READ_TREE.into_iter().chain(commits));
        let (_, paths) = tokio::try_join!(bytes(read_tree), spec::differences(&repos, &earlier.repos))?;
        let recorded = self.in_sandbox(move |top| {
            let git_index = (RepoPath::top(), GitIndex::copy_from(&top.join(".git"))?.into());
            Ok(CheckoutRecord { files: earlier.files.updated(top, &paths)?, repos, git_indexes: [git_index].into() })
        });
        Ok(recorded.await?)
    }

    fn git<'a>(&self, repo: &CheckoutRepo, args: impl IntoIterator<Item = &'a str>) -> GitCommand {
        let git = repo.mirror.repository.git.within(self.sandbox.clone());
        // The folder is named, so that git never looks for a repository above it.
        let args = ["--git-dir=.git", "--work-tree=."].into_iter().chain(args);
        git.command(&repo.dir_in(&self.dir), args).without_configuration()
    }

    /// Returns git's index, as it is while the LFS files are still pointers.
    async fn write_repo(
        &self,
        repo: &CheckoutRepo,
        git_index: Option<Arc<GitIndex>>,
        set_aside: Arc<SetAside>,
    ) -> Result<GitIndex, Fault> {
        self.write_git_dir(repo, git_index).await?;
        bytes(self.git(repo, READ_TREE.into_iter().chain([repo.commit.as_str()]))).await?;

        let owned = repo.clone();
        let git_index = self.in_sandbox(move |top| {
            owned.lfs_files.iter().try_for_each(|file| replace_pointer(top, &owned, file, &set_aside))?;
            GitIndex::copy_from(&owned.dir_in(top).join(".git"))
        });
        let git_index = git_index.await.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => {
                // The cache cannot be written inside the sandbox, so the object is removed here. The next attempt
                // downloads it again.
                error.get_ref().and_then(|inner| inner.downcast_ref()).map(|Damaged(path)| fs::remove_file(path));
                Fault::outage(error)
            }
            _ => error.into(),
        })?;
        if !repo.lfs_files.is_empty() {
            // With this flag `git status` is clean and `git reset --hard` keeps the content, with or without git-lfs.
            let paths = repo.lfs_files.iter().map(|file| file.path.as_os_str().as_bytes());
            let mark = self.git(repo, ["update-index", "--skip-worktree", "-z", "--stdin"]);
            bytes(mark.reading(paths, &repo.dir_in(&self.dir).join(".git"))?).await?;
        }
        Ok(git_index)
    }

    async fn write_git_dir(&self, repo: &CheckoutRepo, git_index: Option<Arc<GitIndex>>) -> io::Result<()> {
        let repo = repo.clone();
        self.in_sandbox(move |top| {
            let dir = repo.dir_in(top);
            refuse_symlinks(top, &dir)?;
            git_dir::write(&dir.join(".git"), &repo)?;
            git_index.map_or(Ok(()), |index| index.write_to(&dir.join(".git")))
        })
        .await
    }

    /// What has been written since the checkout was made, also in its submodules and under ignored names.
    pub async fn changes(&self) -> Result<Changes, Fault> {
        let record = self.record.clone();
        let changes = self.in_sandbox(move |top| {
            let mut changes = record.files.changes(top)?;
            // `touch` or `chmod -R` must not put a large file into an artifact.
            let lfs_files: BTreeMap<_, _> = lfs_files_in(top, &record.repos).collect();
            changes.written.retain(|path| lfs_files.get(path).is_none_or(|file| !is_intact(path, file)));
            Ok(changes)
        });
        Ok(changes.await?)
    }

    /// The files in which the two commits differ, also in their submodules, from the top of the checkout.
    pub async fn differences(&self, other: &Self) -> Result<Vec<PathBuf>, Fault> {
        spec::differences(&self.record.repos, &other.record.repos).await
    }

    async fn in_sandbox<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let sandbox = self.sandbox.clone();
        let top = self.dir.clone();
        blocking(move || sandbox.inside(|| work(&top))).await
    }
}

#[derive(Debug, thiserror::Error)]
#[error("the cached LFS object {} is damaged, and will be fetched again", .0.display())]
struct Damaged(PathBuf);

/// Whether the checkout is one repository, with no submodule and no LFS file.
fn has_only_plain_files(repos: &[CheckoutRepo]) -> bool {
    matches!(repos, [repo] if repo.contents.submodules.is_empty() && repo.contents.lfs_files.is_empty())
}

/// Leaves at `top`, whose changes have been removed, only files that git knows of. A submodule that `repos` lacks is
/// removed completely, since this run may have no right to read it.
fn clear_for(top: &Path, earlier: Option<&CheckoutRecord>, repos: &[CheckoutRepo]) -> io::Result<SetAside> {
    let Some(earlier) = earlier else {
        return remove(top).and_then(|()| fs::create_dir(top)).map(|()| SetAside::new());
    };
    for repo in earlier.repos.iter().filter(|repo| !repo.path.is_top()) {
        if !repo.counterpart(repos).is_some_and(|next| earlier.can_update_to(next)) {
            remove(&repo.dir_in(top))?;
            remove_empty_folders_above(&repo.dir_in(top), top);
        }
    }
    let wanted: BTreeSet<_> = lfs_files_in(top, repos).collect();
    let set_aside_dir = top.with_extension("lfs");
    let mut set_aside = SetAside::new();
    for (path, file) in lfs_files_in(top, &earlier.repos).filter(|(path, _)| path.is_file()) {
        if wanted.contains(&(path.clone(), file)) {
            let place = set_aside_dir.join(set_aside.len().to_string());
            fs::create_dir_all(&set_aside_dir).and_then(|()| fs::rename(&path, &place))?;
            set_aside.insert(path.clone(), place);
        } else {
            fs::remove_file(&path)?;
        }
        remove_empty_folders_above(&path, top);
    }
    Ok(set_aside)
}

fn lfs_files_in<'a>(top: &'a Path, repos: &'a [CheckoutRepo]) -> impl Iterator<Item = (PathBuf, &'a LfsFile)> {
    repos.iter().flat_map(move |repo| repo.lfs_files.iter().map(move |file| (repo.dir_in(top).join(&file.path), file)))
}

fn replace_pointer(top: &Path, repo: &CheckoutRepo, file: &LfsFile, set_aside: &SetAside) -> io::Result<()> {
    let path = repo.dir_in(top).join(&file.path);
    refuse_symlinks(top, &path)?;
    if let Some(place) = set_aside.get(&path) {
        return fs::rename(place, &path);
    }
    // The file is copied, because a run could write to the cache through a hard link.
    let cached = repo.mirror.lfs.path_of(&file.pointer);
    let mode = if file.is_executable { 0o777 } else { 0o666 };
    let damaged = || io::Error::new(io::ErrorKind::InvalidData, Damaged(cached.clone()));
    let mut content = File::open(&cached).map_err(|_| damaged())?;
    fs::remove_file(&path)?;
    io::copy(&mut content, &mut File::options().write(true).create_new(true).mode(mode).open(&path)?)?;
    if sha256(File::open(&path)?)?.as_str() == file.pointer.oid() { Ok(()) } else { Err(damaged()) }
}

fn is_intact(path: &Path, file: &LfsFile) -> bool {
    use std::os::unix::fs::MetadataExt;
    let is_alike = |found: fs::Metadata| {
        found.is_file() && found.len() == file.pointer.size && (found.mode() & 0o100 != 0) == file.is_executable
    };
    path.symlink_metadata().is_ok_and(is_alike)
        && File::open(path).and_then(sha256).is_ok_and(|digest| digest.as_str() == file.pointer.oid())
}

/// A malformed tree can have a symlink and a folder of one name, and would have the server write through the link.
fn refuse_symlinks(top: &Path, path: &Path) -> io::Result<()> {
    match path.ancestors().take_while(|step| *step != top).find(|step| step.is_symlink()) {
        Some(link) => Err(io::Error::other(format!("the tree has two entries named {}", link.display()))),
        None => Ok(()),
    }
}
