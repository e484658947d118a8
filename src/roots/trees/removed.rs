//! The roots that a pull request deletes. Such a root is destroyed, unless another root takes over its state.

use std::collections::{BTreeMap, BTreeSet};

use super::Trees;
use crate::{
    domain::{
        records::SubjectState,
        terraform::{PlanArgs, Root, RootChange, RootId, StateLocation, Workspace},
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
        let deleted = diff.deleted();
        let layers = (!deleted.is_empty()).then(|| Layers::new(&self.before, &deleted));
        let from_base = deleted
            .iter()
            .filter_map(|id| Some(Root { below: layers.as_ref()?.below(id), ..self.before.root(id, args)? }));
        let applied = subject
            .entries
            .values()
            .filter_map(|entry| Some(Root { source: entry.applied.clone()?, ..entry.root.clone() }));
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
        by_id.into_values().map(|root| Root { change: RootChange::Removed, ..root }).collect()
    }

    /// The roots that may have taken over the state of a `deleted` root: every planned root, also in its workspace.
    pub(super) fn move_targets(&self, deleted: &[Root]) -> Layers<'_> {
        let workspaces: BTreeSet<_> = deleted.iter().map(|root| &root.id.workspace).collect();
        let in_workspace = |name: &Workspace| {
            self.planned.roots.iter().map(|root| RootId { workspace: name.clone(), ..root.clone() }).collect::<Vec<_>>()
        };
        Layers::new(&self.planned, &workspaces.into_iter().flat_map(in_workspace).collect())
    }
}
