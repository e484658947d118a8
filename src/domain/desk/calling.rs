//! Calls of the API. What they apply is owed as it is after a merge, and goes the same way through the gate.

use super::{Desk, Survey};
use crate::domain::{
    approval::Evidence,
    args::PlanArgs,
    call::{Call, Purpose},
    docket::{Cover, Entry, OnMerge, Search},
    manifest::Preferences,
    pull::PullRequest,
    report::Withdrawal,
    root::Root,
};

impl Desk {
    pub fn open_call(&mut self, call: &Call, pull: &PullRequest, survey: &Survey, evidence: &Evidence) {
        self.docket.cover = Cover {
            seen: Some(pull.clone()),
            search: Search::Done,
            preferences: Preferences { automerge: false, ..survey.preferences.clone() },
            call: Some(call.clone()),
            ..Cover::default()
        };
        self.start_round(pull, None, &PlanArgs::default(), self.screen(pull, survey, evidence, survey.named.clone()));
        if call.purpose == Purpose::Apply {
            self.docket.entries.values_mut().for_each(|entry| entry.on_merge = OnMerge::Due);
        }
    }

    /// A call applies this pull request's code to `root`, which must then not be forgotten, as after its own apply.
    pub fn note_apply_by_call(&mut self, root: &Root) {
        self.docket.entries.entry(root.id.clone()).or_insert_with(|| Entry::new(root.clone())).applied =
            Some(root.source.clone());
    }

    pub(super) fn end_overdue_call(&mut self) {
        if self.docket.cover.call.as_ref().is_some_and(|call| call.deadline <= self.board.now) {
            self.board.withdraw(&self.docket.pull, &Withdrawal::Overdue, |run| run.lease().is_none());
            self.docket.entries.values_mut().for_each(|entry| entry.on_merge = OnMerge::No);
        }
    }
}
