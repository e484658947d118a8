//! What the bot says, before it is put into words. A comment is a heading and a line for each root.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    command::CommandError,
    freshness::Staleness,
    gate::Obstacle,
    names::{Branch, Login, Sha},
    path::RepoPath,
    plan::{Plan, Tally},
    root::{RootId, Selector},
    schedule::Wait,
};

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub heading: Heading,
    pub lines: BTreeMap<RootId, Line>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Heading {
    Plans { head: Sha },
    Applies { head: Sha },
    Reply(Reply),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Help,
    BadCommand(CommandError),
    NotAWriter(Login),
    AccessUnknown(Login),
    Fork,
    Closed,
    Unplannable(Unplannable),
    NothingAffected,
    NoSuchRoot {
        asked: Selector,
        known: Vec<RootId>,
    },
    NothingToApply,
    AlreadyAsked,
    NothingToApprove,
    /// How far each waiting root is from its approvals, now that `by` has given one.
    Approved {
        by: Login,
        lacking: Vec<(RootId, Vec<Obstacle>)>,
    },
    Unlocked {
        roots: Vec<RootId>,
    },
    GaveUp {
        cause: String,
    },
}

/// Why a pull request has no tree to plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unplannable {
    Conflict { base: Branch, files: Vec<RepoPath> },
    TooManyRoots { found: usize, limit: usize },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    Queued(Option<Wait>),
    Postponed {
        cause: String,
    },
    Running,
    Withdrawn(Withdrawal),
    Planned(Shown),
    PlanFailed {
        text: String,
    },
    Refused(Vec<Obstacle>),
    NotStarted(Setback),
    /// The reviewed plan was stale, and its successor needs a look.
    Replanned {
        stale: Staleness,
        shown: Shown,
    },
    Applied {
        tally: Option<Tally>,
        replanned: bool,
        text: String,
    },
    ApplyFailed {
        text: String,
    },
    Interrupted {
        text: String,
    },
}

/// A plan as a comment carries it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shown {
    pub plan: Box<Plan>,
    pub text: String,
    pub next: NextStep,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NextStep {
    Nothing,
    Apply { approvals: usize },
    Blocked(Obstacle),
}

/// Why a run was taken out of the queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Withdrawal {
    Moved,
    Closed,
    Replaced,
    Unlocked,
}

/// Why an apply that reached the front did not start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Setback {
    Unplannable(Unplannable),
    /// The head alone is planned, and the base has changed what the root reads.
    BehindBase,
    RootGone,
    /// The artifact is missing or is not what was stored.
    Artifact {
        cause: String,
    },
    Failed {
        text: String,
    },
}

impl Line {
    pub fn shown(&self) -> Option<&Shown> {
        match self {
            Self::Planned(shown) | Self::Replanned { shown, .. } => Some(shown),
            _ => None,
        }
    }
}
