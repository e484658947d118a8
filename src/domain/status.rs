//! The two overall commit statuses, which follow from the docket and the queue.

use serde::{Deserialize, Serialize};

use super::{
    docket::{Docket, Entry, Search, Standing},
    environment::Trigger,
    names::Sha,
    policy::Policy,
    queue::{Phase, Queue},
    schedule::Wait,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Plan,
    Apply,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    Pending,
    Success,
    Failure,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    NoRoots,
    Unplannable,
    Planning,
    Waiting(Wait),
    PlansFailed(usize),
    Unplanned(usize),
    Planned(usize),
    Unapplied,
    Applying,
    AppliesFailed(usize),
    Interrupted,
    Applied {
        roots: usize,
        skipped: usize,
    },
    /// This many roots are applied only after the merge, and the others are done.
    AfterMerge(usize),
}

/// A status in the form that forges take.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CommitStatus {
    pub commit: Sha,
    pub context: String,
    pub signal: Signal,
    pub description: String,
}

impl Status {
    pub fn signal(&self) -> Signal {
        match self {
            Self::NoRoots | Self::Planned(_) | Self::Applied { .. } | Self::AfterMerge(_) => Signal::Success,
            Self::Unplannable | Self::PlansFailed(_) | Self::AppliesFailed(_) | Self::Interrupted => Signal::Failure,
            Self::Planning | Self::Waiting(_) | Self::Unplanned(_) | Self::Unapplied | Self::Applying => {
                Signal::Pending
            }
        }
    }
}

/// `None` while the head's roots are unknown: a draft gets no status.
pub fn status(stage: Stage, docket: &Docket, queue: &Queue, policy: &Policy) -> Option<Status> {
    let runs =
        || queue.runs_of(&docket.pull).filter(|run| if stage == Stage::Plan { run.is_plan() } else { run.is_apply() });
    let wait = runs().find_map(|run| match &run.phase {
        Phase::Queued(wait) => wait.clone(),
        _ => None,
    });
    let busy = |working| match wait {
        Some(wait) if runs().all(|run| run.lease().is_none()) => Some(Status::Waiting(wait)),
        _ => runs().next().map(|_| working),
    };
    Some(match (docket.cover.search, stage) {
        (Search::NotYet, _) => return None,
        (Search::Failed, Stage::Plan) => Status::Unplannable,
        (Search::Failed, Stage::Apply) => Status::Unapplied,
        (Search::Done, _) if docket.entries.is_empty() => Status::NoRoots,
        (Search::Done, Stage::Plan) => busy(Status::Planning).unwrap_or_else(|| of_plans(docket)),
        (Search::Done, Stage::Apply) => {
            failure(docket).or_else(|| busy(Status::Applying)).unwrap_or_else(|| of_applies(docket, policy))
        }
    })
}

fn count(docket: &Docket, standing: &Standing) -> usize {
    docket.entries.values().filter(|entry| entry.standing == *standing).count()
}

fn of_plans(docket: &Docket) -> Status {
    let in_cycles = docket.entries.values().filter(|entry| matches!(entry.standing, Standing::InCycle(_))).count();
    match (count(docket, &Standing::PlanFailed) + in_cycles, count(docket, &Standing::Unplanned)) {
        (0, 0) => Status::Planned(docket.entries.len()),
        (0, unplanned) => Status::Unplanned(unplanned),
        (failed, _) => Status::PlansFailed(failed),
    }
}

fn failure(docket: &Docket) -> Option<Status> {
    if docket.entries.values().any(|entry| matches!(entry.standing, Standing::Interrupted(_))) {
        return Some(Status::Interrupted);
    }
    Some(count(docket, &Standing::ApplyFailed)).filter(|failed| *failed > 0).map(Status::AppliesFailed)
}

fn of_applies(docket: &Docket, policy: &Policy) -> Status {
    let is_merged = docket.cover.seen.as_ref().is_some_and(|pull| pull.is_merged());
    let awaits_the_merge = |entry: &&Entry| {
        let is_ready = matches!(entry.standing, Standing::Planned(_) | Standing::Deferred(_));
        is_ready && !is_merged && policy.rules(&docket.pull.repo, &entry.root).trigger() != Trigger::Comment
    };
    let unsettled: Vec<_> = docket.entries.values().filter(|entry| !entry.is_settled()).collect();
    match unsettled.len() {
        0 => Status::Applied { roots: docket.entries.len(), skipped: count(docket, &Standing::Skipped) },
        later if unsettled.iter().all(awaits_the_merge) => Status::AfterMerge(later),
        _ => Status::Unapplied,
    }
}
