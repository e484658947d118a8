//! A work tree for one run. It borrows the mirror's objects and has no remote, so it holds no credentials.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt, path::PathBuf};

use super::{Repository, bytes, records};
use crate::{domain::names::Sha, fault::Fault, sandbox::Fence};

pub struct Checkout(Repository);

impl Checkout {
    pub async fn create(mirror: &Repository, commit: &Sha, dir: PathBuf, fence: &Fence) -> Result<Self, Fault> {
        tokio::fs::create_dir_all(&dir).await?;
        let checkout = Repository::at(mirror.git.within(fence.clone()), dir);
        bytes(checkout.command(["init", "--quiet", "--template="])).await?;
        let alternates = checkout.dir.join(".git/objects/info/alternates");
        tokio::fs::write(alternates, mirror.dir.join("objects").as_os_str().as_bytes()).await?;
        bytes(checkout.command(["checkout", "--quiet", "--detach", commit.as_str()])).await?;
        Ok(Self(checkout))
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
