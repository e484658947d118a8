//! The repositories that make up one checkout: the superproject and its submodules, each fetched into a mirror.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Contents, LfsFile, Mirror, bytes, records};
use crate::{
    domain::{
        base::{Branch, RepoPath, Sha},
        pull::SubmoduleDeclaration,
        terraform::MissingPath,
    },
    fault::Fault,
};

pub struct Layout {
    /// The superproject comes first, and each submodule after the repository that contains it.
    pub parts: Vec<Part>,
    pub gaps: Vec<MissingPath>,
}

/// One repository of a checkout.
#[derive(Clone)]
pub struct Part {
    /// From the top of the checkout.
    pub path: RepoPath,
    pub mirror: Arc<Mirror>,
    pub commit: Sha,
    pub contents: Arc<Contents>,
    /// Those of its LFS files whose content is in the mirror's cache.
    pub lfs_files: Vec<LfsFile>,
    pub origin: Origin,
}

/// What a clone would know of its remote. It holds no credentials.
#[derive(Clone)]
pub struct Origin {
    pub url: String,
    /// The first is the default branch.
    pub branches: Vec<(Branch, Sha)>,
    /// With absolute URLs, as `git submodule init` would record them.
    pub submodules: Vec<SubmoduleDeclaration>,
}

impl Part {
    pub(super) fn dir_in(&self, top: &Path) -> PathBuf {
        self.path.segments().fold(top.to_owned(), |dir, name| dir.join(name))
    }

    /// The path of one of its files from the top of the checkout.
    pub fn path_of(&self, file: &Path) -> RepoPath {
        self.path.join(&file.to_string_lossy()).unwrap_or_else(|| self.path.clone())
    }

    /// The same repository at the same place in another checkout.
    pub(super) fn counterpart<'a>(&self, others: &'a [Self]) -> Option<&'a Self> {
        others.iter().find(|other| other.path == self.path && other.mirror.repository.dir == self.mirror.repository.dir)
    }
}

/// The files in which two checkouts differ, from their top. Only the mirrors are asked.
pub(super) async fn differences(ours: &[Part], theirs: &[Part]) -> Result<Vec<PathBuf>, Fault> {
    let only_theirs = theirs.iter().filter(|part| part.counterpart(ours).is_none()).map(|part| (part, None));
    let pairs: Vec<_> = ours.iter().map(|part| (part, part.counterpart(theirs))).chain(only_theirs).collect();
    let mut files = BTreeSet::new();
    for (part, other) in pairs {
        let args = match other {
            Some(other) if other.commit == part.commit => continue,
            Some(other) => vec!["diff-tree", "-r", "-z", "--name-only", other.commit.as_str(), part.commit.as_str()],
            None => vec!["ls-tree", "-r", "-z", "--name-only", part.commit.as_str()],
        };
        let (listed, dir) = (bytes(part.mirror.repository.command(args)).await?, part.dir_in(Path::new("")));
        files.extend(records(&listed).map(|path| dir.join(OsStr::from_bytes(path))));
    }
    Ok(files.into_iter().collect())
}
