//! Reads commits, trees and files from a repository's objects.

use std::{
    collections::BTreeSet,
    io::{self, BufRead, BufReader, Read, Write},
    path::PathBuf,
    process::{Child, ChildStdin, ChildStdout, Stdio},
    sync::Arc,
    time::Instant,
};

use super::{Git, GitCommand, bytes, failure, integrity::Integrity, records, run, text};
use crate::{
    domain::{
        base::{BlobId, FileKind, RepoPath, Sha, Tree, TreeEntry, TreeId, covering_paths},
        terraform::Source,
    },
    fault::{Failure, Fault, blocking},
};

#[derive(Clone)]
pub struct Repository {
    pub(super) git: Git,
    pub dir: PathBuf,
    /// Tells a mirror from an earlier one in the same folder, which had other objects.
    pub opened_at: Instant,
    /// `None` for a repository that is no mirror.
    pub(super) integrity: Option<Arc<Integrity>>,
}

#[derive(Clone)]
pub struct Commit {
    pub id: Sha,
    pub tree: TreeId,
}

/// A file in which two trees differ. It is `None` in a tree that lacks it.
pub(super) struct FileChange {
    pub path: RepoPath,
    pub before: Option<TreeEntry>,
    pub after: Option<TreeEntry>,
}

/// The files in which a merge has conflicts.
#[derive(Debug)]
pub struct Conflict(pub Vec<RepoPath>);

#[derive(Debug, thiserror::Error)]
#[error("{0} is a symlink that leaves the repository, or leads to no file")]
pub struct BadLink(RepoPath);

impl Repository {
    pub fn at(git: Git, dir: PathBuf) -> Self {
        Self { git, dir, opened_at: Instant::now(), integrity: None }
    }

    pub(super) fn command<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> GitCommand {
        let mut command = GitCommand { mirror: self.integrity.clone(), ..self.git.command(&self.dir, args) };
        if self.integrity.is_some() {
            // Git would pass over a damaged mirror, and work in a repository around it.
            command.command.env("GIT_DIR", &self.dir);
        }
        command
    }

    /// The id of the commit that `revision` names, or `None` if this repository has no such commit.
    pub async fn commit(&self, revision: &str) -> Result<Option<Sha>, Fault> {
        let commit = format!("{revision}^{{commit}}");
        let output = run(self.command(["rev-parse", "--verify", "--quiet", "--end-of-options", &commit])).await?;
        match output.status.code() {
            Some(0) => Ok(String::from_utf8_lossy(&output.stdout).trim().parse().ok()),
            Some(1) => Ok(None),
            _ => Err(failure(&output)),
        }
    }

    pub async fn merge_base(&self, one: &Sha, other: &Sha) -> Result<Sha, Fault> {
        let output = run(self.command(["merge-base", one.as_str(), other.as_str()])).await?;
        match output.status.code() {
            Some(0) => String::from_utf8_lossy(&output.stdout).trim().parse().map_err(Fault::broken),
            Some(1) => Err(Fault::Broken(format!("{} and {} have no history in common", one.short(), other.short()))),
            _ => Err(failure(&output)),
        }
    }

    /// The subset of `dirs` in which one of the commits, or any of their ancestors, has a file.
    pub async fn former_dirs(
        &self,
        commits: [&Sha; 2],
        dirs: &BTreeSet<RepoPath>,
    ) -> Result<BTreeSet<RepoPath>, Fault> {
        let mut log =
            self.command(["log", "--full-history", "--root", "--no-renames", "--name-only", "--format=", "-z"]);
        log.command.args(commits.map(Sha::as_str)).arg("--");
        log.command.args(covering_paths(dirs.clone()).iter().map(|dir| format!(":(literal){dir}")));
        let listing = bytes(log).await?;
        let files =
            records(&listing).filter_map(|file| path_of(String::from_utf8_lossy(file).trim_start_matches('\n')));
        Ok(files.flat_map(RepoPath::ancestors).filter(|dir| dirs.contains(dir)).collect())
    }

    /// The commit that `source` stands for. A merge gets the same id on every machine.
    pub async fn resolve(&self, source: &Source) -> Result<Commit, Failure<Conflict>> {
        let (head, base) = match source {
            Source::Commit(id) => {
                let tree = text(self.command(["rev-parse", &format!("{id}^{{tree}}")])).await?;
                return Ok(Commit { id: id.clone(), tree: TreeId(tree) });
            }
            Source::Merge { head, base } => (head.as_str(), base.as_str()),
        };
        let merged =
            run(self.command(["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base, head])).await?;
        let mut lines = records(&merged.stdout).map(String::from_utf8_lossy);
        let Some(tree) = lines.next() else { return Err(failure(&merged).into()) };
        if !merged.status.success() {
            return Err(Failure::User(Conflict(lines.filter_map(|file| file.parse().ok()).collect())));
        }
        let mut commit =
            self.command(["commit-tree", "--no-gpg-sign", "-m", "plangate merge", "-p", base, "-p", head, &tree]);
        for role in ["AUTHOR", "COMMITTER"] {
            for (field, value) in
                [("NAME", "plangate"), ("EMAIL", "plangate@localhost"), ("DATE", "2000-01-01T00:00:00Z")]
            {
                commit.command.env(format!("GIT_{role}_{field}"), value);
            }
        }
        Ok(Commit { id: text(commit).await?.parse().map_err(Fault::broken)?, tree: TreeId(tree.into_owned()) })
    }

    pub async fn tree(&self, id: &TreeId) -> Result<Tree, Fault> {
        let listing = bytes(self.command(["ls-tree", "-r", "-z", "--full-tree", &id.0])).await?;
        let file = |record| {
            let (name, file) = listed_file(record)?;
            Some((path_of(&String::from_utf8_lossy(name))?, file))
        };
        Ok(Tree(records(&listing).filter_map(file).collect()))
    }

    /// Reads a tree as a difference from a known tree. If they are alike, this is quicker than [`Self::tree`], and they
    /// share their paths in memory.
    pub async fn tree_from(&self, id: &TreeId, (known_id, known): (&TreeId, &Tree)) -> Result<Tree, Fault> {
        let mut tree = known.clone();
        for FileChange { path, after, .. } in self.changed_files(&known_id.0, &id.0).await? {
            _ = match after {
                Some(file) => tree.0.insert(path, file),
                None => tree.0.remove(&path),
            };
        }
        Ok(tree)
    }

    /// Compares two trees or commits. A renamed file counts as one that is removed and one that is added.
    pub(super) async fn changed_files(&self, before: &str, after: &str) -> Result<Vec<FileChange>, Fault> {
        let diff =
            ["diff-tree", "-r", "-z", "--no-renames", "--no-relative", "--ignore-submodules=none", before, after];
        let listing = bytes(self.command(diff)).await?;
        let records: Vec<_> = records(&listing).map(String::from_utf8_lossy).collect();
        let changes = records.chunks_exact(2).filter_map(|pair| {
            let fields: Vec<_> = pair[0].strip_prefix(':')?.split(' ').collect();
            let [old_mode, mode, old_blob, blob, _] = fields[..] else { return None };
            Some(FileChange {
                path: path_of(&pair[1])?,
                before: file_of(old_mode, old_blob),
                after: file_of(mode, blob),
            })
        });
        Ok(changes.collect())
    }

    /// Reads the file at `path`, through any symlinks within the repository. For a file larger than `limit` it returns
    /// `limit + 1` spaces, so that the caller's own size check refuses it.
    pub async fn file(
        &self,
        commit: &Sha,
        tree: &Tree,
        path: &RepoPath,
        limit: u64,
    ) -> Result<Option<Vec<u8>>, Failure<BadLink>> {
        let Some(file) = tree.0.get(path) else { return Ok(None) };
        let mut blobs = self.blobs()?;
        let name = BlobId(format!("{commit}:{path}").into());
        match blocking(move || blobs.read(&name, limit)).await {
            Err(_) if file.kind == FileKind::Symlink => {
                self.check_integrity().await?;
                Err(Failure::User(BadLink(path.clone())))
            }
            content => Ok(Some(content?.unwrap_or_else(|| vec![b' '; limit as usize + 1]))),
        }
    }

    /// Call this when work on the repository's objects has failed. The error is an outage, after which that work may succeed.
    pub async fn check_integrity(&self) -> Result<(), Fault> {
        match &self.integrity {
            Some(mirror) => mirror.check().await,
            None => Ok(()),
        }
    }

    pub fn blobs(&self) -> io::Result<Blobs> {
        let GitCommand { command, sandbox, mirror } = self.command(["cat-file", "--batch", "--follow-symlinks"]);
        let mut child = sandbox.inside(|| command.into_std().stdin(Stdio::piped()).stderr(Stdio::null()).spawn())?;
        let (requests, responses) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Blobs { mirror, child, requests, responses: BufReader::new(responses) })
    }
}

/// Returns `None` for a name such as `a/../b`, which git would not check out, and which must not pass for another file.
fn path_of(name: &str) -> Option<RepoPath> {
    name.parse().ok().filter(|path: &RepoPath| path.as_str() == name)
}

/// Reads a record of `git ls-tree`: `MODE TYPE ID`, a tab and the path. The path stays bytes, as it may not be UTF-8.
pub(super) fn listed_file(record: &[u8]) -> Option<(&[u8], TreeEntry)> {
    let tab = record.iter().position(|byte| *byte == b'\t')?;
    let about = str::from_utf8(&record[..tab]).ok()?;
    Some((&record[tab + 1..], file_of(about.split(' ').next()?, about.rsplit(' ').next()?)?))
}

/// Returns `None` for the mode that marks a deleted file in a diff.
fn file_of(mode: &str, blob: &str) -> Option<TreeEntry> {
    let kind = match mode {
        "000000" => return None,
        "100755" => FileKind::Executable,
        "120000" => FileKind::Symlink,
        "160000" => FileKind::Submodule,
        _ => FileKind::Plain,
    };
    Some(TreeEntry { kind, blob: BlobId(blob.into()) })
}

/// One `git cat-file` process, for reading many files. Its methods block.
pub struct Blobs {
    mirror: Option<Arc<Integrity>>,
    child: Child,
    requests: ChildStdin,
    responses: BufReader<ChildStdout>,
}

impl Blobs {
    /// The blob's content, or `None` if it is larger than `limit`.
    pub fn read(&mut self, blob: &BlobId, limit: u64) -> io::Result<Option<Vec<u8>>> {
        self.request(blob, limit).map_err(|error| match &self.mirror {
            // A mirror has every file of its trees, so either it is damaged or git was killed.
            Some(mirror) => {
                mirror.suspect();
                io::Error::other(Fault::outage(error))
            }
            None => error,
        })
    }

    fn request(&mut self, blob: &BlobId, limit: u64) -> io::Result<Option<Vec<u8>>> {
        self.requests.write_all(format!("{}\n", blob.0).as_bytes())?;
        let mut header = String::new();
        self.responses.read_line(&mut header)?;
        let size = header.trim_end().split_once(" blob ").and_then(|(_, size)| size.parse::<u64>().ok());
        let size = size.ok_or_else(|| io::Error::other(format!("git cannot read the object {}", blob.0)))?;
        let mut content = Vec::new();
        let kept = if size <= limit { size } else { 0 };
        (&mut self.responses).take(kept).read_to_end(&mut content)?;
        // Skip the content that was not kept, and the newline that ends the answer.
        let rest = size - kept + 1;
        if io::copy(&mut (&mut self.responses).take(rest), &mut io::sink())? != rest {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok((size <= limit).then_some(content))
    }
}

impl Drop for Blobs {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
