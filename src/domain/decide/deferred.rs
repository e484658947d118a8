//! Deferred roots, which cannot be planned until a lower layer is applied.

use super::SubjectTx;
use crate::domain::{
    records::{RootEntry, RootStatus},
    terraform::{Root, RootId},
};

impl SubjectTx {
    pub(super) fn unapplied_below(&self, root: &Root) -> Vec<RootId> {
        let is_unapplied = |id: &&RootId| self.subject.entries.get(*id).is_some_and(|entry| !entry.is_done());
        root.below.iter().filter(is_unapplied).cloned().collect()
    }

    /// Defers each root above `lower` whose plan has no changes, because `lower` has new outputs. Such a plan is never
    /// applied, so nothing else would find it stale.
    pub(super) fn defer_clean_plans_above(&mut self, lower: &RootId) {
        for entry in self.subject.entries.values_mut().filter(|entry| entry.root.below.contains(lower)) {
            if let Some(plan) = entry.plan().filter(|plan| !plan.has_changes()) {
                entry.status = RootStatus::Deferred(plan.args.clone());
            }
        }
    }

    /// Plans the deferred roots whose lower layers are done.
    pub(super) fn plan_deferred(&mut self) {
        let Some(pull) = self.subject.header.last_seen.clone() else { return };
        let is_due = |entry: &RootEntry| match &entry.status {
            RootStatus::Deferred(args) if self.unapplied_below(&entry.root).is_empty() => {
                Some((entry.root.clone(), args.clone()))
            }
            _ => None,
        };
        let due: Vec<_> = self.subject.entries.values().filter_map(is_due).collect();
        for round in due.chunk_by(|(_, one), (_, other)| one == other) {
            let roots = round.iter().map(|(root, _)| (root.clone(), None)).collect();
            self.start_round(&pull, None, &round[0].1, roots);
        }
    }
}
