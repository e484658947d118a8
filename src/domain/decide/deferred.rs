//! Deferred roots, which cannot be planned until a lower layer is applied.

use std::collections::BTreeSet;

use super::{SubjectTx, rounds::RoundCause};
use crate::domain::{
    pull::PullRequest,
    records::{AutoApply, RootEntry, RootLine, RootStatus, Withdrawal},
    rules::ApplyTrigger,
    terraform::{PlanArgs, Root, RootChange, RootId},
};

impl SubjectTx {
    pub(super) fn unapplied_below(&self, root: &Root) -> Vec<RootId> {
        let is_unapplied = |id: &&RootId| self.subject.entries.get(*id).is_some_and(|entry| !entry.is_done());
        root.below.iter().filter(is_unapplied).cloned().collect()
    }

    /// Defers a root that is affected only through the outputs of a lower layer, and lists it in that layer's comment.
    /// Returns `false` if those layers are applied already, so that the root can be planned now.
    pub(super) fn defer_reader(&mut self, pull: &PullRequest, reader: &Root) -> bool {
        let below = self.unapplied_below(reader);
        let lower: Vec<_> = reader.below.iter().filter_map(|lower| self.subject.entries.get(lower)).collect();
        let reads_applied_outputs = lower.iter().any(|lower| lower.applied.is_some());
        let report = lower.iter().filter_map(|lower| lower.plan_report).max();
        let applies_by_itself = pull.is_merged() && self.rules(reader).trigger() == ApplyTrigger::OnMerge;

        self.owe_merge_beyond_inputs(reader);
        let entry = self.entry_for(reader);
        entry.reads_applied_outputs |= reads_applied_outputs;
        if applies_by_itself {
            entry.auto_apply = AutoApply::Due;
        }
        if below.is_empty() {
            return false;
        }
        entry.status = RootStatus::Deferred(PlanArgs::default());
        if let Some(report) = report {
            entry.plan_report = Some(report);
            self.queue_tx.write_line(report, &reader.id, RootLine::ReadsChangedOutput { below });
        }
        true
    }

    /// Keeps the readers of `lower` affected from now on, because its apply is about to change what they read.
    pub(super) fn keep_readers_affected(&mut self, lower: &Root) {
        if lower.changed_outputs().is_none() {
            return;
        }
        let readers: BTreeSet<_> = lower.readers.iter().map(|(reader, _)| reader).collect();
        for entry in self.subject.entries.values_mut_where(|entry| entry.root.below.contains(&lower.id)) {
            entry.reads_applied_outputs |=
                entry.root.change == RootChange::ReadsChangedOutput || readers.contains(&entry.root.id);
        }
    }

    /// Defers each root above `lower` that would otherwise count as finished on the old outputs of `lower`. A plan with
    /// changes needs no such care, because its apply finds it stale.
    pub(super) fn defer_roots_above(&mut self, lower: &RootId) {
        let mut running = BTreeSet::new();
        for entry in self.subject.entries.values_mut_where(|entry| entry.root.below.contains(lower)) {
            let args = match &entry.status {
                RootStatus::Planned(plan) if !plan.has_changes() => plan.args.clone(),
                RootStatus::Applied if entry.root.change != RootChange::Removed => PlanArgs::default(),
                RootStatus::Planning(id) => match self.queue_tx.queue.runs.get(id) {
                    Some(run) if run.lease().is_some() => {
                        running.insert(*id);
                        run.invocation().args
                    }
                    _ => continue,
                },
                _ => continue,
            };
            entry.status = RootStatus::Deferred(args);
        }
        self.queue_tx.withdraw(&self.subject.id, &Withdrawal::Replaced, |run| running.contains(&run.id));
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
            self.start_round(&pull, RoundCause::Automatic, &round[0].1, roots);
        }
    }
}
