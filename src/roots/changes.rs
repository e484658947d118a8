//! Which roots a change affects, and which of its files no root reads.

use std::{
    cell::LazyCell,
    collections::{BTreeMap, BTreeSet},
};

use super::{Index, projects};
use crate::domain::{
    base::{FileKind, RepoPath, Tree},
    terraform::{
        RootCondition, RootId, StateLocation, Unclaimed, UnclaimedKind, is_code_or_values, is_documentation, is_hidden,
        is_values, unclaimed_kind,
    },
};

/// The change from one tree to another.
pub struct Diff<'a> {
    before: &'a Index,
    after: &'a Index,
    files: Tree,
    /// The path of `atlantis.yaml`.
    atlantis_yaml_path: RepoPath,
}

impl<'a> Diff<'a> {
    pub fn between(before: &'a Index, after: &'a Index, atlantis_yaml_path: RepoPath) -> Self {
        Self { before, after, files: after.tree.difference(&before.tree), atlantis_yaml_path }
    }

    /// The changed files that are among the root's inputs, before or after.
    pub(super) fn inputs_of(&self, root: &RootId, current: &Index) -> BTreeSet<&RepoPath> {
        // After a merge, `current` is a later tree, in which the root may have come to read a file of this change.
        let is_another = !std::ptr::eq(current, self.before) && !std::ptr::eq(current, self.after);
        let indexes = [self.before, self.after].into_iter().chain(is_another.then_some(current));
        let indexes = indexes.filter(|index| index.analysis(root).is_some() || index.modules.get(&root.dir).is_some());
        indexes.flat_map(|index| index.inputs(root).among(&self.files)).collect()
    }

    /// The roots of `current` that the change may affect. A root that is left out is not affected.
    pub(super) fn candidates<'i>(&self, current: &'i Index) -> BTreeSet<&'i RootId> {
        let near = |index: &Index| {
            index.roots_near(self.files.0.keys()).into_iter().map(|root| root.dir.clone()).collect::<Vec<_>>()
        };
        // A root of one tree can have another name or workspace in the next, so all that share a directory count.
        let mut dirs: BTreeSet<_> = [self.before, self.after, current].into_iter().flat_map(near).collect();
        for index in [self.before, self.after] {
            dirs.extend(current.roots.symmetric_difference(&index.roots).map(|root| root.dir.clone()));
        }
        dirs.extend(self.after.projects.keys().filter(|root| self.changes_project(root)).map(|root| root.dir.clone()));
        dirs.iter().flat_map(|dir| current.roots_in(dir)).collect()
    }

    pub(super) fn changes_project(&self, root: &RootId) -> bool {
        let project = self.after.projects.get(root);
        project.is_some_and(|project| self.before.project(root).is_none_or(|old| !old.equals_ignoring_hooks(project)))
    }

    /// The changed files that affect `root`, according to the projects that `current` lists.
    pub(super) fn affecting(&self, root: &RootId, current: &Index) -> Vec<RepoPath> {
        let mut files = match current.projects.get(root).and_then(|project| project.when_modified.as_ref()) {
            None => self.inputs_of(root, current),
            Some(patterns) => {
                let mut files = projects::selected(patterns, |dir| self.files.under(dir));
                if current.atlantis_yaml.follows_modules {
                    let is_its_own = |file| {
                        [self.before, self.after].iter().any(|index| index.modules.owner_of(file) == Some(&root.dir))
                    };
                    files.extend(self.inputs_of(root, current).into_iter().filter(|file| !is_its_own(*file)));
                }
                files
            }
        };
        if self.changes_project(root) {
            files.insert(&self.atlantis_yaml_path);
        }
        files.into_iter().cloned().collect()
    }

    /// The roots that the change affects, each with the changed files that affect it.
    pub fn affected(&self) -> BTreeMap<RootId, Vec<RepoPath>> {
        let roots =
            self.candidates(self.after).into_iter().map(|root| (root.clone(), self.affecting(root, self.after)));
        roots.filter(|(_, files)| !files.is_empty()).collect()
    }

    /// The roots that are deleted and leave a state behind, each with its deleted files.
    pub fn destroyed(&self) -> BTreeMap<RootId, Vec<RepoPath>> {
        let in_use = LazyCell::new(|| self.after.states_in_use(&BTreeSet::new()));
        let leaves_a_state = |root: &RootId| match self.before.state(root) {
            Some(StateLocation::Checkout) => false,
            Some(StateLocation::Backend(state)) => !in_use.contains_key(&state),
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
                && !(self.after.has_dir_of(root) && self.has_moved_backend_file(&condition))
        };
        self.before.roots.iter().filter(is_deleted).cloned().collect()
    }

    /// Whether the root's backend file has only moved to another path, where it may still be used.
    fn has_moved_backend_file(&self, condition: &RootCondition) -> bool {
        let RootCondition::WhileFilesExist(files) = condition else { return false };
        let backend = files.last().and_then(|file| self.before.tree.0.get(file));
        self.files.0.keys().any(|file| self.after.tree.0.get(file) == backend)
    }

    /// Whether the change adds this project to the list, or gives it another directory.
    pub fn adds_project(&self, root: &RootId) -> bool {
        self.before.project(root).is_none()
    }

    /// The changed files that no root reads, or only a root whose workspace may not exist.
    pub(super) fn possibly_unread(&self, current: &Index) -> BTreeSet<&RepoPath> {
        let mut left: BTreeSet<_> = self.files.0.keys().collect();
        let deleted = self.deleted();
        let is_sure = |root: &&RootId| current.values_awaiting_a_workspace(root).is_none();
        for root in self.candidates(current).into_iter().filter(is_sure).chain(&deleted) {
            let selected = projects::selected(current.when_modified(root), |dir| self.files.under(dir));
            for file in self.inputs_of(root, current).into_iter().chain(selected) {
                left.remove(file);
            }
            if left.is_empty() {
                break;
            }
        }
        // An unreadable stack may have more units than are known, so the known units do not claim its files.
        let stacks = [self.before, self.after].into_iter().flat_map(|index| index.unreadable_stacks.values().flatten());
        left.extend(stacks.filter_map(|file| self.files.under(file).next()));
        left
    }

    /// The changed files that no root reads and that deserve a warning, followed by those that an open root may share.
    /// `planned` are the roots that the change affects.
    pub fn unclaimed_files(&self, current: &Index, planned: &BTreeSet<RootId>) -> Vec<(&RepoPath, UnclaimedKind)> {
        let mut files = self.possibly_unread(current);
        for root in planned.iter().filter(|root| current.values_awaiting_a_workspace(root).is_some()) {
            for file in self.inputs_of(root, current) {
                files.remove(file);
            }
        }
        files.retain(|file| **file != self.atlantis_yaml_path && !current.atlantis_yaml.ignores(file));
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
            // Whoever has switched a unit off intends its settings to stay unapplied.
            unclaimed_kind(file, is_a_setting && !is_skipped, module)
        };
        let unclaimed = self.files.0.iter().filter(|(file, _)| files.contains(*file));
        let mut unclaimed: Vec<_> = unclaimed.map(|(file, found)| (file, kind(file, found.kind))).collect();
        let has_others = unclaimed.iter().any(|(_, kind)| *kind == UnclaimedKind::Other);
        let others_matter = has_others && current.unplanned_open_roots(planned).next().is_some();
        unclaimed
            .retain(|(_, kind)| *kind != UnclaimedKind::Harmless && (*kind != UnclaimedKind::Other || others_matter));
        let claimed = self.files.0.keys().filter(|file| !files.contains(file));
        unclaimed
            .extend(self.shared_among(claimed, current, planned).into_iter().map(|file| (file, UnclaimedKind::Shared)));
        unclaimed
    }

    /// The `claimed` files that may also be read by an open root that is not planned.
    fn shared_among<'f>(
        &self,
        claimed: impl Iterator<Item = &'f RepoPath>,
        current: &Index,
        planned: &BTreeSet<RootId>,
    ) -> Vec<&'f RepoPath> {
        // A project with `when_modified` already says which files affect it.
        let is_undecided =
            |root: &&RootId| current.projects.get(*root).is_none_or(|project| project.when_modified.is_none());
        let reasons: Vec<_> = current
            .unplanned_open_roots(planned)
            .filter(is_undecided)
            .filter_map(|root| current.open_reason(root))
            .collect();
        let may_hide_code = reasons.iter().any(|reason| !reason.is_a_program());
        let may_be_read = |file: &&RepoPath| {
            let is_in_a_root = [self.before, self.after]
                .iter()
                .any(|index| index.modules.owner_of(file).is_some_and(|dir| index.root_dirs.contains(dir)));
            if is_code_or_values(file) {
                !is_in_a_root && (may_hide_code || is_values(file))
            } else {
                !is_hidden(file)
                    && !is_documentation(file)
                    && **file != self.atlantis_yaml_path
                    && !current.atlantis_yaml.ignores(file)
            }
        };
        if reasons.is_empty() { Vec::new() } else { claimed.filter(may_be_read).collect() }
    }

    /// Summarizes [`Self::unclaimed_files`] for the pull request.
    pub(super) fn unclaimed(&self, current: &Index, planned: &BTreeSet<RootId>) -> Unclaimed {
        let files = self.unclaimed_files(current, planned);
        let of_kind = |wanted: UnclaimedKind| {
            files.iter().filter(move |(_, kind)| *kind == wanted).map(|(file, _)| (*file).clone())
        };
        let modules = files
            .iter()
            .filter_map(|(_, kind)| if let UnclaimedKind::Module(dir) = kind { Some(dir.clone()) } else { None });
        // A change that affects every root in a directory would also affect the environments there that are not roots.
        let unused = || {
            current
                .unused_values
                .iter()
                .filter(|(dir, _)| current.roots_in(dir).all(|root| planned.contains(root)))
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
            blocks_apply_status: current.atlantis_yaml.projects.is_empty(),
            modules: modules.collect::<BTreeSet<_>>().into_iter().collect(),
            other_files: of_kind(UnclaimedKind::Other).chain(of_kind(UnclaimedKind::Shared)).collect(),
            open_roots: if files.is_empty() {
                Default::default()
            } else {
                current.unplanned_open_roots(planned).cloned().collect()
            },
        }
    }
}

impl Index {
    /// The open roots that are not planned. A root that is planned anyway needs no warning that it is open.
    fn unplanned_open_roots<'a>(&'a self, planned: &'a BTreeSet<RootId>) -> impl Iterator<Item = &'a RootId> {
        self.roots.iter().filter(|root| !planned.contains(root) && self.open_reason(root).is_some())
    }

    /// The values file that defines `root`, if `root` exists only if the backend has its workspace.
    pub fn values_awaiting_a_workspace(&self, root: &RootId) -> Option<&RepoPath> {
        let RootCondition::IfWorkspaceExists { values, .. } = &self.variants.get(root)?.condition else { return None };
        Some(values)
    }
}
