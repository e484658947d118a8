//! The files of one commit, without their content.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use super::path::RepoPath;

/// Git's name for a file's content.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BlobId(pub Arc<str>);

/// Git's name for all the files of a commit.
#[derive(Clone, Debug, PartialEq)]
pub struct TreeId(pub String);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    Plain,
    Executable,
    Symlink,
    Submodule,
}

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub kind: FileKind,
    pub blob: BlobId,
}

#[derive(Clone, Debug, Default)]
pub struct Tree(pub BTreeMap<RepoPath, File>);

impl Tree {
    /// The file at `path`, or all files below it.
    pub fn under<'a>(&'a self, path: &RepoPath) -> impl Iterator<Item = &'a RepoPath> + use<'a> {
        let prefix = if path.is_top() { String::new() } else { format!("{path}/") };
        let below = self.0.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
        let below = below.take_while(move |(file, _)| file.as_str().starts_with(&prefix));
        self.0.get_key_value(path).into_iter().chain(below).map(|(file, _)| file)
    }

    /// The files that only one of the two has, or that differ.
    pub fn difference(&self, other: &Self) -> Self {
        let (mut ours, mut theirs, mut found) = (self.0.iter().peekable(), other.0.iter().peekable(), BTreeMap::new());
        loop {
            let odd = match (ours.peek(), theirs.peek()) {
                (None, None) => return Self(found),
                (one, other) if one == other => ours.next().and(theirs.next()).and(None),
                (Some((one, _)), Some((other, _))) if one > other => theirs.next(),
                (Some(_), _) => ours.next(),
                (None, Some(_)) => theirs.next(),
            };
            found.extend(odd.map(|(path, file)| (path.clone(), file.clone())));
        }
    }

    /// A file whose name differs from `path` only in letter case, or in `.yml` for `.yaml`.
    pub fn lookalike_of(&self, path: &RepoPath) -> Option<&RepoPath> {
        let plain = |path: &RepoPath| path.as_str().to_lowercase().replace(".yml", ".yaml");
        let is_close = |file: &&RepoPath| file.as_str().len().abs_diff(path.as_str().len()) <= 1 && *file != path;
        self.0.keys().filter(is_close).find(|file| plain(file) == plain(path))
    }
}
