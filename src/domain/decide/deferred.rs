//! Deferred roots, which cannot be planned until a lower layer is applied.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    SubjectTx,
    rounds::{RoundCause, RoundComment},
};
use crate::domain::{
    base::ReportId,
    pull::{MAX_COMMENT_BYTES, PullRequest},
    records::{AutoApply, RootEntry, RootLine, RootStatus, Withdrawal},
    rules::ApprovalCovers,
    terraform::{PlanArgs, Root, RootChange, RootId},
};

/// Plans share a full comment evenly, so those that take this little stay whole beside a few large ones.
const MAX_BYTES_BEFORE_FOLLOW_UP: usize = MAX_COMMENT_BYTES / 4;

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
        let report = lower.iter().filter_map(|lower| self.recent_plan_report(lower)).max();

        self.owe_merge_beyond_inputs(reader);
        self.add_reader_to_standing_request(pull, reader);
        let entry = self.entry_for(reader);
        entry.reads_applied_outputs |= reads_applied_outputs;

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

    /// The comment with the root's plan, unless it may be old enough to have been deleted from the database.
    fn recent_plan_report(&self, entry: &RootEntry) -> Option<ReportId> {
        let (report, now) = (entry.plan_report?, self.queue_tx.now);
        let is_recent = matches!(entry.status, RootStatus::Planning(_))
            || entry.plan().is_some_and(|plan| !plan.is_expired_at(now))
            || self
                .subject
                .header
                .living_comment
                .is_some_and(|living| living.report <= report && living.is_recent(now));
        is_recent.then_some(report)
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

    /// Notes that the next plan of each root above `lower` is made necessary by this apply of `lower`.
    pub(super) fn expect_follow_ups(&mut self, lower: &RootId, changes_outputs: bool) {
        let is_affected = |entry: &RootEntry| {
            entry.root.below.contains(lower) && (changes_outputs || matches!(entry.status, RootStatus::Deferred(_)))
        };
        self.subject.entries.values_mut_where(is_affected).for_each(|entry| entry.awaits_follow_up = true);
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
            let (listed, others): (Vec<_>, Vec<_>) =
                round.iter().map(|(root, _)| root.clone()).partition(|root| self.comment_with_room_for(root).is_some());
            let listing = listed.first().and_then(|root| self.comment_with_room_for(root));
            for (roots, comment) in
                [(listed, listing.map_or(RoundComment::New, RoundComment::Listing)), (others, RoundComment::New)]
            {
                for root in &roots {
                    if let AutoApply::Standing(request) = &mut self.entry_for(root).auto_apply {
                        // A new comment says by itself what its plans need.
                        request.is_announced = matches!(comment, RoundComment::New);
                    }
                }
                if !roots.is_empty() {
                    let roots = roots.into_iter().map(|root| (root, None)).collect();
                    self.start_round_in(comment, &pull, RoundCause::Automatic, &round[0].1, roots, BTreeMap::new());
                }
            }
        }
    }

    /// The living comment, if the root's follow-up plan can take the place of its listing there. That is so if nobody
    /// is expected to act on the plan, and if it can push no plan that was reviewed out of the comment.
    fn comment_with_room_for(&self, root: &Root) -> Option<ReportId> {
        let living = self.subject.header.living_comment.filter(|living| living.is_recent(self.queue_tx.now))?;
        let (entry, rules) = (self.subject.entries.get(&root.id)?, self.rules(root));
        let is_unattended =
            entry.auto_apply != AutoApply::No && (rules.covers == ApprovalCovers::Layers || rules.approvals == 0);
        let is_in_it = |entry: &&RootEntry| entry.plan_report == Some(living.report);
        let has_room = || {
            self.subject.entries.values().filter(is_in_it).map(|entry| entry.shown_bytes).sum::<usize>()
                <= MAX_BYTES_BEFORE_FOLLOW_UP
        };
        (is_unattended && is_in_it(&entry) && entry.shown_plans.is_empty() && has_room()).then_some(living.report)
    }
}
