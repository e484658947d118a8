//! Which approvals count for a plan.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    environment::{Approver, EnvName, Team},
    ids::PlanId,
    names::{Login, Sha},
    plan::{Digest, Plan},
    policy::Covers,
    pull::PullRequest,
    rules::Rules,
};

/// A review or an `/approve` comment. Reviews that only comment are not among them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub by: Login,
    pub verdict: Verdict,
    pub commit: Option<Sha>,
    /// By the forge's clock.
    pub at: Timestamp,
    /// The environment that `/approve -e` named.
    pub only: Option<EnvName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    ChangesRequested,
    Dismissed,
}

/// The first time that a plan stood on the pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Showing {
    pub plan: PlanId,
    pub fingerprint: Option<Digest>,
    pub args_by: Option<Login>,
    /// By the forge's clock.
    pub at: Timestamp,
}

/// What the forge says of the reviewers, read for one decision.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    /// `/approve` comments first, then reviews, each oldest first: within one second, a review has the last word.
    pub reviews: Vec<Review>,
    pub access: BTreeMap<Login, Access>,
    pub memberships: BTreeSet<(Team, Login)>,
    pub mergeability: Mergeability,
}

/// Whether the forge would merge the pull request.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Mergeability {
    Mergeable,
    /// Only these required checks stand in the way.
    AwaitsChecks(Vec<UnmetCheck>),
    /// Something else stands in the way. This is also the value when the forge was not asked.
    #[default]
    Blocked,
    /// The forge may still be working it out.
    Unknown,
}

/// A required check that is not known to have passed.
#[derive(Clone, Debug, PartialEq)]
pub struct UnmetCheck {
    pub name: String,
    /// True if the check may be among those that the bot's token cannot read.
    pub is_hidden: bool,
}

impl Evidence {
    /// The verdicts on the head commit, plan or no plan.
    pub fn on_the_commit(&self, pull: &PullRequest, rules: &Rules) -> Count {
        let discount = |review: &Review| {
            self.discount(&review.by, &pull.author, rules)
                .or((review.commit.as_ref() != Some(&pull.head)).then_some(Discount::OtherCommit))
        };
        self.count(rules, discount)
    }

    fn count(&self, rules: &Rules, discount: impl Fn(&Review) -> Option<Discount>) -> Count {
        let mut count = Count::default();
        for (by, review) in latest_verdicts(&self.reviews, rules) {
            match review.verdict {
                Verdict::Approved => match discount(review) {
                    None => count.counted.push(by.clone()),
                    Some(discount) => count.discounted.push((by.clone(), discount)),
                },
                Verdict::ChangesRequested if self.access.get(by) != Some(&Access::Less) => {
                    count.objectors.push(by.clone())
                }
                Verdict::ChangesRequested | Verdict::Dismissed => {}
            }
        }
        count
    }

    /// What stands against any approval of theirs.
    fn discount(&self, by: &Login, author: &Login, rules: &Rules) -> Option<Discount> {
        match self.access.get(by) {
            Some(Access::Less) => Some(Discount::NoWriteAccess),
            Some(Access::Unknown) | None => Some(Discount::AccessUnknown),
            Some(Access::Write) if !self.is_approver(by, rules) => Some(Discount::NotAnApprover),
            Some(Access::Write) => (by == author).then_some(Discount::Author),
        }
    }

    pub fn is_approver(&self, login: &Login, rules: &Rules) -> bool {
        rules.approvers().is_empty() || self.is_among(login, rules.approvers())
    }

    pub fn is_among(&self, login: &Login, people: &[Approver]) -> bool {
        let includes = |approver: &Approver| match approver {
            Approver::Person(person) => person == login,
            Approver::Team(team) => self.memberships.contains(&(team.clone(), login.clone())),
        };
        people.iter().any(includes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Write,
    Less,
    /// The forge will not say. Their approval does not count, and their objection does.
    Unknown,
}

/// Why someone's approval does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Discount {
    NoWriteAccess,
    AccessUnknown,
    NotAnApprover,
    Author,
    Pusher,
    /// On a drift issue, whoever asks for the plan stands where a pusher would.
    AskedToMend,
    GaveArguments,
    OtherCommit,
    BeforeThePlan,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Count {
    pub counted: Vec<Login>,
    pub discounted: Vec<(Login, Discount)>,
    pub objectors: Vec<Login>,
}

/// A plan, with all that its approvals are judged against.
pub struct Ballot<'a> {
    pub plan: &'a Plan,
    /// The root's plans on this head commit, in the order shown.
    pub showings: &'a [Showing],
    pub author: &'a Login,
    pub pushers: Vec<&'a Login>,
    /// What counts against those.
    pub as_pusher: Discount,
    pub rules: &'a Rules,
}

impl Ballot<'_> {
    pub fn count(&self, evidence: &Evidence) -> Count {
        evidence.count(self.rules, |review| {
            evidence.discount(&review.by, self.author, self.rules).or_else(|| self.discount(review))
        })
    }

    fn discount(&self, review: &Review) -> Option<Discount> {
        let by = &review.by;
        // An approval is for the plan that was on show when it was given, and for no earlier one.
        let seen = self.showings.iter().rfind(|showing| showing.at.as_second() < review.at.as_second());
        let seen = seen.filter(|showing| self.is_covered_by(showing));
        let gave_arguments = self.plan.args.by() == Some(by) || seen.is_some_and(|s| s.args_by.as_ref() == Some(by));
        [
            (self.pushers.contains(&by), self.as_pusher),
            (gave_arguments, Discount::GaveArguments),
            (review.commit.as_ref() != Some(&self.plan.head), Discount::OtherCommit),
            (seen.is_none(), Discount::BeforeThePlan),
        ]
        .into_iter()
        .find_map(|(applies, discount)| applies.then_some(discount))
    }

    fn is_covered_by(&self, showing: &Showing) -> bool {
        showing.plan == self.plan.id
            || (self.rules.covers == Covers::Changes && self.plan.has_fingerprint(showing.fingerprint.as_ref()))
    }
}

fn latest_verdicts<'a>(reviews: &'a [Review], rules: &Rules) -> BTreeMap<&'a Login, &'a Review> {
    let mut in_order: Vec<_> =
        reviews.iter().filter(|review| review.only.as_ref().is_none_or(|name| rules.is_in(name))).collect();
    in_order.sort_by_key(|review| review.at.as_second());
    in_order.into_iter().map(|review| (&review.by, review)).collect()
}
