//! Applies that start without a comment: after the merge with `apply: on_merge`, and for `/api/apply`.

use super::{ApplyOrigin, PromotionFacts, SubjectTx, queue_applies::GateDecision};
use crate::domain::{
    pull::{PullRequest, ReviewFacts},
    records::{AutoApply, Effect, Obstacle, RootEntry, RootStatus, Run, SubjectKind},
    rules::ApplyTrigger,
};

impl SubjectTx {
    /// Marks the roots whose environment has `apply: on_merge`, now that the pull request is merged.
    pub(super) fn mark_on_merge_roots(&mut self) {
        let config = &self.queue_tx.config;
        let repo = &self.subject.id.repo;
        for entry in self
            .subject
            .entries
            .values_mut()
            .filter(|entry| !entry.is_only_named() && entry.status != RootStatus::Skipped)
        {
            if config.rules(repo, &entry.root).trigger() == ApplyTrigger::OnMerge {
                entry.auto_apply = AutoApply::Due;
            }
        }
    }

    /// Asks the gate about each marked root whose plan has been shown and checked.
    pub(super) fn request_auto_applies(
        &mut self,
        pull: &PullRequest,
        review_facts: &ReviewFacts,
        promotion: &PromotionFacts,
    ) {
        let under_way = self.roots_being_applied();
        let is_ready = |entry: &&RootEntry| match &entry.status {
            RootStatus::Planning(_) | RootStatus::Deferred(_) => false,
            RootStatus::Planned(plan) => {
                plan.has_changes() && !entry.is_being_checked() && entry.first_shown(plan.id).is_some()
            }
            _ => entry.has_work(),
        };
        let pending = self
            .subject
            .entries
            .values()
            .filter(|entry| entry.auto_apply != AutoApply::No && !under_way.contains(&entry.root.id));
        let gate = self.gate(pull, review_facts).with_promotion(promotion);
        let mut decisions = self.ask_gate(&gate, pending.filter(is_ready).collect(), ApplyOrigin::Automatic);
        decisions.retain(|GateDecision { root, verdict }| {
            let Some(entry) = self.subject.entries.get_mut(&root.id) else { return false };
            let only_waits = verdict.as_ref().is_err_and(|obstacles| Obstacle::are_only_about_order(obstacles));
            let is_new = !only_waits || entry.auto_apply == AutoApply::Due;
            entry.auto_apply = if only_waits { AutoApply::AfterOthers } else { AutoApply::No };
            is_new
        });
        self.queue_applies(pull, None, decisions);
    }

    /// An automatic apply that is refused at its start only because of the order is asked for again when it may pass.
    pub(super) fn keep_auto_apply_due(&mut self, run: &Run, obstacles: &[Obstacle]) {
        let is_on_merge = run.request.by.is_none() && *self.subject.kind() == SubjectKind::PullRequest;
        if is_on_merge
            && Obstacle::are_only_about_order(obstacles)
            && let Some(entry) = self.subject.entries.get_mut(&run.root.id)
        {
            entry.auto_apply = AutoApply::AfterOthers;
            // What it waits for may have ended since the worker looked.
            self.queue_tx.emit(Effect::Resync(self.subject.id.clone()));
        }
    }

    /// Asks for a resync if an apply or an automerge has become due. Both need fresh facts from the forge.
    pub(super) fn resync_if_work_is_due(&mut self) {
        let should_automerge = self
            .subject
            .header
            .last_seen
            .as_ref()
            .is_some_and(|pull| self.subject.should_automerge(pull, &self.queue_tx.config));
        if should_automerge || self.subject.has_pending_auto_apply() {
            self.queue_tx.emit(Effect::Resync(self.subject.id.clone()));
        }
    }
}
