//! Interests: the changes outside a pull request after which it must be looked at again.

use std::collections::BTreeSet;

use serde::Serialize;

use super::{SubjectKind, SubjectState};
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
    /// The statuses of another pull request with this head commit change, or the commit gets a pipeline.
    Head(Repo, Sha),
    /// An apply writes the state.
    State(StateKey),
    /// A debt of the repository ends.
    Debts(Repo),
    /// A minute passes.
    Minute,
}

impl Interest {
    pub fn in_base(repo: &Repo, branch: &Branch) -> Self {
        Self::Base(repo.in_lower_case(), branch.clone())
    }

    pub fn in_head(pull: &PullRequest) -> Self {
        Self::in_commit(&pull.id.repo, &pull.head)
    }

    pub fn in_commit(repo: &Repo, head: &Sha) -> Self {
        Self::Head(repo.in_lower_case(), head.clone())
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

    /// The interests that the subject may have gained since `before`, and those that it has lost.
    pub fn interest_changes(&self, before: &Self) -> (BTreeSet<Interest>, BTreeSet<Interest>) {
        if self.header != before.header {
            let (had, has) = (before.interests(), self.interests());
            return (&has - &had, &had - &has);
        }
        // Looking only at the changed roots keeps the cost of one result the same in a round of any size.
        let changes = self.entries.changes_since(&before.entries);
        let of_changed_roots = |subject: &Self| {
            let entries =
                changes.iter().filter_map(|(root, _)| Some(((*root).clone(), subject.entries.get(root)?.clone())));
            Self { entries: entries.collect(), ..subject.clone() }.interests()
        };
        let (had, has) = (of_changed_roots(before), of_changed_roots(self));
        let lost = if had.is_subset(&has) { BTreeSet::new() } else { &had - &self.interests() };
        (&has - &had, lost)
    }

    /// The interest of an open pull request in the others with its head.
    pub fn head_interest(&self) -> Option<Interest> {
        let is_open = *self.kind() == SubjectKind::PullRequest && !self.has_ended();
        self.header.last_seen.as_ref().filter(|_| is_open).map(Interest::in_head)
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
        for entry in self.entries.values().filter(|entry| entry.has_pending_auto_apply()) {
            interests.insert(Interest::in_debts(&self.id.repo));
            interests
                .extend(entry.standing_request().filter(|request| request.awaits_the_forge).map(|_| Interest::Minute));
        }
        interests
    }
}
