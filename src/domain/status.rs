//! Commit statuses, which follow from the docket and the queue.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    approval::{Evidence, Mergeability},
    docket::{Docket, Entry, Search, Standing},
    environment::Trigger,
    gate::{Gate, Obstacle},
    names::Sha,
    plan::Tally,
    policy::Policy,
    queue::{Phase, Queue, Run},
    root::RootId,
    schedule::Wait,
};

/// The server's settings.
#[derive(Clone, Debug, Default)]
pub struct Statuses {
    /// As in `plangate/plan`.
    pub name: String,
    pub per_root: bool,
    /// Leaves a pull request that affects no root to another server with the same name.
    pub silent_without_roots: bool,
    /// The names of other servers, whose statuses `mergeable` does not wait for.
    pub ignored: Vec<String>,
}

impl Statuses {
    /// What the requirement `mergeable` has against `stage`.
    pub fn merge_obstacle(&self, stage: Stage, mergeability: &Mergeability) -> Option<Obstacle> {
        let unmet = match mergeability {
            Mergeability::Mergeable => return None,
            Mergeability::Blocked => return Some(Obstacle::NotMergeable),
            Mergeability::Unknown => return Some(Obstacle::MergeabilityUnknown),
            Mergeability::AwaitsChecks(unmet) => unmet,
        };
        let awaited = unmet.iter().filter(|check| self.waits_for(stage, &check.name));
        let (hidden, visible): (Vec<_>, Vec<_>) = awaited.partition(|check| check.is_hidden);
        match (hidden.is_empty(), visible.is_empty()) {
            (true, true) => None,
            (true, false) => Some(Obstacle::NotMergeable),
            (false, _) => Some(Obstacle::ChecksHidden(hidden.into_iter().map(|check| check.name.clone()).collect())),
        }
    }

    /// A stage cannot wait for a status that only it, or a later stage, will turn green.
    fn waits_for(&self, stage: Stage, context: &str) -> bool {
        let overall = context.split_once(": ").map_or(context, |(overall, _)| overall);
        let is_ours = |stage: &str| overall.eq_ignore_ascii_case(&format!("{}/{stage}", self.name));
        let comes_later =
            is_ours("apply") || (stage == Stage::Plan && ["plan", "checks", "policy_check"].into_iter().any(is_ours));
        let is_ignored = self.ignored.iter().any(|name| context.split('/').next() == Some(name));
        !comes_later && !is_ignored
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Stage {
    Plan,
    Apply,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    /// What one root's plan would change.
    Changes(Option<Tally>),
    Unapplied,
    /// All else is done, and this many changed files still wait for a root to be named or for `/skip`.
    Unclaimed(usize),
    Applying,
    AppliesFailed(usize),
    Interrupted,
    Applied {
        roots: usize,
        skipped: usize,
    },
    /// This many roots are applied only after the merge, and the others are done.
    AfterMerge(usize),
    Checking,
    ChecksFailed(usize),
    ChecksPassed,
}

/// The statuses that a repository has only if it has such checks.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Scrutiny {
    Checks,
    PolicyCheck,
}

/// A status in the form that forges take.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CommitStatus {
    pub commit: Sha,
    pub context: String,
    pub signal: Signal,
    pub description: String,
}

impl Status {
    pub fn signal(&self) -> Signal {
        match self {
            Self::NoRoots
            | Self::Planned(_)
            | Self::Changes(_)
            | Self::Applied { .. }
            | Self::AfterMerge(_)
            | Self::ChecksPassed => Signal::Success,
            Self::Unplannable
            | Self::PlansFailed(_)
            | Self::AppliesFailed(_)
            | Self::Interrupted
            | Self::ChecksFailed(_) => Signal::Failure,
            Self::Planning
            | Self::Waiting(_)
            | Self::Unplanned(_)
            | Self::Unapplied
            | Self::Unclaimed(_)
            | Self::Applying
            | Self::Checking => Signal::Pending,
        }
    }
}

/// `None` while the head's roots are unknown: a draft gets no status.
pub fn status(stage: Stage, docket: &Docket, queue: &Queue, policy: &Policy) -> Option<Status> {
    let status = match (docket.cover.search, stage) {
        (Search::NotYet, _) => None,
        (Search::Failed, Stage::Plan) => Some(Status::Unplannable),
        (Search::Failed, Stage::Apply) => Some(Status::Unapplied),
        (Search::Done, _) if docket.entries.is_empty() => {
            (!policy.statuses.silent_without_roots).then_some(Status::NoRoots)
        }
        (Search::Done, _) => {
            let (entries, runs) = (docket.entries.values().collect(), queue.runs_of(&docket.pull).collect());
            Some(Part { docket, policy, entries, runs }.status(stage))
        }
    };
    let would_let_it_merge =
        stage == Stage::Apply && status.as_ref().is_none_or(|status| status.signal() == Signal::Success);
    match docket.awaited_files().len() {
        files @ 1.. if would_let_it_merge => Some(Status::Unclaimed(files)),
        _ => status,
    }
}

/// It is set on every pull request of a repository that has any such check, so that it can be required.
pub fn of_the_checks(scrutiny: Scrutiny, docket: &Docket, policy: &Policy, now: Timestamp) -> Option<Status> {
    let (pull, nobody) =
        (docket.cover.seen.as_ref().filter(|_| docket.cover.search == Search::Done)?, Evidence::default());
    let has_any = match scrutiny {
        Scrutiny::Checks => policy.of(&pull.id.repo).has_checks(),
        Scrutiny::PolicyCheck => policy.policies.are_on,
    };
    if !has_any || (docket.entries.is_empty() && policy.statuses.silent_without_roots) {
        return None;
    }
    let gate = Gate::new(policy, docket, pull, &nobody, now);
    // The apply of a deferred root's lower layer may require this status. The root is checked once it is planned.
    let open = docket.entries.values().filter(|entry| {
        !matches!(
            entry.standing,
            Standing::Skipped | Standing::Moved | Standing::Unused | Standing::Applied | Standing::Deferred(_)
        )
    });
    let (mut failed, mut is_pending) = (0, false);
    for entry in open {
        let mut checks = policy.checks(&pull.id.repo, &entry.root);
        checks.retain(|check| check.policy_set().is_some() == (scrutiny == Scrutiny::PolicyCheck));
        let obstacles: Vec<_> =
            checks.iter().filter_map(|check| gate.of_the_check(check, entry, entry.plan())).collect();
        let lacks_a_plan = matches!(entry.standing, Standing::Unplanned | Standing::Planning(_) | Standing::PlanFailed);
        is_pending |= !obstacles.is_empty() || (!checks.is_empty() && (lacks_a_plan || entry.is_being_checked()));
        failed += usize::from(obstacles.iter().any(|obstacle| !matches!(obstacle, Obstacle::CheckUnfinished(_))));
    }
    Some(match (failed, is_pending) {
        (0, false) => Status::ChecksPassed,
        (0, true) => Status::Checking,
        _ => Status::ChecksFailed(failed),
    })
}

/// Empty unless the server asks for them.
pub fn of_each_root<'a>(stage: Stage, docket: &'a Docket, queue: &Queue, policy: &Policy) -> Vec<(&'a RootId, Status)> {
    let runs: Vec<_> = queue.runs_of(&docket.pull).collect();
    let of_root = |entry: &'a Entry| {
        let runs = runs.iter().copied().filter(|run| run.root.id == entry.root.id).collect();
        match (Part { docket, policy, entries: vec![entry], runs }.status(stage), entry.plan()) {
            (Status::Planned(_), Some(plan)) => (&entry.root.id, Status::Changes(plan.tally.clone())),
            (status, _) => (&entry.root.id, status),
        }
    };
    docket
        .entries
        .values()
        .filter(|_| policy.statuses.per_root && docket.cover.search == Search::Done)
        .map(of_root)
        .collect()
}

/// Some of a pull request's roots, with their runs.
struct Part<'a> {
    docket: &'a Docket,
    policy: &'a Policy,
    entries: Vec<&'a Entry>,
    runs: Vec<&'a Run>,
}

impl Part<'_> {
    fn status(&self, stage: Stage) -> Status {
        match stage {
            Stage::Plan => self.busy(Run::is_plan, Status::Planning).unwrap_or_else(|| self.of_plans()),
            Stage::Apply => self
                .failure()
                .or_else(|| self.busy(Run::is_apply, Status::Applying))
                .unwrap_or_else(|| self.of_applies()),
        }
    }

    fn busy(&self, is_of_the_stage: fn(&Run) -> bool, working: Status) -> Option<Status> {
        let runs = || self.runs.iter().filter(|run| is_of_the_stage(run));
        let wait = runs().find_map(|run| match &run.phase {
            Phase::Queued(wait) => wait.clone(),
            _ => None,
        });
        match wait {
            Some(wait) if runs().all(|run| run.lease().is_none()) => Some(Status::Waiting(wait)),
            _ => runs().next().map(|_| working),
        }
    }

    fn count(&self, is_one: fn(&Standing) -> bool) -> usize {
        self.entries.iter().filter(|entry| is_one(&entry.standing)).count()
    }

    fn of_plans(&self) -> Status {
        let failed = self.count(|standing| matches!(standing, Standing::PlanFailed | Standing::InCycle(_)));
        match (failed, self.count(|standing| *standing == Standing::Unplanned)) {
            (0, 0) => Status::Planned(self.count(|standing| *standing != Standing::Unused)),
            (0, unplanned) => Status::Unplanned(unplanned),
            (failed, _) => Status::PlansFailed(failed),
        }
    }

    fn failure(&self) -> Option<Status> {
        if self.count(|standing| matches!(standing, Standing::Interrupted(_))) > 0 {
            return Some(Status::Interrupted);
        }
        Some(self.count(|standing| *standing == Standing::ApplyFailed))
            .filter(|failed| *failed > 0)
            .map(Status::AppliesFailed)
    }

    fn of_applies(&self) -> Status {
        let is_merged = self.docket.cover.seen.as_ref().is_some_and(|pull| pull.is_merged());
        let awaits_the_merge = |entry: &&&Entry| {
            let is_ready = matches!(entry.standing, Standing::Planned(_) | Standing::Deferred(_));
            is_ready
                && !is_merged
                && self.policy.rules(&self.docket.pull.repo, &entry.root).trigger() != Trigger::Comment
        };
        let unsettled: Vec<_> = self.entries.iter().filter(|entry| !entry.is_settled()).collect();
        match unsettled.len() {
            0 => Status::Applied {
                roots: self.count(|standing| *standing != Standing::Unused),
                skipped: self.count(|standing| *standing == Standing::Skipped),
            },
            later if unsettled.iter().all(awaits_the_merge) => Status::AfterMerge(later),
            _ => Status::Unapplied,
        }
    }
}
