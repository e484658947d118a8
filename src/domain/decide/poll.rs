//! Polls. A forge does not send a lost webhook again, so a server asks each repository what has changed.

use std::{collections::BTreeMap, mem::discriminant};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::domain::{
    base::{Branch, Repo, Sha},
    decide::SubjectTx,
    pull::{ListedPull, PullRequest, PullState},
    records::BranchPush,
};

const INTERVAL: SignedDuration = SignedDuration::from_mins(1);
const SLOW_INTERVAL: SignedDuration = SignedDuration::from_mins(15);
/// A repository without news for this long is polled at the slow interval.
const ACTIVE_PERIOD: SignedDuration = SignedDuration::from_hours(7 * 24);
/// With fewer calls left than this, the rate limit is saved for comments and statuses.
const LOW_RATE_LIMIT: u64 = 250;
/// One pull request that never settles keeps the mark back for no longer than this.
const MAX_UNSETTLED: SignedDuration = SignedDuration::from_hours(24);

/// How far the polls of one repository have got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PollMark {
    /// The latest update of a pull request, by the forge's clock.
    pub updated_at: Option<Timestamp>,
    /// A pull request with a higher number was opened after the first poll.
    last_old_number: u64,
    /// The branches that open pull requests go into, and the default branch.
    pub bases: BTreeMap<Branch, Base>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Base {
    /// `None` until a poll has read it.
    tip: Option<Sha>,
    is_default: bool,
}

/// What a subject has not been told.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Missed {
    Change,
    /// The pull request was both opened and merged unseen.
    OpeningAndMerge,
}

pub fn poll_interval(since_news: SignedDuration, rate_limit_remaining: Option<u64>) -> SignedDuration {
    let is_low = rate_limit_remaining.is_some_and(|calls| calls < LOW_RATE_LIMIT);
    if is_low || since_news > ACTIVE_PERIOD { SLOW_INTERVAL } else { INTERVAL }
}

/// Compares a listed pull request with the one that was `last_seen`. The first poll has no `mark`, and leaves the pull
/// requests alone that the server has never seen.
pub fn missed(listed: &ListedPull, last_seen: Option<&PullRequest>, mark: Option<&PollMark>) -> Option<Missed> {
    let pull = &listed.pull;
    if let Some(seen) = last_seen {
        let is_same = discriminant(&pull.state) == discriminant(&seen.state)
            && (listed.closed_at.is_some()
                || (&pull.head, &pull.base, &pull.labels, &pull.details.url)
                    == (&seen.head, &seen.base, &seen.labels, &seen.details.url));
        return (!is_same).then_some(Missed::Change);
    }
    let mark = mark?;
    let is_new = pull.id.number.pull_number().is_some_and(|number| number > mark.last_old_number);
    match pull.state {
        PullState::Open | PullState::Draft => {
            (is_new || Some(listed.updated_at) > mark.updated_at).then_some(Missed::Change)
        }
        // A comment on a pull request that was merged long ago updates it too, so only the time of the merge counts.
        PullState::Merged { .. }
            if listed.closed_at > mark.updated_at || (is_new && listed.closed_at == mark.updated_at) =>
        {
            Some(Missed::OpeningAndMerge)
        }
        PullState::Merged { .. } | PullState::Closed => None,
    }
}

impl PollMark {
    pub fn first(listed: &[ListedPull]) -> Self {
        let last_old_number = listed.iter().filter_map(|listed| listed.pull.id.number.pull_number()).max();
        Self { last_old_number: last_old_number.unwrap_or_default(), ..Self::default() }
    }

    /// `missed_at` is the latest update among the pull requests that this poll has found news of. Their resyncs may fail, or
    /// read an older state than the list had, so the mark stays until a poll finds them settled. Returns whether it has moved on.
    pub fn record_pulls(&mut self, listed: &[ListedPull], missed_at: Option<Timestamp>) -> bool {
        let latest = listed.iter().map(|listed| listed.updated_at).max();
        let is_settled =
            missed_at.zip(latest).is_none_or(|(missed_at, latest)| latest.duration_since(missed_at) > MAX_UNSETTLED);
        if is_settled || self.updated_at.is_none() {
            self.updated_at = self.updated_at.max(latest);
        }
        for ListedPull { pull, closed_at, .. } in listed {
            self.bases.entry(pull.default_branch.clone()).or_default();
            if closed_at.is_none() {
                self.bases.entry(pull.base.clone()).or_default();
            }
        }
        if let Some(latest) = listed.first() {
            self.bases.iter_mut().for_each(|(branch, base)| base.is_default = *branch == latest.pull.default_branch);
        }
        is_settled
    }

    /// Returns the bases that have moved, and forgets those that `tips` lacks. `followed` is the tip of the default
    /// branch that the inventory has.
    pub fn record_tips(
        &mut self,
        repo: &Repo,
        tips: &BTreeMap<Branch, Sha>,
        followed: Option<&Sha>,
    ) -> Vec<BranchPush> {
        self.bases.retain(|branch, _| tips.contains_key(branch));
        let mut pushes = Vec::new();
        for (branch, base) in &mut self.bases {
            let tip = tips.get(branch);
            let followed = followed.filter(|_| base.is_default);
            if base.tip.as_ref().or(followed).is_some_and(|known| Some(known) != tip) && followed != tip {
                pushes.push(BranchPush { repo: repo.clone(), branch: branch.clone(), is_default: base.is_default });
            }
            base.tip = tip.cloned();
        }
        pushes
    }
}

impl SubjectTx {
    /// The pull request has been updated in some way, which may have been a review whose webhook was lost.
    pub fn read_reviews_again(&mut self) {
        if self.subject.awaits_reviews(&self.queue_tx.config) {
            self.subject.header.reviews_read_under = None;
            self.request_resync();
        }
    }

    pub fn catch_up(&mut self, pull: &PullRequest, missed: Missed) {
        // The resync then sees the merge happen, and does all that a merge causes.
        if missed == Missed::OpeningAndMerge && self.subject.header.last_seen.is_none() {
            self.subject.header.last_seen = Some(PullRequest { state: PullState::Open, ..pull.as_stored() });
        }
        self.request_resync();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::samples::{self, at, sha};

    fn listed(number: u64, state: PullState, updated: i64, closed: Option<i64>) -> ListedPull {
        ListedPull {
            pull: PullRequest { state, ..samples::pull(number) },
            updated_at: at(updated),
            closed_at: closed.map(at),
        }
    }

    #[test]
    fn what_a_poll_takes_for_news() {
        let merged = || PullState::Merged { commit: None };
        let old = listed(5, PullState::Open, 100, None);
        let mut mark = PollMark::first(std::slice::from_ref(&old));
        mark.record_pulls(std::slice::from_ref(&old), None);
        let unseen = [
            (old.clone(), None),
            (listed(5, PullState::Open, 101, None), Some(Missed::Change)),
            (listed(6, PullState::Open, 100, None), Some(Missed::Change)),
            (listed(6, merged(), 100, Some(100)), Some(Missed::OpeningAndMerge)),
            (listed(4, merged(), 101, Some(101)), Some(Missed::OpeningAndMerge)),
            (listed(4, merged(), 101, Some(50)), None),
            (listed(9, merged(), 101, Some(50)), None),
            (listed(6, PullState::Closed, 101, Some(101)), None),
        ];
        for (listed, expected) in unseen {
            assert_eq!(missed(&listed, None, Some(&mark)), expected, "{listed:?}");
            assert_eq!(missed(&listed, None, None), None);
        }
        assert_eq!(missed(&old, Some(&old.pull), None), None);
        for seen in [
            PullRequest { head: sha('f'), ..old.pull.clone() },
            PullRequest { state: PullState::Draft, ..old.pull.clone() },
        ] {
            assert_eq!(missed(&old, Some(&seen), None), Some(Missed::Change));
        }
    }

    #[test]
    fn a_base_is_followed_once_for_each_move_that_the_inventory_lacks() {
        let open = listed(1, PullState::Open, 1, None);
        let mut mark = PollMark::default();
        mark.record_pulls(std::slice::from_ref(&open), None);
        let mut pushes = |tip, followed| {
            mark.record_tips(&open.pull.id.repo, &[(open.pull.base.clone(), sha(tip))].into(), Some(&sha(followed)))
                .len()
        };
        assert_eq!([pushes('b', 'a'), pushes('b', 'a'), pushes('c', 'c'), pushes('d', 'c')], [1, 0, 0, 1]);
    }

    #[test]
    fn the_mark_stays_before_a_change_until_that_is_settled_or_old() {
        let mut mark = PollMark { updated_at: Some(at(10)), ..PollMark::default() };
        let mut poll = |latest, missed_at: Option<i64>| {
            let is_settled = mark.record_pulls(&[listed(1, PullState::Open, latest, None)], missed_at.map(at));
            (is_settled, mark.updated_at.unwrap().as_second())
        };
        assert_eq!(
            [poll(20, Some(20)), poll(20, None), poll(100_000, Some(30))],
            [(false, 10), (true, 20), (true, 100_000)]
        );
    }

    #[test]
    fn polls_slow_down_for_a_quiet_repository_and_a_low_rate_limit() {
        let day = SignedDuration::from_hours(24);
        assert_eq!(poll_interval(day, Some(4000)), INTERVAL);
        assert_eq!(poll_interval(day, Some(100)), SLOW_INTERVAL);
        assert_eq!(poll_interval(8 * day, None), SLOW_INTERVAL);
    }
}
