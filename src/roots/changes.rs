//! What a root reads, and so which roots a change affects.

use std::collections::{BTreeMap, BTreeSet};

use super::{Index, layers::Layers, modules::Module, projects};
use crate::domain::{path::RepoPath, plan::Distribution, root::RootId, state::StateHome, tree::Tree};

/// From one tree to another.
pub(super) struct Diff<'a> {
    before: &'a Index,
    after: &'a Index,
    files: Tree,
}

impl<'a> Diff<'a> {
    pub fn between(before: &'a Index, after: &'a Index) -> Self {
        Self { before, after, files: after.tree.difference(&before.tree) }
    }

    /// The changed files that affect `root`, by the projects that `judge` lists.
    pub fn affecting(&self, root: &RootId, judge: &Index) -> Vec<RepoPath> {
        let both = [self.before, self.after];
        let files = match judge.projects.get(root).and_then(|project| project.when_modified.as_ref()) {
            None => both.iter().flat_map(|index| index.reads(root)).collect(),
            Some(patterns) => {
                let mut files = projects::selected(patterns, |dir| self.files.under(dir));
                if judge.manifest.follows_modules {
                    files.extend(both.iter().flat_map(|index| index.read_by_modules(root)));
                }
                files
            }
        };
        files.into_iter().filter(|path| self.files.0.contains_key(*path)).cloned().collect()
    }
}

impl Index {
    /// The roots that read a file which differs from `before`, each with those files.
    pub fn affected_since(&self, before: &Self) -> BTreeMap<RootId, Vec<RepoPath>> {
        let diff = Diff::between(before, self);
        self.roots
            .iter()
            .map(|root| (root.clone(), diff.affecting(root, self)))
            .filter(|(_, files)| !files.is_empty())
            .collect()
    }

    /// The roots that are deleted and leave a state behind, each with the files that went.
    pub fn destroyed_since(&self, before: &Self) -> BTreeMap<RootId, Vec<RepoPath>> {
        let (layers, diff) = (Layers::new(self, &BTreeSet::new()), Diff::between(before, self));
        let leaves_a_state = |root: &RootId| match before.state(root) {
            Some(StateHome::Checkout) => false,
            Some(StateHome::Backend(state)) => !layers.has_writer(&state),
            None => true,
        };
        self.deleted_since(before)
            .into_iter()
            .filter(leaves_a_state)
            .map(|root| (root.clone(), diff.affecting(&root, self)))
            .collect()
    }

    pub(super) fn deleted_since(&self, before: &Self) -> BTreeSet<RootId> {
        before.roots.iter().filter(|root| !self.has_root(root)).cloned().collect()
    }

    /// The file or folder at `path`, with the symlinks on the way.
    pub(super) fn files_at(&self, path: &RepoPath) -> Vec<&RepoPath> {
        self.links.through(path).iter().flat_map(|step| self.tree.under(step)).collect()
    }

    /// The root's own files, those of the modules that it reaches, and those that any of them names.
    pub(super) fn reads(&self, id: &RootId) -> BTreeSet<&RepoPath> {
        let given = (self.backend_files(id).into_iter())
            .chain(self.variable_files(id))
            .chain(Distribution::ALL.into_iter().filter_map(|distribution| self.version_file(&id.dir, distribution)))
            .chain(self.units.get(&id.dir).into_iter().flat_map(|unit| unit.files.iter().cloned()));
        let modules = self.modules.reached_from(&id.dir).into_iter();
        given.flat_map(|file| self.files_at(&file)).chain(modules.flat_map(|module| self.read_by(module, id))).collect()
    }

    fn read_by_modules(&self, id: &RootId) -> Vec<&RepoPath> {
        let called = self.modules.reached_from(&id.dir).into_iter().filter(|(dir, _)| **dir != id.dir);
        called.flat_map(|module| self.read_by(module, id)).collect()
    }

    fn read_by<'a>(&'a self, (dir, module): (&RepoPath, &'a Module), root: &RootId) -> Vec<&'a RepoPath> {
        let named = module.named.iter().filter_map(|named| named.resolve(dir, &root.dir));
        let elsewhere = named.chain(module.links.iter().cloned()).flat_map(|path| self.files_at(&path));
        module.files.iter().chain(elsewhere).collect()
    }
}
