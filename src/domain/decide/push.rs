//! What outlasts a push. The push first supersedes everything, and then gets back what it cannot have changed.

use super::SubjectTx;
use crate::domain::{
    pull::PullRequest,
    records::{RootEntry, RootStatus, SubjectState},
};

impl SubjectTx {
    /// Call this once the new head's plans have been started or shown again. `before` is the subject before the push.
    pub(super) fn carry_over_push(&mut self, before: &SubjectState, pull: &PullRequest) {
        // A review of a pull request into another branch was not given for what is applied now.
        let has_same_base = before.has_base_of(pull);
        if has_same_base {
            self.keep_approvals(before);
        }
        let is_unchanged = |entry: &RootEntry| {
            before.entries.get(&entry.root.id).is_some_and(|earlier| match earlier.plan() {
                Some(plan) => entry.plan().is_some_and(|own| own.id == plan.id),
                None => {
                    matches!(earlier.status, RootStatus::Applying(_) | RootStatus::Applied | RootStatus::Deferred(_))
                        && earlier.root.inputs == entry.root.inputs
                }
            })
        };
        let has_all_plans = before
            .entries
            .values()
            .all(|earlier| earlier.plan().is_none() || self.subject.entries.contains_key(&earlier.root.id));
        let has_replaced_no_plan = has_same_base && has_all_plans && self.subject.entries.values().all(is_unchanged);
        if has_replaced_no_plan && self.subject.has_searched(pull) {
            self.keep_standing_requests(before);
        } else {
            self.audit_end_by_push(before, pull);
        }
    }

    /// An approval counts from when its plan was first shown, so a plan that stands gets those times back.
    fn keep_approvals(&mut self, before: &SubjectState) {
        let mut any_stands = false;
        for entry in self.subject.entries.values_mut() {
            let Some(earlier) = before.entries.get(&entry.root.id) else { continue };
            let Some((then, now)) = earlier.plan().zip(entry.plan()).filter(|(then, now)| then.id == now.id) else {
                continue;
            };
            let mut shown_plans = earlier.shown_plans.clone();
            for shown in shown_plans.iter_mut().filter(|shown| shown.fingerprint == then.fingerprint) {
                shown.fingerprint = now.fingerprint.clone();
            }
            (entry.shown_plans, any_stands) = (shown_plans, true);
        }
        if any_stands {
            self.subject.header.approvals.clone_from(&before.header.approvals);
        }
    }
}
