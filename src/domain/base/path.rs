//! Paths inside a repository.

use std::{borrow::Borrow, collections::BTreeSet};

use super::checked_name;

checked_name!(
    /// A relative path with no `.` or `..` in it. The top of the repository is `.`.
    RepoPath,
    "a path inside the repository",
    |text| normalize(text.split('/'))
);

const GLOB_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

fn normalize<'a>(segments: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut kept = Vec::new();
    for segment in segments {
        match segment {
            "" | "." => {}
            ".." => drop(kept.pop()?),
            name => kept.push(name),
        }
    }
    Some(if kept.is_empty() { ".".to_owned() } else { kept.join("/") })
}

/// Returns at most 32 paths that together contain all of `paths`. While there are too many, the deepest paths are
/// replaced with their parent folders.
pub fn covering_paths(mut paths: BTreeSet<RepoPath>) -> BTreeSet<RepoPath> {
    const MAX_PATHS: usize = 32;
    while paths.len() > MAX_PATHS {
        let deepest = paths.iter().map(|path| path.segments().count()).max().unwrap_or_default();
        let shorten =
            |path: RepoPath| if path.segments().count() == deepest { path.parent().unwrap_or(path) } else { path };
        paths = paths.into_iter().map(shorten).collect();
    }
    paths
}

impl RepoPath {
    pub fn top() -> Self {
        Self(".".into())
    }

    pub fn is_top(&self) -> bool {
        self.as_str() == "."
    }

    /// Returns `None` if `relative` is absolute or leaves the repository.
    pub fn join(&self, relative: &str) -> Option<Self> {
        if relative.starts_with('/') {
            return None;
        }
        normalize(self.0.split('/').chain(relative.split('/'))).map(|path| Self(path.into()))
    }

    pub fn parent(&self) -> Option<Self> {
        match self.0.rsplit_once('/') {
            Some((parent, _)) => Some(Self(parent.into())),
            None => (!self.is_top()).then(Self::top),
        }
    }

    /// This path, and then each folder above it.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), Self::parent)
    }

    /// The folders above this path, nearest first. Unlike [`Self::ancestors`], this method allocates nothing.
    pub fn folders(&self) -> impl Iterator<Item = &str> {
        self.0.rmatch_indices('/').map(|(end, _)| &self.0[..end]).chain((!self.is_top()).then_some("."))
    }

    /// Whether this path is `dir` or lies below it.
    pub fn is_within(&self, dir: &Self) -> bool {
        dir.is_top() || self.0.strip_prefix(dir.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Whether either path is the other or lies below it.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.is_within(other) || other.is_within(self)
    }

    /// The relative path that leads from `dir` to this path.
    pub fn relative_to(&self, dir: &Self) -> String {
        let shared = self.segments().zip(dir.segments()).take_while(|(one, other)| one == other).count();
        let steps: Vec<_> = dir.segments().skip(shared).map(|_| "..").chain(self.segments().skip(shared)).collect();
        if steps.is_empty() { ".".to_owned() } else { steps.join("/") }
    }

    pub fn is_glob(&self) -> bool {
        self.0.contains(GLOB_CHARACTERS)
    }

    /// Compiles this path as a glob in which `*` does not match `/`. Returns `None` if the glob is invalid.
    pub fn to_glob(&self) -> Option<globset::Glob> {
        globset::GlobBuilder::new(&self.0).literal_separator(true).build().ok()
    }

    /// The part of this path before its first wildcard segment. Everything that the glob matches lies at or below it.
    pub fn glob_base(&self) -> Self {
        normalize(self.segments().take_while(|segment| !segment.contains(GLOB_CHARACTERS)))
            .map_or_else(Self::top, |path| Self(path.into()))
    }

    pub fn file_name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    pub fn segments(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split('/').filter(|segment| *segment != ".")
    }
}

impl Borrow<str> for RepoPath {
    fn borrow(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_directory_is_one_path() {
        for spelling in ["live/dev", "./live/dev/", "/live//dev", "live/x/../dev/."] {
            assert_eq!(spelling.parse::<RepoPath>().unwrap().as_str(), "live/dev");
        }
    }

    #[test]
    fn no_path_leaves_the_repository() {
        assert!("a/../..".parse::<RepoPath>().is_err());
        assert_eq!(RepoPath::top().join("../x"), None);
        assert_eq!(RepoPath::top().join("/etc/passwd"), None);
    }
}
