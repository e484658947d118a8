//! Turning "everything but these paths" into a list of what is allowed, since Landlock can only allow.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

/// The paths that may be read or written, each with everything below it.
#[derive(Default)]
pub struct Grants {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}

/// A set of paths without symlinks, each of which stands for everything below it.
pub struct Subtrees<'a> {
    tops: BTreeSet<&'a Path>,
    ancestors: BTreeSet<&'a Path>,
}

pub struct Limits<'a> {
    pub denied: Subtrees<'a>,
    pub read_only: Subtrees<'a>,
    /// `writable` overrides `read_only`, and `denied` overrides both.
    pub writable: Subtrees<'a>,
}

impl<'a> Subtrees<'a> {
    pub fn new(tops: impl IntoIterator<Item = &'a PathBuf>) -> Self {
        let tops: BTreeSet<_> = tops.into_iter().map(PathBuf::as_path).collect();
        Self { ancestors: tops.iter().flat_map(|top| top.ancestors().skip(1)).collect(), tops }
    }

    fn contain(&self, path: &Path) -> bool {
        path.ancestors().any(|dir| self.tops.contains(dir))
    }

    fn any_below(&self, path: &Path) -> bool {
        self.ancestors.contains(path)
    }
}

impl Limits<'_> {
    pub fn grants(&self) -> Grants {
        let mut grants = Grants::default();
        self.visit(Path::new("/"), false, &mut grants);
        grants
    }

    fn visit(&self, path: &Path, is_readable: bool, grants: &mut Grants) {
        if self.denied.tops.contains(path) {
            return;
        }
        let has_denied = self.denied.any_below(path);
        let is_exempt = self.writable.contain(path);
        let is_read_only = !is_exempt && self.read_only.contain(path);
        if !has_denied && (is_exempt || !(is_read_only || self.read_only.any_below(path))) {
            return grants.write.push(path.to_owned());
        }
        if !has_denied && !is_readable {
            grants.read.push(path.to_owned());
        }
        if has_denied || !is_read_only || self.writable.any_below(path) {
            // A symlink is skipped, because its rule would apply to its target, which is visited separately.
            let entries = path.read_dir().into_iter().flatten().flatten();
            for entry in entries.filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink())) {
                self.visit(&entry.path(), !has_denied, grants);
            }
        }
    }
}
