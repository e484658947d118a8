//! What plangate knows of one pull request.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    approval::{Review, Showing},
    event::Push,
    ids::{PlanId, RunId},
    names::{CommentId, Login, PullId, Sha},
    plan::Plan,
    policy::Policy,
    pull::PullRequest,
    root::{Root, RootId, Source},
};

#[derive(Clone, Debug, PartialEq)]
pub struct Docket {
    pub pull: PullId,
    pub cover: Cover,
    pub entries: BTreeMap<RootId, Entry>,
}

/// The part of a docket that is not about one root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cover {
    /// The pull request when it was last read.
    pub seen: Option<PullRequest>,
    pub search: Search,
    pub pushes: Vec<Push>,
    pub approvals: Vec<CommentApproval>,
}

/// How the search for the roots that this head affects went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Search {
    #[default]
    NotYet,
    Done,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommentApproval {
    pub comment: CommentId,
    pub review: Review,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub root: Root,
    pub standing: Standing,
    pub showings: Vec<Showing>,
    /// The code that this pull request last applied here, wholly or not.
    pub applied: Option<Source>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Unplanned,
    Planning(RunId),
    PlanFailed,
    /// The only standing that holds a plan, so leaving it is what uses the plan up.
    Planned(Box<Plan>),
    Applying(RunId),
    Applied,
    /// A plan with `-target` or the like was applied.
    PartlyApplied,
    ApplyFailed,
    Interrupted(RunId),
}

impl Docket {
    pub fn new(pull: PullId) -> Self {
        Self { pull, cover: Cover::default(), entries: BTreeMap::new() }
    }

    pub fn pushers_of(&self, head: &Sha) -> Vec<&Login> {
        self.cover.pushes.iter().filter(|push| push.head == *head).map(|push| &push.by).collect()
    }

    pub fn describes(&self, pull: &PullRequest) -> bool {
        self.cover.seen.as_ref().is_some_and(|seen| pull.continues(seen))
    }

    /// Whether `pull`, as it is now, is due a round of plans that nobody asked for.
    pub fn wants_autoplan(&self, pull: &PullRequest, policy: &Policy) -> bool {
        let had_to_ask = self.cover.seen.as_ref().is_some_and(|seen| !policy.plans_unasked(seen));
        let is_incomplete = had_to_ask && self.entries.values().any(|entry| entry.standing == Standing::Unplanned);
        policy.plans_unasked(pull) && (!self.describes(pull) || self.cover.search == Search::NotYet || is_incomplete)
    }
}

impl Entry {
    pub fn new(root: Root) -> Self {
        Self { root, standing: Standing::Unplanned, showings: Vec::new(), applied: None }
    }

    pub fn plan(&self) -> Option<&Plan> {
        match &self.standing {
            Standing::Planned(plan) => Some(plan),
            _ => None,
        }
    }

    pub fn showing(&self, plan: PlanId) -> Option<&Showing> {
        self.showings.iter().find(|showing| showing.plan == plan)
    }

    /// Whether nothing is left to apply.
    pub fn is_settled(&self) -> bool {
        self.standing == Standing::Applied
            || self.plan().is_some_and(|plan| !plan.has_changes() && !plan.args.is_partial())
    }
}
