//! The files of one commit, without their content.

use std::{collections::BTreeMap, ops::Bound, sync::Arc};

use super::RepoPath;

/// Git's object id for a file's content.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BlobId(pub Arc<str>);

/// Git's object id for all the files of a commit.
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
pub struct TreeEntry {
    pub kind: FileKind,
    pub blob: BlobId,
}

#[derive(Clone, Debug, Default)]
pub struct Tree(pub BTreeMap<RepoPath, TreeEntry>);

/// The entry at `path`, or all entries below it.
pub fn entries_under<'a, T>(
    entries: &'a BTreeMap<RepoPath, T>,
    path: &RepoPath,
) -> impl Iterator<Item = (&'a RepoPath, &'a T)> + use<'a, T> {
    let prefix = prefix_of(path);
    let below = entries.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
    let below = below.take_while(move |(file, _)| file.as_str().starts_with(&prefix));
    entries.get_key_value(path).into_iter().chain(below)
}

/// The prefix that the path of every file below `dir` has.
fn prefix_of(dir: &RepoPath) -> String {
    if dir.is_top() { String::new() } else { format!("{dir}/") }
}

impl Tree {
    /// The file at `path`, or all files below it.
    pub fn files_under<'a>(&'a self, path: &RepoPath) -> impl Iterator<Item = (&'a RepoPath, &'a TreeEntry)> + use<'a> {
        entries_under(&self.0, path)
    }

    /// The paths of [`Self::files_under`].
    pub fn under<'a>(&'a self, path: &RepoPath) -> impl Iterator<Item = &'a RepoPath> + use<'a> {
        self.files_under(path).map(|(file, _)| file)
    }

    /// The names of the files and folders directly in `dir`. The content of those folders is skipped, not scanned.
    pub fn names_in<'a>(&'a self, dir: &RepoPath) -> impl Iterator<Item = &'a str> + use<'a> {
        let prefix = prefix_of(dir);
        let mut from = prefix.clone();
        std::iter::from_fn(move || {
            let (next, _) = self.0.range::<str, _>((Bound::Included(from.as_str()), Bound::Unbounded)).next()?;
            let rest = next.as_str().strip_prefix(&prefix)?;
            // `0` is the character after `/`, so `name0` sorts after every path in the folder `name`.
            let (name, after) = rest.split_once('/').map_or((rest, '\0'), |(folder, _)| (folder, '0'));
            from = format!("{prefix}{name}{after}");
            Some(name)
        })
    }

    /// The submodule that is at `path` or contains it.
    pub fn submodule_at(&self, path: &RepoPath) -> Option<&RepoPath> {
        let mut files = [path.as_str()].into_iter().chain(path.folders()).filter_map(|at| self.0.get_key_value(at));
        files.find(|(_, file)| file.kind == FileKind::Submodule).map(|(submodule, _)| submodule)
    }

    /// The files that only one of the two trees has, or that differ between them.
    pub fn difference(&self, other: &Self) -> Self {
        let (mut ours, mut theirs) = (self.0.iter().peekable(), other.0.iter().peekable());
        let mut found = BTreeMap::new();
        loop {
            let differing = match (ours.peek(), theirs.peek()) {
                (None, None) => return Self(found),
                (one, other) if one == other => ours.next().and(theirs.next()).and(None),
                (Some((one, _)), Some((other, _))) if one > other => theirs.next(),
                (Some(_), _) => ours.next(),
                (None, Some(_)) => theirs.next(),
            };
            found.extend(differing.map(|(path, file)| (path.clone(), file.clone())));
        }
    }

    /// A file whose name differs from `path` only in letter case, or in `.yml` for `.yaml`.
    pub fn similar_name_to(&self, path: &RepoPath) -> Option<&RepoPath> {
        let normalized = |path: &RepoPath| path.as_str().to_lowercase().replace(".yml", ".yaml");
        let is_close = |file: &&RepoPath| file.as_str().len().abs_diff(path.as_str().len()) <= 1 && *file != path;
        self.0.keys().filter(is_close).find(|file| normalized(file) == normalized(path))
    }
}
