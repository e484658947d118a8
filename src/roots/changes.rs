//! Which roots a change affects, and which of its files no root reads.

use std::collections::{BTreeMap, BTreeSet};

use super::{Index, layers::Layers, projects};
use crate::domain::{
    base::{FileKind, RepoPath, Tree},
    terraform::{
        RootCondition, RootId, StateLocation, Unclaimed, UnclaimedKind, is_code_or_values, is_documentation, is_hidden,
        is_values, unclaimed_kind,
    },
};

/// From one tree to another.
pub struct Diff<'a> {
    before: &'a Index,
    after: &'a Index,
    files: Tree,
    /// The path of `atlantis.yaml`.
    manifest_file: RepoPath,
}

impl<'a> Diff<'a> {
    pub fn between(before: &'a Index, after: &'a Index, manifest_file: RepoPath) -> Self {
        Self { before, after, files: after.tree.difference(&before.tree), manifest_file }
    }

    /// The changed files that are among the root's inputs, before or after.
    fn inputs_of(&self, root: &RootId, judge: &Index) -> BTreeSet<&RepoPath> {
        // After a merge, `judge` is a later tree, in which the root may have come to read a file of this change.
        let is_another = !std::ptr::eq(judge, self.before) && !std::ptr::eq(judge, self.after);
        let indexes = [self.before, self.after].into_iter().chain(is_another.then_some(judge));
        let indexes = indexes.filter(|index| index.analysis(root).is_some() || index.modules.get(&root.dir).is_some());
        indexes.flat_map(|index| index.inputs(root).among(&self.files)).collect()
    }

    /// The changed files that affect `root`, by the projects that `judge` lists.
    pub(super) fn affecting(&self, root: &RootId, judge: &Index) -> Vec<RepoPath> {
        let mut files = match judge.projects.get(root).and_then(|project| project.when_modified.as_ref()) {
            None => self.inputs_of(root, judge),
            Some(patterns) => {
                let mut files = projects::selected(patterns, |dir| self.files.under(dir));
                if judge.atlantis_yaml.follows_modules {
                    let is_its_own = |file| {
                        [self.before, self.after].iter().any(|index| index.modules.owner_of(file) == Some(&root.dir))
                    };
                    files.extend(self.inputs_of(root, judge).into_iter().filter(|file| !is_its_own(*file)));
                }
                files
            }
        };
        if self
            .after
            .projects
            .get(root)
            .is_some_and(|project| self.before.project(root).is_none_or(|old| !old.equals_ignoring_hooks(project)))
        {
            files.insert(&self.manifest_file);
        }
        files.into_iter().cloned().collect()
    }

    /// The roots that the change affects, each with the files that do.
    pub fn affected(&self) -> BTreeMap<RootId, Vec<RepoPath>> {
        let roots = self.after.roots.iter().map(|root| (root.clone(), self.affecting(root, self.after)));
        roots.filter(|(_, files)| !files.is_empty()).collect()
    }

    /// The roots that are deleted and leave a state behind, each with the files that went.
    pub fn destroyed(&self) -> BTreeMap<RootId, Vec<RepoPath>> {
        let layers = Layers::new(self.after, &BTreeSet::new());
        let leaves_a_state = |root: &RootId| match self.before.state(root) {
            Some(StateLocation::Checkout) => false,
            Some(StateLocation::Backend(state)) => !layers.has_writer(&state),
            None => true,
        };
        self.deleted()
            .into_iter()
            .filter(leaves_a_state)
            .map(|root| (root.clone(), self.affecting(&root, self.after)))
            .collect()
    }

    pub(super) fn deleted(&self) -> BTreeSet<RootId> {
        let is_deleted = |root: &&RootId| {
            let condition = self.before.condition(root);
            self.after.has_deleted(root, &condition)
                && !(self.after.has_dir_of(root) && self.has_moved_the_backend_file(&condition))
        };
        self.before.roots.iter().filter(is_deleted).cloned().collect()
    }

    /// Whether a pair's backend file lives on at another path, where it may still be used.
    fn has_moved_the_backend_file(&self, condition: &RootCondition) -> bool {
        let RootCondition::WhileFilesExist(files) = condition else { return false };
        let backend = files.last().and_then(|file| self.before.tree.0.get(file));
        self.files.0.keys().any(|file| self.after.tree.0.get(file) == backend)
    }

    /// Whether `before` did not list this project, or did with another directory.
    pub fn adds_project(&self, root: &RootId) -> bool {
        self.before.project(root).is_none()
    }

    /// The changed files that no root reads, or only a root whose workspace may not exist.
    pub(super) fn not_surely_read(&self, judge: &Index) -> BTreeSet<&RepoPath> {
        let mut left: BTreeSet<_> = self.files.0.keys().collect();
        let deleted = self.deleted();
        let is_sure = |root: &&RootId| judge.values_awaiting_a_workspace(root).is_none();
        for root in judge.roots.iter().filter(is_sure).chain(&deleted) {
            let patterns =
                judge.projects.get(root).and_then(|project| project.when_modified.as_deref()).unwrap_or_default();
            for file in
                self.inputs_of(root, judge).into_iter().chain(projects::selected(patterns, |dir| self.files.under(dir)))
            {
                left.remove(file);
            }
            if left.is_empty() {
                break;
            }
        }
        // The units that such a stack is known to have do not speak for those that it may have too.
        let stacks = [self.before, self.after].into_iter().flat_map(|index| index.unreadable_stacks.values().flatten());
        left.extend(stacks.filter_map(|file| self.files.under(file).next()));
        left
    }

    /// The changed files that no root reads and that are worth a word, and then those that an open root may share.
    /// `planned` are the roots that the change affects.
    pub fn unclaimed_files(&self, judge: &Index, planned: &BTreeSet<RootId>) -> Vec<(&RepoPath, UnclaimedKind)> {
        let mut files = self.not_surely_read(judge);
        for root in planned.iter().filter(|root| judge.values_awaiting_a_workspace(root).is_some()) {
            self.inputs_of(root, judge).into_iter().for_each(|file| _ = files.remove(file));
        }
        files.retain(|file| **file != self.manifest_file && !judge.atlantis_yaml.ignores(file));
        let kind = |file: &RepoPath, kind| {
            let index = if self.after.tree.0.contains_key(file) { self.after } else { self.before };
            let owner = index.modules.owner_of(file).filter(|dir| index.roots_in(dir).next().is_none());
            let is_skipped =
                owner.and_then(|dir| index.unit(&RootId::at(dir.clone()))).is_some_and(|unit| unit.is_skipped);
            let module =
                owner.filter(|dir| is_skipped || index.modules.get(dir).is_some_and(|module| module.code_files > 0));
            let is_a_setting = kind == FileKind::Submodule
                || is_values(file)
                || index.settings_files.contains(file)
                || index.environment_files.contains_key(file);
            // Whoever has switched a unit off means its settings to stay unapplied.
            unclaimed_kind(file, is_a_setting && !is_skipped, module)
        };
        let unclaimed = self.files.0.iter().filter(|(file, _)| files.contains(*file));
        let mut unclaimed: Vec<_> = unclaimed.map(|(file, found)| (file, kind(file, found.kind))).collect();
        let has_others = unclaimed.iter().any(|(_, kind)| *kind == UnclaimedKind::Other);
        let others_matter = has_others && judge.open_roots_beside(planned).next().is_some();
        unclaimed
            .retain(|(_, kind)| *kind != UnclaimedKind::Harmless && (*kind != UnclaimedKind::Other || others_matter));
        let claimed = self.files.0.keys().filter(|file| !files.contains(file));
        unclaimed
            .extend(self.shared_among(claimed, judge, planned).into_iter().map(|file| (file, UnclaimedKind::Shared)));
        unclaimed
    }

    /// Those of the `claimed` files that an open root may read too, though it is not planned.
    fn shared_among<'f>(
        &self,
        claimed: impl Iterator<Item = &'f RepoPath>,
        judge: &Index,
        planned: &BTreeSet<RootId>,
    ) -> Vec<&'f RepoPath> {
        // A project's `when_modified` already says which files are its concern.
        let is_undecided =
            |root: &&RootId| judge.projects.get(*root).is_none_or(|project| project.when_modified.is_none());
        let reasons: Vec<_> =
            judge.open_roots_beside(planned).filter(is_undecided).filter_map(|root| judge.open_reason(root)).collect();
        let may_hide_code = reasons.iter().any(|reason| !reason.is_a_program());
        let may_be_read = |file: &&RepoPath| {
            let is_in_a_root = [self.before, self.after]
                .iter()
                .any(|index| index.modules.owner_of(file).is_some_and(|dir| index.root_dirs.contains(dir)));
            match is_code_or_values(file) {
                true => !is_in_a_root && (may_hide_code || is_values(file)),
                false => {
                    !is_hidden(file)
                        && !is_documentation(file)
                        && **file != self.manifest_file
                        && !judge.atlantis_yaml.ignores(file)
                }
            }
        };
        if reasons.is_empty() { Vec::new() } else { claimed.filter(may_be_read).collect() }
    }

    /// What the pull request is told of [`Self::unclaimed_files`].
    pub(super) fn unclaimed(&self, judge: &Index, planned: &BTreeSet<RootId>) -> Unclaimed {
        let files = self.unclaimed_files(judge, planned);
        let of_kind = |wanted: UnclaimedKind| {
            files.iter().filter(move |(_, kind)| *kind == wanted).map(|(file, _)| (*file).clone())
        };
        let modules = files
            .iter()
            .filter_map(|(_, kind)| if let UnclaimedKind::Module(dir) = kind { Some(dir.clone()) } else { None });
        // A change that affects every root in a directory is one that its other environments would get too.
        let unused = || {
            judge
                .unused_values
                .iter()
                .filter(|(dir, _)| judge.roots_in(dir).all(|root| planned.contains(root)))
                .map(|(_, unused)| unused)
        };
        let settings: BTreeSet<_> = of_kind(UnclaimedKind::Setting)
            .chain(unused().flat_map(|unused| unused.with_a_backend_file.clone()))
            .collect();
        Unclaimed {
            unused_values: unused()
                .flat_map(|unused| &unused.alone)
                .filter(|file| !settings.contains(*file))
                .cloned()
                .collect(),
            settings: settings.into_iter().collect(),
            assigned: Vec::new(),
            is_waiting: judge.atlantis_yaml.projects.is_empty(),
            modules: modules.collect::<BTreeSet<_>>().into_iter().collect(),
            other_files: of_kind(UnclaimedKind::Other).chain(of_kind(UnclaimedKind::Shared)).collect(),
            open_roots: if files.is_empty() {
                Default::default()
            } else {
                judge.open_roots_beside(planned).cloned().collect()
            },
        }
    }
}

impl Index {
    /// A root that is planned anyway needs no warning that it is open.
    fn open_roots_beside<'a>(&'a self, planned: &'a BTreeSet<RootId>) -> impl Iterator<Item = &'a RootId> {
        self.roots.iter().filter(|root| !planned.contains(root) && self.open_reason(root).is_some())
    }

    /// The values file that makes the root, if it is one only where the backend has its workspace.
    pub fn values_awaiting_a_workspace(&self, root: &RootId) -> Option<&RepoPath> {
        let RootCondition::IfWorkspaceExists { values, .. } = &self.variants.get(root)?.condition else { return None };
        Some(values)
    }
}
