//! `approve_policies`: the owners of a policy set waive its failures.

use super::ReplyOrRefusal;
use crate::domain::{
    command::{Selector, WaiverRequest},
    decide::{SubjectTx, keep_last},
    pull::{PullRequest, ReviewFacts},
    records::{AuditEvent, Comment, Obstacle, Reply, RootEntry},
    rules::{Check, CheckVerdict, Waiver},
    terraform::Root,
};

const REMEMBERED_WAIVERS: usize = 5000;

impl SubjectTx {
    pub(super) fn approve_policies(
        &mut self,
        pull: &PullRequest,
        review_facts: &ReviewFacts,
        comment: &Comment,
        asked: &Selector,
        waiver_request: &WaiverRequest,
    ) -> ReplyOrRefusal {
        let selected: Vec<RootEntry> = self.require_selected(asked)?.into_iter().cloned().collect();
        let mut granted = Vec::new();
        let mut denied = Vec::new();
        for entry in &selected {
            for (waiver, is_owner) in self.requested_waivers(entry, pull, review_facts, comment, waiver_request) {
                let names = if is_owner { &mut granted } else { &mut denied };
                if !names.contains(&waiver.set) {
                    names.push(waiver.set.clone());
                }
                match (is_owner, waiver_request.clears) {
                    (false, _) => {}
                    (true, false) => self.grant_waiver(entry, waiver),
                    (true, true) => self.clear_waivers(&entry.root, &waiver),
                }
            }
        }

        let gate = self.gate(pull, review_facts);
        let lacks = |entry: &RootEntry| {
            let mut obstacles = gate.failed_check_obstacles(entry, entry.plan()?);
            obstacles.retain(|obstacle| matches!(obstacle, Obstacle::PolicyFailed { .. }));
            (!obstacles.is_empty()).then(|| (entry.root.id.clone(), obstacles))
        };
        Ok(match (granted.is_empty(), denied.is_empty()) {
            (true, true) => Reply::NothingToWaive,
            (false, _) if waiver_request.clears => Reply::WaiversCleared,
            _ => Reply::Waived {
                by: comment.by.clone(),
                granted,
                denied,
                lacking: selected.iter().filter_map(lacks).collect(),
            },
        })
    }

    /// The waivers that the comment asks for, each with whether the commenter may give it. As with an approval, the
    /// plan must have been shown before the comment was written.
    fn requested_waivers(
        &self,
        entry: &RootEntry,
        pull: &PullRequest,
        review_facts: &ReviewFacts,
        comment: &Comment,
        waiver_request: &WaiverRequest,
    ) -> Vec<(Waiver, bool)> {
        let was_shown = |id| entry.first_shown(id).is_some_and(|shown| shown.at.as_second() < comment.at.as_second());
        let Some(plan) = entry.plan().filter(|plan| was_shown(plan.id)) else { return Vec::new() };
        let failure = |check| {
            let (set, CheckVerdict::Failed(items)) = (Check::policy_set(check)?, &entry.check_summary(check)?.verdict)
            else {
                return None;
            };
            let waiver = Waiver {
                by: comment.by.clone(),
                root: entry.root.id.clone(),
                set: set.name.clone(),
                plan: plan.id,
                head: plan.head.clone(),
                fingerprint: plan.fingerprint.clone(),
                items: items.clone(),
            };
            let is_named = waiver_request.set.as_ref().is_none_or(|name| *name == set.name);

            is_named.then(|| (waiver, set.may_be_waived_by(&comment.by, pull, &self.queue_tx.config, review_facts)))
        };
        let checks = self.queue_tx.config.checks(&pull.id.repo, &entry.root);
        checks.iter().filter_map(failure).collect()
    }

    fn grant_waiver(&mut self, entry: &RootEntry, waiver: Waiver) {
        if let Some(plan) = entry.plan()
            && !self.subject.header.waivers.contains(&waiver)
        {
            let event = AuditEvent::PolicyWaived { policy_set: waiver.set.clone(), plan: plan.into() };
            self.queue_tx.audit(&self.subject.id, &entry.root, Some(&waiver.by), event);
            self.subject.header.waivers.push(waiver);
            keep_last(&mut self.subject.header.waivers, REMEMBERED_WAIVERS);
        }
    }

    /// Removes everyone's waivers for the root and the policy set of `like`.
    fn clear_waivers(&mut self, root: &Root, like: &Waiver) {
        self.subject.header.waivers.retain(|waiver| (&waiver.root, &waiver.set) != (&like.root, &like.set));
        self.queue_tx.audit(&self.subject.id, root, Some(&like.by), AuditEvent::WaiversCleared);
    }
}
