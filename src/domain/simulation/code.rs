//! The model of a repository's code: its roots, the files that they read, and the resources that those files declare.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::{base::RepoPath, terraform::RootId};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ModelRoot {
    pub dir: &'static str,
    pub state: &'static str,
    pub group: &'static str,
    pub on: Option<&'static str>,
}

pub static ROOTS: [ModelRoot; 7] = [
    ModelRoot { dir: "live/dev/net", state: "dev-net", group: "dev", on: None },
    ModelRoot { dir: "live/dev/app", state: "dev-app", group: "dev", on: Some("live/dev/net") },
    ModelRoot { dir: "live/stage/app", state: "stage", group: "stage", on: None },
    ModelRoot { dir: "live/prod/app", state: "prod", group: "prod", on: None },
    ModelRoot { dir: "tools/alias", state: "dev-net", group: "alias", on: None },
    ModelRoot { dir: "tools/backdoor", state: "prod", group: "prod", on: None },
    ModelRoot { dir: "live/stage/web", state: "stage", group: "stage", on: None },
];
/// This root reads [`File::Untraced`].
pub static NET: &ModelRoot = &ROOTS[0];
/// A change can move stage's root from the first of these to the second.
pub static OLD_STAGE: &ModelRoot = &ROOTS[2];
pub static NEW_STAGE: &ModelRoot = &ROOTS[6];

/// A resource, and the pull request that wrote it. That is 0 for a push to the default branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub pull: u64,
    pub serial: u64,
}

pub type Resources = BTreeSet<Resource>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum File {
    /// The code of every root that has this state.
    Own(&'static str),
    Module,
    /// A file whose reader nobody can tell from the code.
    Untraced,
}

/// A tree, or a change to one. Changes only add, so they never conflict.
#[derive(Clone, Debug, Default)]
pub struct Code {
    pub files: BTreeMap<File, Resources>,
    /// The states whose roots call the module.
    pub callers: BTreeSet<&'static str>,
    /// The roots through which a change has edited a state's code.
    pub edited: BTreeSet<&'static ModelRoot>,
    pub has_moved_stage: bool,
}

impl ModelRoot {
    pub fn of(root: &RootId) -> &'static Self {
        ROOTS.iter().find(|model| model.dir == root.dir.as_str()).unwrap()
    }

    pub fn is_prod(&self) -> bool {
        self.state == "prod"
    }
}

impl File {
    pub fn path(self) -> RepoPath {
        match self {
            Self::Own(state) => state,
            Self::Module => "module",
            Self::Untraced => "untraced",
        }
        .parse()
        .unwrap()
    }
}

impl Code {
    pub fn with(&self, change: &Self) -> Self {
        let mut merged = self.clone();
        change.files.iter().for_each(|(file, resources)| merged.files.entry(*file).or_default().extend(resources));
        merged.callers.extend(&change.callers);
        merged.has_moved_stage |= change.has_moved_stage;
        merged
    }

    pub fn roots(&self) -> impl Iterator<Item = &'static ModelRoot> + use<> {
        let absent = if self.has_moved_stage { OLD_STAGE } else { NEW_STAGE };
        ROOTS.iter().filter(move |root| *root != absent)
    }

    /// The files that the code shows the state's roots to read.
    pub fn inputs(&self, state: &'static str) -> Vec<File> {
        [File::Own(state)].into_iter().chain(self.callers.contains(state).then_some(File::Module)).collect()
    }

    /// The resources that `change` gives to the state, if this is the tree that has the change.
    pub fn resources_of(&self, change: &Self, state: &'static str) -> Resources {
        let files = self.inputs(state).into_iter().chain((state == NET.state).then_some(File::Untraced));
        files.filter_map(|file| change.files.get(&file)).flatten().copied().collect()
    }

    pub fn resources(&self, state: &'static str) -> Resources {
        self.resources_of(self, state)
    }

    pub fn all_resources(&self) -> Resources {
        self.files.values().flatten().copied().collect()
    }

    /// Whether the inventory owes `change` to `root`. Both roots with prod's state read its code.
    pub fn is_owed(&self, change: &Self, root: &ModelRoot) -> bool {
        let is_read = self.inputs(root.state).iter().any(|file| change.files.contains_key(file));
        (root.is_prod() && is_read) || !self.changed_inputs(change, root).is_empty()
    }

    /// The inputs of `root` that `change` has changed, if this is the tree that has the change.
    pub fn changed_inputs(&self, change: &Self, root: &ModelRoot) -> BTreeSet<RepoPath> {
        let is_edited = change.edited.contains(root)
            || (root == NEW_STAGE && (change.edited.contains(OLD_STAGE) || change.has_moved_stage));
        let is_changed = |file: &File| match file {
            File::Own(_) => is_edited,
            _ => change.files.contains_key(file) && root.dir.starts_with("live/"),
        };
        self.inputs(root.state).into_iter().filter(is_changed).map(File::path).collect()
    }
}
