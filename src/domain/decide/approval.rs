//! Which approvals count for a plan.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::domain::{
    base::{Login, Sha},
    pull::{Access, PullRequest, Review, ReviewFacts, Verdict},
    records::{ApprovalCount, FirstListed, FirstShown, FollowUpLimits, NotCounted},
    rules::{ApprovalCovers, Rules},
    terraform::Plan,
};

/// Everything that a plan's approvals are judged against.
pub struct ApprovalCheck<'a> {
    pub plan: &'a Plan,
    /// The root's plans on this head, or on a head for which the plan stands, in the order in which they were shown.
    pub shown_plans: &'a [FirstShown],
    pub listed: Option<&'a FirstListed>,
    pub author: &'a Login,
    /// The pushes of the heads for which the plan stands.
    pub pushes: Vec<(&'a Sha, &'a Login)>,
    /// The reason to give when a pusher approves.
    pub pusher_reason: NotCounted,
    pub rules: &'a Rules,
}

impl ApprovalCheck<'_> {
    pub fn count(&self, facts: &ReviewFacts) -> ApprovalCount {
        count_approvals(facts, self.rules, |review| {
            reviewer_not_counted(facts, &review.by, self.author, self.rules).or_else(|| self.not_for_this_plan(review))
        })
    }

    fn not_for_this_plan(&self, review: &Review) -> Option<NotCounted> {
        let (by, plan) = (&review.by, self.plan);
        let is_before = |at: Timestamp| at.as_second() < review.at.as_second();
        // An approval is for the latest plan that was shown before it was given, and for no earlier plan.
        let seen = self.shown_plans.iter().rfind(|shown| is_before(shown.at));
        let is_covered = match seen {
            Some(shown) => self.is_covered_by(shown),
            None => self
                .listed
                .is_some_and(|listed| is_before(listed.at) && self.is_follow_up_within(&listed.follow_up_limits)),
        };
        let gave_arguments =
            plan.args.by() == Some(by) || (is_covered && seen.is_some_and(|shown| shown.args_by.as_ref() == Some(by)));
        let commit = review.commit.as_ref();
        let is_theirs = |(head, pusher): &(&Sha, &Login)| {
            *pusher == by
                && [Some(&plan.head), Some(plan.made_for()), Some(plan.head_of_files()), commit].contains(&Some(head))
        };
        [
            (self.pushes.iter().any(is_theirs), self.pusher_reason),
            (gave_arguments, NotCounted::GaveArguments),
            (commit.is_none(), NotCounted::UnknownCommit),
            (!commit.is_some_and(|commit| plan.stands_for(commit)), NotCounted::OtherCommit),
            (!is_covered, NotCounted::BeforeThePlan),
            (commit != Some(plan.head_of_files()) && !plan.is_program_free, NotCounted::OtherFiles),
        ]
        .into_iter()
        .find_map(|(applies, reason)| applies.then_some(reason))
    }

    fn is_follow_up_within(&self, limits: &FollowUpLimits) -> bool {
        self.rules.covers == ApprovalCovers::Layers && limits.allow(self.plan)
    }

    /// Whether an approval of the `shown` plan also counts for this plan.
    fn is_covered_by(&self, shown: &FirstShown) -> bool {
        shown.plan == self.plan.id
            || (self.rules.covers != ApprovalCovers::Plan && self.plan.fingerprint.matches(&shown.fingerprint))
            || shown.follow_up_limits.as_ref().is_some_and(|limits| self.is_follow_up_within(limits))
    }
}

/// Counts the approvals of the pull request's head commit, whether or not a plan had been shown.
pub fn count_commit_approvals(facts: &ReviewFacts, pull: &PullRequest, rules: &Rules) -> ApprovalCount {
    count_approvals(facts, rules, |review| {
        let is_for_other_commit = review.commit.as_ref() != Some(&pull.head);
        reviewer_not_counted(facts, &review.by, &pull.author, rules)
            .or(is_for_other_commit.then_some(NotCounted::OtherCommit))
    })
}

fn count_approvals(
    facts: &ReviewFacts,
    rules: &Rules,
    not_counted: impl Fn(&Review) -> Option<NotCounted>,
) -> ApprovalCount {
    let mut count = ApprovalCount::default();
    for (by, review) in latest_verdicts(&facts.reviews, rules) {
        match review.verdict {
            Verdict::Approved => match not_counted(review) {
                None => count.counted.push(by.clone()),
                Some(reason) => count.not_counted.push((by.clone(), reason)),
            },
            Verdict::ChangesRequested if facts.access.get(by) != Some(&Access::NoWrite) => {
                count.objectors.push(by.clone())
            }
            Verdict::ChangesRequested | Verdict::Dismissed => {}
        }
    }
    count
}

/// The reason why no approval by this reviewer counts, if there is one.
fn reviewer_not_counted(facts: &ReviewFacts, reviewer: &Login, author: &Login, rules: &Rules) -> Option<NotCounted> {
    match facts.access.get(reviewer) {
        Some(Access::NoWrite) => Some(NotCounted::NoWriteAccess),
        Some(Access::Unknown) | None => Some(NotCounted::AccessUnknown),
        Some(Access::Write) if !rules.has_approver(reviewer, facts) => Some(NotCounted::NotAnApprover),
        Some(Access::Write) => (reviewer == author).then_some(NotCounted::Author),
    }
}

fn latest_verdicts<'a>(reviews: &'a [Review], rules: &Rules) -> BTreeMap<&'a Login, &'a Review> {
    let mut in_order: Vec<_> =
        reviews.iter().filter(|review| review.environment.as_ref().is_none_or(|name| rules.is_in(name))).collect();
    in_order.sort_by_key(|review| review.at.as_second());
    in_order.into_iter().map(|review| (&review.by, review)).collect()
}
