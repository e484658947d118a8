//! Interests: the changes outside a pull request after which it must be looked at again.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{AutoApply, SubjectKind, SubjectState};
use crate::domain::{
    base::{Branch, Repo, Sha},
    pull::PullRequest,
    terraform::StateKey,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Interest {
    /// The branch gains commits.
    Base(Repo, Branch),
    /// The statuses of another pull request with this head commit change.
    Head(Repo, Sha),
    /// An apply writes the state.
    State(StateKey),
    /// A debt of the repository ends.
    Debts(Repo),
}

impl Interest {
    pub fn in_base(repo: &Repo, branch: &Branch) -> Self {
        Self::Base(repo.in_lower_case(), branch.clone())
    }

    pub fn in_head(pull: &PullRequest) -> Self {
        Self::Head(pull.id.repo.in_lower_case(), pull.head.clone())
    }

    pub fn in_debts(repo: &Repo) -> Self {
        Self::Debts(repo.in_lower_case())
    }
}

impl SubjectState {
    /// Whether `pull` is into the default branch, whose moves have not been announced to this subject so far.
    pub fn starts_to_follow_default_branch(&self, pull: &PullRequest) -> bool {
        *self.kind() == SubjectKind::PullRequest
            && pull.base == pull.default_branch
            && !self.interests().contains(&Interest::in_base(&self.id.repo, &pull.base))
    }

    pub fn interests(&self) -> BTreeSet<Interest> {
        let mut interests = BTreeSet::new();
        let (SubjectKind::PullRequest, Some(pull)) = (self.kind(), &self.header.last_seen) else { return interests };
        if !self.has_ended() || self.awaits_merge_record(pull) {
            interests.insert(Interest::in_base(&self.id.repo, &pull.base));
        }
        if !self.has_ended() {
            interests.insert(Interest::in_head(pull));
            interests.extend(self.matched_states().into_iter().map(Interest::State));
        }
        if self.entries.values().any(|entry| entry.auto_apply == AutoApply::AfterOthers && entry.has_work()) {
            interests.insert(Interest::in_debts(&self.id.repo));
        }
        interests
    }
}
