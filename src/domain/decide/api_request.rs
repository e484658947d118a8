//! API requests. `/api/apply` plans first, and its applies are then asked for as with `apply: on_merge`.

use super::{AffectedRoots, SubjectTx, rounds::RoundCause};
use crate::domain::{
    pull::{PullRequest, ReviewFacts},
    records::{ApiAction, ApiRequest, AutoApply, Header, RootSearch, SubjectKind, Withdrawal},
    terraform::{PlanArgs, Preferences, Root},
};

impl SubjectTx {
    pub fn start_api_request(
        &mut self,
        request: &ApiRequest,
        pull: &PullRequest,
        found: &AffectedRoots,
        review_facts: &ReviewFacts,
    ) {
        self.subject.header = Header {
            last_seen: Some(pull.clone()),
            search: RootSearch::Done,
            preferences: Preferences { automerge: false, ..found.preferences.clone() },
            kind: SubjectKind::ApiRequest(Box::new(request.clone())),
            ..Header::default()
        };
        self.start_round(
            pull,
            RoundCause::Automatic,
            &PlanArgs::default(),
            self.with_plan_obstacles(pull, found, review_facts, found.named.clone()),
        );
        if request.action == ApiAction::Apply {
            self.subject.entries.values_mut().for_each(|entry| entry.auto_apply = AutoApply::Due);
        }
    }

    /// Records on a pull request that an API request applies its code to `root`. The root then stays affected, as it
    /// does after the pull request's own apply.
    pub fn record_api_apply(&mut self, root: &Root) {
        let entry = self.entry_for(root);
        entry.applied = Some(root.source.clone());
        entry.applied_root = Some(Box::new(root.clone()));
    }

    pub(super) fn end_overdue_api_request(&mut self) {
        if matches!(self.subject.kind(), SubjectKind::ApiRequest(request) if request.deadline <= self.queue_tx.now) {
            self.queue_tx.withdraw(&self.subject.id, &Withdrawal::Overdue, |run| run.lease().is_none());
            self.subject.entries.values_mut().for_each(|entry| entry.auto_apply = AutoApply::No);
        }
    }
}
