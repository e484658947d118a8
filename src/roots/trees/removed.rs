//! The roots that a pull request deletes. Such a root is destroyed, unless another root takes over its state.

use std::collections::BTreeMap;

use super::Trees;
use crate::{
    domain::{
        records::{RootEntry, SubjectState},
        terraform::{PlanArgs, Root, RootChange, RootId, StateKey, StateLocation},
    },
    roots::{Diff, layers::Layers},
};

impl Trees {
    /// The roots with a state that the pull request deletes, each with the code that last made its resources.
    /// `keeps_its_roots` says that the removals which `subject` has recorded still count.
    pub(super) fn deleted_roots(
        &self,
        diff: &Diff<'_>,
        subject: &SubjectState,
        keeps_its_roots: bool,
        args: &PlanArgs,
    ) -> Vec<Root> {
        let mut deleted = diff.deleted();
        let is_gone = |root: &&RootId| self.before.takes_workspace(root) && !self.after.has_dir_of(root);
        deleted.extend(self.applied_workspaces().filter(is_gone).cloned());
        let layers = (!deleted.is_empty()).then(|| Layers::new(&self.before, &deleted));
        let from_base = deleted
            .iter()
            .filter_map(|id| Some(Root { below: layers.as_ref()?.below(id), ..self.before.root(id, args)? }));
        let applied = subject.entries.values().filter_map(RootEntry::as_applied);
        let recorded = subject
            .entries
            .values()
            .filter(|entry| keeps_its_roots && entry.root.change == RootChange::Removed)
            .map(|entry| entry.root.clone());
        let is_deleted = |root: &Root| {
            self.planned.has_deleted(&root.id, &root.condition) && root.state != Some(StateLocation::Checkout)
        };
        let by_id: BTreeMap<_, _> =
            from_base.chain(recorded).chain(applied).filter(is_deleted).map(|root| (root.id.clone(), root)).collect();
        by_id.into_values().map(|root| Root { change: RootChange::Removed, reported: None, ..root }).collect()
    }

    /// The states that the planned tree's code gives to any directory, also in the workspace of a `deleted` root.
    pub(super) fn states_in_use(&self, deleted: &[Root]) -> BTreeMap<StateKey, RootId> {
        if deleted.is_empty() {
            return BTreeMap::new();
        }
        self.planned.states_in_use(&deleted.iter().map(|root| &root.id.workspace).collect())
    }
}
