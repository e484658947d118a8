//! `/apply`: asks the gate about the plans that the comment names, and queues those that pass.

use std::collections::BTreeSet;

use crate::domain::{
    base::Login,
    command::{ApplyMode, Selector},
    decide::{
        ApplyOrigin, Lookups, SubjectTx,
        queue_applies::{GateDecision, GateVerdict},
    },
    pull::PullRequest,
    records::{AuditEvent, Comment, Obstacle, Push, Reply, RootEntry, RootStatus, Run, Withdrawal},
};

impl SubjectTx {
    pub(super) fn apply(
        &mut self,
        pull: &PullRequest,
        lookups: &Lookups,
        comment: &Comment,
        asked: &Selector,
        mode: &ApplyMode,
    ) {
        let selected = match self.require_selected(asked) {
            Ok(selected) => selected,
            Err(refusal) => return self.reply(refusal),
        };
        // An emergency takes the place of an apply that is still waiting.
        let runs = self.queue_tx.queue.runs_of(&self.subject.id);
        let stays = |run: &&Run| {
            run.is_apply() && (mode.emergency().is_none() || run.is_emergency() || run.has_started_applying())
        };
        let under_way: BTreeSet<_> = runs.filter(stays).map(|run| &run.root.id).collect();
        let (repeated, remaining): (Vec<&RootEntry>, Vec<&RootEntry>) =
            selected.into_iter().filter(|entry| entry.has_work()).partition(|entry| under_way.contains(&entry.root.id));
        if remaining.len() > 1 && !asked.has_allowed_prefix(&self.subject.header.preferences.regexp_prefixes) {
            return self.reply(Reply::RegexTooWide(self.subject.header.preferences.regexp_prefixes.clone()));
        }
        if remaining.is_empty() && repeated.is_empty() && !self.subject.blocking_files().is_empty() {
            return self.report_unclaimed();
        }
        if remaining.is_empty() {
            let reply = if repeated.is_empty() { Reply::NothingToApply } else { Reply::AlreadyAsked };
            return self.reply(reply);
        }
        let origin = ApplyOrigin::Comment { at: comment.at, by_name: asked.names_a_root() };
        let gate = self.gate(pull, &lookups.review_facts).with_promotion(&lookups.promotion);
        match mode {
            ApplyMode::Once => {
                let decisions = self.ask_gate(&gate, remaining, origin);
                self.queue_applies(pull, Some(&comment.by), mode, decisions);
            }
            ApplyMode::WhenReady => {
                let (waiting, refused): (Vec<_>, Vec<_>) =
                    remaining.into_iter().partition(|entry| self.may_wait_for(entry, comment));
                let mut decisions = self.ask_gate(&gate, waiting, ApplyOrigin::Automatic);
                let unseen = |entry: &RootEntry| {
                    if entry.plan().is_some() { Obstacle::NotShown } else { Obstacle::StillPlanning }
                };
                decisions.extend(refused.into_iter().map(|entry| GateDecision {
                    root: entry.root.clone(),
                    verdict: GateVerdict::Refused(vec![unseen(entry)]),
                }));
                self.begin_when_ready(pull, &comment.by, asked, decisions);
            }
            ApplyMode::Emergency(reason) => {
                let decisions = self.ask_gate(&gate.in_emergency(&comment.by), remaining, origin);
                self.declare_emergency(pull, &comment.by, reason, &decisions);
                self.queue_applies(pull, Some(&comment.by), mode, decisions);
            }
        }
    }

    /// Webhooks can overtake each other, so a comment may be older than the head. Unless an approval must follow, a
    /// standing request is therefore not taken for a plan that its author cannot have seen, after a push.
    fn may_wait_for(&self, entry: &RootEntry, comment: &Comment) -> bool {
        let is_unseen = match &entry.status {
            RootStatus::Planning(_) => true,
            RootStatus::Planned(plan) => {
                entry.first_shown(plan.id).is_none_or(|shown| shown.at.as_second() > comment.at.as_second())
            }
            _ => false,
        };
        let header = &self.subject.header;
        let is_before_the_opening = |push: &Push| Some(&push.head) == header.first_head.as_ref();
        let has_had_no_push = header.pushes.iter().all(is_before_the_opening) && header.previous_changes.is_empty();
        !is_unseen || self.rules(&entry.root).approvals > 0 || has_had_no_push
    }

    fn declare_emergency(&mut self, pull: &PullRequest, by: &Login, reason: &str, decisions: &[GateDecision]) {
        for GateDecision { root, verdict } in decisions {
            self.queue_tx.audit(&pull.id, root, Some(by), AuditEvent::EmergencyRequested { reason: reason.to_owned() });
            if let GateVerdict::Passed(_) = verdict {
                self.queue_tx
                    .withdraw(&pull.id, &Withdrawal::Emergency, |run| run.is_apply() && run.root.id == root.id);
            }
        }
    }
}
