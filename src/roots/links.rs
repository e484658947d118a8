//! Where a tree's symlinks lead.

use std::collections::BTreeMap;

use super::reader::Blobs;
use crate::domain::base::{FileKind, RepoPath, Tree, TreeEntry, entries_under};

const MAX_HOPS: usize = 40;

/// The target of each symlink, or `None` if it leaves the repository.
pub struct Links(BTreeMap<RepoPath, Option<RepoPath>>);

impl Links {
    pub fn read(tree: &Tree, blobs: &Blobs<'_>) -> Self {
        let links = tree.0.iter().filter(|(_, file)| file.kind == FileKind::Symlink);
        let target = |link: &RepoPath, file: &TreeEntry| link.parent()?.join(&blobs.text(&file.blob)?);
        Self(links.map(|(link, file)| (link.clone(), target(link, file))).collect())
    }

    /// The symlinks at or below `path`.
    pub fn under<'a>(&'a self, path: &RepoPath) -> impl Iterator<Item = &'a RepoPath> + use<'a> {
        entries_under(&self.0, path).map(|(link, _)| link)
    }

    /// Each symlink that opening `path` follows, and then the real path if that is in the repository.
    pub fn through(&self, path: &RepoPath) -> Vec<RepoPath> {
        let mut steps = Vec::new();
        let mut path = Some(path.clone());
        while steps.len() < MAX_HOPS
            && let Some((link, next)) = path.as_ref().and_then(|path| self.first_in(path))
        {
            steps.push(link);
            path = next;
        }
        steps.extend(path);
        steps
    }

    pub fn follow(&self, path: &RepoPath) -> RepoPath {
        let real = if self.0.is_empty() { None } else { self.through(path).pop() };
        real.unwrap_or_else(|| path.clone())
    }

    /// The file that `path` leads to, if it leads to one.
    pub fn open<'a>(&self, tree: &'a Tree, path: &RepoPath) -> Option<&'a TreeEntry> {
        tree.0.get(&self.follow(path)).filter(|file| matches!(file.kind, FileKind::Plain | FileKind::Executable))
    }

    pub fn has_link_in(&self, path: &RepoPath) -> bool {
        self.first_in(path).is_some()
    }

    /// The first symlink in `path`, and the path with that link resolved.
    fn first_in(&self, path: &RepoPath) -> Option<(RepoPath, Option<RepoPath>)> {
        let text = path.as_str();
        let mut ends = text.match_indices('/').map(|(at, _)| at).chain([text.len()]);
        let (link, target) = ends.find_map(|end| self.0.get_key_value(&text[..end]))?;
        let rest = text[link.as_str().len()..].trim_start_matches('/');
        Some((link.clone(), target.as_ref().and_then(|target| target.join(rest))))
    }
}
