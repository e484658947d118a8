//! The folder in which a plan is made, and later restored and applied.
//!
//! Children may write anywhere in it, so the server opens its files only from inside their fence.

use std::{
    collections::BTreeSet,
    fs::{File, OpenOptions},
    io,
    io::{Read, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use rustix::fs::OFlags;

use crate::{
    child::ChildEnv,
    domain::{
        names::Repo,
        plan::{Digest, Plan},
        root::RootId,
    },
    sandbox::{Fence, leftovers, leftovers::Uptime},
};

/// The length of a root's folder name. It is short, because the paths of providers' sockets start with it.
const NAME_LENGTH: usize = 10;

/// Names the folders under `work/`. A run must reserve its folder before it touches it.
pub struct Workdirs {
    pub dir: PathBuf,
    /// What every run's fence starts from.
    pub fence: Fence,
}

#[derive(Clone)]
pub struct Workdir {
    dir: PathBuf,
    fence: Fence,
}

impl Workdirs {
    /// The same for every run of a root, so that a path which gets into a resource is no change in the next plan. The
    /// name counts, so that an apply in one of a directory's environments does not hold up the plans of the others.
    pub fn of_root(&self, repo: &Repo, root: &RootId) -> Workdir {
        let name = root.name.as_deref().unwrap_or_default();
        let digest = Digest::of([repo.in_lower_case().as_str(), root.dir.as_str(), root.workspace.as_str(), name]);
        self.at(self.dir.join(&digest.as_str()[..NAME_LENGTH]))
    }

    /// Where this server restores `plan`. That is the recorded path if it lies directly in this server's folder.
    pub fn of_plan(&self, plan: &Plan) -> Workdir {
        self.at(self.dir.join(plan.workdir.file_name().map_or_else(|| plan.id.to_string().into(), ToOwned::to_owned)))
    }

    /// For work that leaves no path in a plan, and so need not wait for a root's folder.
    pub fn temporary(&self) -> io::Result<Workdir> {
        Ok(self.at(self.dir.join(format!("t{:08x}", getrandom::u32().map_err(io::Error::other)?))))
    }

    fn at(&self, dir: PathBuf) -> Workdir {
        Workdir { fence: self.fence.for_run_in(dir.clone()), dir }
    }

    /// What an operator should know before runs start here.
    pub fn shortcomings(&self) -> impl Iterator<Item = &'static str> {
        // The path of a socket has 107 bytes, of which a folder's name, its `tmp` and the socket's name take 32.
        let is_too_deep = self.dir.as_os_str().len() > 75;
        [
            (
                !self.fence.is_up(),
                "there is no sandbox, so a pull request's code can read the server's keys: run on Linux 5.19 or later \
                 with Landlock, and without --sandbox=off",
            ),
            (
                is_too_deep,
                "the data directory's path is too long for providers to open their sockets in: give a --data-dir of \
                 at most 70 bytes",
            ),
        ]
        .into_iter()
        .filter_map(|(applies, shortcoming)| applies.then_some(shortcoming))
    }

    /// Removes what a crash left: it holds plans in plain text.
    pub async fn clear_except(&self, in_use: &BTreeSet<PathBuf>) -> io::Result<()> {
        let mut found = tokio::fs::read_dir(&self.dir).await?;
        while let Some(dir) = found.next_entry().await? {
            if dir.path().extension().is_none_or(|end| end != super::begun::EXTENSION) && !in_use.contains(&dir.path())
            {
                let workdir = self.at(dir.path());
                // A plan's engine outlives a server that is killed, and would write to the root's next folder.
                // An apply is never killed, not even one whose note is lost.
                if !workdir.scratch(super::supervisor::TASKS).exists() {
                    workdir.kill_leftovers(Uptime::default());
                }
                workdir.remove().await;
            }
        }
        Ok(())
    }
}

impl Workdir {
    pub fn path(&self) -> &Path {
        &self.dir
    }

    pub fn fence(&self) -> &Fence {
        &self.fence
    }

    /// A folder that could not be removed is moved away, and the next start of the server tries again.
    pub fn make_empty(&self) -> io::Result<()> {
        if self.dir.symlink_metadata().is_ok() {
            let suffix = getrandom::u32().map_err(io::Error::other)?;
            std::fs::rename(&self.dir, self.dir.with_extension(format!("{suffix:08x}")))?;
        }
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.dir)
    }

    /// Kills what the run's children have left running. It blocks.
    pub fn kill_leftovers(&self, since: Uptime) {
        leftovers::kill_with_tmpdir(&self.scratch("tmp"), since);
    }

    pub fn open(&self, path: &Path) -> io::Result<File> {
        self.open_with(File::options().read(true), path)
    }

    pub(super) fn create(&self, path: &Path) -> io::Result<File> {
        self.open_with(File::options().write(true).create(true).truncate(true), path)
    }

    pub(super) fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open(path)?.read_to_end(&mut bytes).map(|_| bytes)
    }

    /// Only a plain file: a pipe in its place would keep the server waiting for good.
    pub(super) fn open_with(&self, options: &mut OpenOptions, path: &Path) -> io::Result<File> {
        let file = self.fence.inside(|| options.custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path))?;
        if file.metadata()?.is_file() {
            Ok(file)
        } else {
            Err(io::Error::other(format!("{} is not a plain file", path.display())))
        }
    }

    /// Whole or not at all, since a child may be reading it.
    pub fn write(&self, path: &Path, bytes: &[u8]) -> io::Result<()> {
        self.fence.inside(|| {
            let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
            file.write_all(bytes)?;
            Ok(file.persist(path).map(drop)?)
        })
    }

    pub async fn digest_of_plan(&self) -> io::Result<Digest> {
        let file = self.open(&self.plan_file())?;
        crate::fault::blocking(|| crate::artifacts::sha256(file)).await
    }

    /// `server` with the folders that are the run's own.
    pub(super) fn environment(&self, server: &ChildEnv) -> io::Result<ChildEnv> {
        Ok(server.changed([("TMPDIR", self.temporary_files()?.to_str())]))
    }

    /// The fence of an apply that has passed the gate.
    pub(super) fn fence_for_apply(&self) -> Fence {
        self.fence.clone()
    }

    /// The children's `TMPDIR`.
    pub(super) fn temporary_files(&self) -> io::Result<PathBuf> {
        let dir = self.scratch("tmp");
        self.fence.inside(|| std::fs::create_dir_all(&dir)).map(|()| dir)
    }

    pub fn checkout(&self) -> PathBuf {
        self.dir.join("repo")
    }

    /// Whether `path` is a file of the checkout, also once its symlinks are followed.
    pub fn has_checked_out(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| real.starts_with(self.checkout()) && real.is_file())
    }

    pub(super) fn root_dir(&self, root: &RootId) -> PathBuf {
        self.checkout().join(root.dir.segments().collect::<PathBuf>())
    }

    /// Where the engine has run. Terragrunt runs it in a copy, in which `init` leaves its folder.
    pub(super) fn engine_dir(&self, root: &RootId) -> PathBuf {
        // Downloaded modules lie below a mark, and are most of what there is.
        let is_below_a_mark =
            |found: &walkdir::DirEntry| found.path().parent().is_some_and(|dir| dir.ends_with(".terraform"));
        let copies = walkdir::WalkDir::new(self.root_dir(root).join(".terragrunt-cache")).sort_by_file_name();
        let copies = copies.into_iter().filter_entry(|found| !is_below_a_mark(found)).flatten();
        let marks = copies.filter(|found| found.file_name() == ".terraform" && found.file_type().is_dir());
        let mark = marks.min_by_key(walkdir::DirEntry::depth);
        mark.and_then(|mark| mark.path().parent().map(PathBuf::from)).unwrap_or_else(|| self.root_dir(root))
    }

    /// Where the engine leaves a state that its backend did not take.
    pub fn unsaved_state(&self, root: &RootId) -> PathBuf {
        self.engine_dir(root).join("errored.tfstate")
    }

    pub(super) fn bin(&self) -> PathBuf {
        self.scratch("bin")
    }

    pub(super) fn provider_cache(&self) -> PathBuf {
        self.scratch("providers")
    }

    /// The plan file and what must travel with it.
    pub fn saved(&self) -> PathBuf {
        self.dir.join("plan")
    }

    pub fn plan_file(&self) -> PathBuf {
        self.saved().join("plan.tfplan")
    }

    pub(super) fn show_file(&self) -> PathBuf {
        self.scratch("plan.json")
    }

    pub(super) fn variables_file(&self) -> PathBuf {
        self.saved().join("replay.json")
    }

    pub(super) fn secrets_file(&self) -> PathBuf {
        self.saved().join("secrets.json")
    }

    /// The plan's sensitive values.
    pub(super) fn secrets(&self) -> io::Result<Vec<String>> {
        Ok(serde_json::from_slice(&self.read(&self.secrets_file())?)?)
    }

    pub fn scratch(&self, name: &str) -> PathBuf {
        self.dir.join(name)
    }

    pub async fn remove(&self) {
        let dir = self.dir.clone();
        let removed = crate::fault::blocking(move || {
            // Some tools, Go among them, leave folders that even their owner may not write.
            std::fs::remove_dir_all(&dir).or_else(|_| make_writable(&dir).and_then(|()| std::fs::remove_dir_all(&dir)))
        });
        match removed.await {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                tracing::error!(dir = %self.dir.display(), %error, "cannot remove a run's folder, which may hold secrets");
            }
            _ => {}
        }
    }
}

fn make_writable(dir: &Path) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;
    let mut folders = walkdir::WalkDir::new(dir).into_iter().flatten().filter(|found| found.file_type().is_dir());
    folders.try_for_each(|folder| std::fs::set_permissions(folder.path(), std::fs::Permissions::from_mode(0o700)))
}
