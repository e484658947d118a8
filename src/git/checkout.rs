//! A work tree for one run. It borrows the mirror's objects and has no remote, so it holds no credentials.

use std::{ffi::OsStr, io, io::Write, os::unix::ffi::OsStrExt, path::PathBuf};

use super::{Repository, bytes, records};
use crate::{
    domain::{
        names::Sha,
        tree::{File, FileKind, Tree},
    },
    fault::Fault,
    sandbox::Fence,
};

pub struct Checkout(Repository);

impl Checkout {
    pub async fn create(mirror: &Repository, commit: &Sha, dir: PathBuf, fence: &Fence) -> Result<Self, Fault> {
        let checkout = Self::empty(mirror, dir, "ref: refs/heads/none", fence)?;
        bytes(checkout.0.command(["checkout", "--quiet", "--detach", commit.as_str()])).await?;
        Ok(checkout)
    }

    /// With only these of the commit's files. Git's own sparse checkout takes time for each file that it leaves out.
    pub async fn of_files(
        mirror: &Repository,
        commit: &Sha,
        files: &Tree,
        dir: PathBuf,
        fence: &Fence,
    ) -> Result<Self, Fault> {
        let (checkout, mut list) = (Self::empty(mirror, dir, commit.as_str(), fence)?, Vec::new());
        for (path, File { kind, blob }) in &files.0 {
            let mode = match kind {
                FileKind::Plain => "100644",
                FileKind::Executable => "100755",
                FileKind::Symlink => "120000",
                FileKind::Submodule => "160000",
            };
            write!(list, "{mode} {}\t{path}\0", blob.0)?;
        }
        let (mut fill, path) =
            (checkout.0.command(["update-index", "-z", "--index-info"]), checkout.0.dir.join(".git/files"));
        std::fs::write(&path, list)?;
        fill.command.stdin(std::fs::File::open(path)?);
        bytes(fill).await?;
        bytes(checkout.0.command(["checkout-index", "--all", "--index"])).await?;
        Ok(checkout)
    }

    /// What `git init` would make, less a process.
    fn empty(mirror: &Repository, dir: PathBuf, head: &str, fence: &Fence) -> io::Result<Self> {
        let git = dir.join(".git");
        ["objects/info", "refs"].iter().try_for_each(|folder| std::fs::create_dir_all(git.join(folder)))?;
        std::fs::write(git.join("objects/info/alternates"), mirror.dir.join("objects").as_os_str().as_bytes())?;
        std::fs::write(git.join("HEAD"), format!("{head}\n"))?;
        Ok(Self(Repository::at(mirror.git.within(fence.clone()), dir)))
    }

    /// From the top of the repository.
    pub async fn changed_since(&self, commit: &Sha) -> Result<Vec<PathBuf>, Fault> {
        let listed = bytes(self.0.command(["diff-tree", "-r", "-z", "--name-only", commit.as_str(), "HEAD"])).await?;
        Ok(records(&listed).map(|path| OsStr::from_bytes(path).into()).collect())
    }

    /// The files and folders that are not as the commit has them, ignored ones included.
    pub async fn additions(&self) -> Result<Vec<PathBuf>, Fault> {
        let listed = bytes(self.0.command(["ls-files", "-z", "--others", "--modified", "--directory"])).await?;
        Ok(records(&listed).map(|path| self.0.dir.join(OsStr::from_bytes(path))).collect())
    }
}
