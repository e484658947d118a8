//! All unfinished work. A run leaves the queue when its result is recorded.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    args::PlanArgs,
    ids::{ReportId, RequestId, RunId, TurnId},
    names::{Login, PullId, Sha},
    plan::Plan,
    root::Root,
    schedule::Wait,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queue {
    pub runs: BTreeMap<RunId, Run>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub request: Request,
    /// The comment that tells of this run.
    pub report: ReportId,
    pub root: Root,
    pub job: Job,
    pub phase: Phase,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub id: RequestId,
    pub pull: PullId,
    pub head: Sha,
    /// `None` when the bot acts by itself.
    pub by: Option<Login>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Job {
    Plan(PlanArgs),
    /// The plan that `/apply` named.
    Apply(Box<Plan>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// With what it waits for, as last told to the pull request.
    Queued(Option<Wait>),
    /// Put back after an outage.
    Postponed { until: Timestamp },
    /// Planning, or getting ready to apply. All of it can be done again.
    Working(Lease),
    /// No longer wanted. It keeps its place until its worker has stopped.
    Stopping(Lease),
    /// The plan is used up, and the engine may be changing things. This is never done again.
    Applying { lease: Lease, plan: Box<Plan> },
}

/// A server's name, which it keeps across restarts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ServerId(pub String);

/// Good for as long as its server's heartbeat is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub server: ServerId,
    pub turn: TurnId,
}

/// A run as a worker took it. The worker shows it again with every result.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub run: Run,
    pub turn: TurnId,
}

impl Run {
    pub fn pull(&self) -> &PullId {
        &self.request.pull
    }

    pub fn is_apply(&self) -> bool {
        matches!(self.job, Job::Apply(_))
    }

    pub fn has_started_applying(&self) -> bool {
        matches!(self.phase, Phase::Applying { .. })
    }

    pub fn lease(&self) -> Option<&Lease> {
        match &self.phase {
            Phase::Queued(_) | Phase::Postponed { .. } => None,
            Phase::Working(lease) | Phase::Stopping(lease) | Phase::Applying { lease, .. } => Some(lease),
        }
    }

    pub fn claim(&self) -> Option<Claim> {
        self.lease().map(|lease| Claim { run: self.clone(), turn: lease.turn })
    }
}

impl Queue {
    /// The claimed run as it is now, unless that turn is over.
    pub fn held_by(&self, claim: &Claim) -> Option<&Run> {
        self.runs.get(&claim.run.id).filter(|run| run.lease().is_some_and(|lease| lease.turn == claim.turn))
    }

    /// The pull request's runs that are still wanted.
    pub fn runs_of<'a>(&'a self, pull: &'a PullId) -> impl Iterator<Item = &'a Run> {
        self.runs.values().filter(move |run| run.pull() == pull && !matches!(run.phase, Phase::Stopping(_)))
    }
}
