//! The repositories that make up one checkout: the superproject and its submodules, each fetched into a mirror.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{ExternalContent, LfsFile, Mirror, bytes, records};
use crate::{
    domain::{
        base::{Branch, RepoPath, Sha},
        pull::SubmoduleDeclaration,
        terraform::MissingPath,
    },
    fault::Fault,
};

pub struct CheckoutSpec {
    /// The superproject comes first, and each submodule after the repository that contains it.
    pub repos: Vec<CheckoutRepo>,
    pub missing_paths: Vec<MissingPath>,
}

/// One repository of a checkout.
#[derive(Clone)]
pub struct CheckoutRepo {
    /// The repository's path from the top of the checkout.
    pub path: RepoPath,
    pub mirror: Arc<Mirror>,
    pub commit: Sha,
    pub contents: Arc<ExternalContent>,
    /// The repository's LFS files whose content is in the mirror's cache.
    pub lfs_files: Vec<LfsFile>,
    pub origin: Origin,
}

/// What a clone would know of its remote. It holds no credentials.
#[derive(Clone)]
pub struct Origin {
    pub url: String,
    /// The remote's branches, with the default branch first.
    pub branches: Vec<(Branch, Sha)>,
    /// The submodules with absolute URLs, as `git submodule init` would record them.
    pub submodules: Vec<SubmoduleDeclaration>,
}

impl CheckoutRepo {
    pub(super) fn dir_in(&self, top: &Path) -> PathBuf {
        self.path.segments().fold(top.to_owned(), |dir, name| dir.join(name))
    }

    /// The path of one of the repository's files from the top of the checkout.
    pub fn path_of(&self, file: &Path) -> RepoPath {
        self.path.join(&file.to_string_lossy()).unwrap_or_else(|| self.path.clone())
    }

    /// The same repository at the same place in another checkout.
    pub(super) fn counterpart<'a>(&self, others: &'a [Self]) -> Option<&'a Self> {
        others.iter().find(|other| other.path == self.path && other.mirror.repository.dir == self.mirror.repository.dir)
    }
}

/// The files in which two checkouts differ, from their top. Only the mirrors are read, not the checkouts.
pub(super) async fn differences(ours: &[CheckoutRepo], theirs: &[CheckoutRepo]) -> Result<Vec<PathBuf>, Fault> {
    let only_theirs = theirs.iter().filter(|repo| repo.counterpart(ours).is_none()).map(|repo| (repo, None));
    let pairs: Vec<_> = ours.iter().map(|repo| (repo, repo.counterpart(theirs))).chain(only_theirs).collect();
    let mut files = BTreeSet::new();
    for (repo, other) in pairs {
        let args = match other {
            Some(other) if other.commit == repo.commit => continue,
            Some(other) => vec!["diff-tree", "-r", "-z", "--name-only", other.commit.as_str(), repo.commit.as_str()],
            None => vec!["ls-tree", "-r", "-z", "--name-only", repo.commit.as_str()],
        };
        let listed = bytes(repo.mirror.repository.command(args)).await?;
        let dir = repo.dir_in(Path::new(""));
        files.extend(records(&listed).map(|path| dir.join(OsStr::from_bytes(path))));
    }
    Ok(files.into_iter().collect())
}
