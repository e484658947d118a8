//! Commit statuses, which are computed from the subject's state and the queue.

use std::cell::LazyCell;

use jiff::Timestamp;

use super::Gate;
use crate::domain::{
    base::Stage,
    pull::{PullRequest, PullState, ReviewFacts, StatusState},
    records::{Obstacle, Queue, RootEntry, RootSearch, RootStatus, Run, SubjectState, Wait},
    rules::{ApplyTrigger, ServerConfig},
    terraform::{ChangeCounts, RootId},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Status {
    NoRoots,
    Unplannable,
    Planning,
    /// The roots are about to be searched for again.
    Rechecking,
    Waiting(Wait),
    PlansFailed(usize),
    Unplanned(usize),
    Planned(usize),
    /// What one root's plan would change.
    Changes(Option<ChangeCounts>),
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
    /// A plan that is still to be applied lacks an approval, or is not made yet.
    Unapproved,
    Approved,
    Checking,
    ChecksFailed(usize),
    ChecksPassed,
    /// Several pull requests have this commit as their head, and the one with this number has the worst status.
    OfSharedHead(u64, Box<Status>),
    /// A pull request with the same head has not been planned.
    NotSearched,
    /// Stands for every pending status where a description cannot change until the status has ended.
    Unfinished,
    /// The status was pending, and nothing is under way that would end it.
    Abandoned,
    /// The status was pending, and what it was about is gone.
    NotNeeded,
}

/// The statuses that a repository has only if it has such checks.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum CheckContext {
    Checks,
    PolicyCheck,
}

impl Status {
    pub fn state(&self) -> StatusState {
        match self {
            Self::OfSharedHead(_, status) => status.state(),
            Self::Abandoned => StatusState::Canceled,
            Self::Approved
            | Self::NotNeeded
            | Self::NoRoots
            | Self::Planned(_)
            | Self::Changes(_)
            | Self::Applied { .. }
            | Self::AfterMerge(_)
            | Self::ChecksPassed => StatusState::Success,
            Self::Unplannable
            | Self::PlansFailed(_)
            | Self::AppliesFailed(_)
            | Self::Interrupted
            | Self::ChecksFailed(_) => StatusState::Failure,
            Self::Planning
            | Self::Waiting(_)
            | Self::Unplanned(_)
            | Self::Unapplied
            | Self::Unclaimed(_)
            | Self::Applying
            | Self::Rechecking
            | Self::NotSearched
            | Self::Unapproved
            | Self::Unfinished
            | Self::Checking => StatusState::Pending,
        }
    }

    /// The status as a job of a pipeline. A pending job keeps its pipeline running, so it ends with the pull request,
    /// unless a run or a recheck is about to change it.
    pub fn into_pipeline_job(self, subject: &SubjectState, sharing_head: &[SubjectState], queue: &Queue) -> Self {
        let is_busy = queue.runs_of(&subject.id).next().is_some() || subject.header.recheck_for.is_some();
        match self.state() {
            StatusState::Pending if subject.has_ended() && sharing_head.is_empty() && !is_busy => Self::Abandoned,
            StatusState::Pending => Self::Unfinished,
            _ => self,
        }
    }

    /// The job of an open pull request that nothing has planned. A pipeline without it would let the forge merge.
    pub fn of_unplanned_job(subject: &SubjectState, config: &ServerConfig) -> Option<Self> {
        let is_open = subject.header.last_seen.as_ref().is_some_and(|pull| pull.state == PullState::Open);
        (is_open && subject.header.search == RootSearch::NotYet && !config.statuses.silent_without_roots)
            .then_some(Self::NotSearched)
    }

    /// What ends a pending job of the head's pipeline that the subject no longer has a status for.
    pub fn of_leftover_job(subject: &SubjectState) -> Self {
        if subject.header.search == RootSearch::Done { Self::NotNeeded } else { Self::Abandoned }
    }
}

/// The status `plangate/plan` or `plangate/apply`. `None` while the head's roots are unknown, as on a draft.
pub fn overall_status(stage: Stage, subject: &SubjectState, queue: &Queue, config: &ServerConfig) -> Option<Status> {
    let status = match (subject.header.search, stage) {
        (RootSearch::NotYet, _) => None,
        (RootSearch::Failed, Stage::Plan) => Some(Status::Unplannable),
        (RootSearch::Failed, Stage::Apply) => Some(Status::Unapplied),
        (RootSearch::Done, _) if subject.entries.is_empty() => {
            (!config.statuses.silent_without_roots).then_some(Status::NoRoots)
        }
        (RootSearch::Done, _) => {
            let entries = subject.entries.values().collect();
            let runs = queue.runs_of(&subject.id).collect();
            Some(RootSubset { subject, config, entries, runs }.status(stage))
        }
    };
    let is_green = status.as_ref().is_none_or(|status| status.state() == StatusState::Success);
    match subject.blocking_files().len() {
        _ if is_green && subject.header.recheck_for.is_some() => Some(Status::Rechecking),
        files @ 1.. if is_green && stage == Stage::Apply => Some(Status::Unclaimed(files)),
        _ => status,
    }
}

/// The status `plangate/approval`. An upper layer counts only once it has its follow-up plan, which may be after the
/// merge.
pub fn approval_status(subject: &SubjectState, config: &ServerConfig, now: Timestamp) -> Option<Status> {
    let pull = subject.header.last_seen.as_ref()?;
    let gate = LazyCell::new(|| Gate::new(config, subject, pull, &subject.header.last_reviews, now));
    let lacks_approval = |entry: &RootEntry| match &entry.status {
        // Only its plan shows whether a root has the state of a protected one.
        RootStatus::Planning(_) => !entry.awaits_follow_up,
        _ if entry.is_done() || !entry.rules(config, &pull.id.repo).may_need_approval() => false,
        RootStatus::Deferred(_) | RootStatus::Applying(_) => false,
        RootStatus::Planned(plan) => {
            entry.has_work() && gate.check_approvals(entry, &gate.with_approved_files(entry, plan)).is_err()
        }
        _ => true,
    };
    match subject.header.search {
        RootSearch::NotYet => None,
        RootSearch::Failed => Some(Status::Unapproved),
        RootSearch::Done if subject.entries.values().any(lacks_approval) => Some(Status::Unapproved),
        RootSearch::Done if subject.header.recheck_for.is_some() => Some(Status::Rechecking),
        RootSearch::Done if subject.entries.is_empty() => {
            (!config.statuses.silent_without_roots).then_some(Status::NoRoots)
        }
        RootSearch::Done => Some(Status::Approved),
    }
}

/// A forge keeps statuses by commit, so pull requests with the same head share them, and the worst must win. `others`
/// are the other open pull requests with the head of `subject`, and `status_of` gives the status of any of them.
pub fn status_of_head(
    subject: &SubjectState,
    others: &[SubjectState],
    config: &ServerConfig,
    status_of: impl Fn(&SubjectState) -> Option<Status>,
) -> Option<Status> {
    // A pull request that has ended only repeats what the open ones say.
    let own = (others.is_empty() || !subject.has_ended()).then_some(subject);
    let all: Vec<_> = own.into_iter().chain(others).collect();
    if let [only] = all[..] {
        return status_of(only);
    }
    // A draft cannot be merged, and a fork that gets no plans must not be able to block the branch that it has copied.
    let awaits_plans = |one: &SubjectState| {
        let is_ready = |pull: &PullRequest| pull.state == PullState::Open && config.trusts_origin(pull);
        one.header.search == RootSearch::NotYet && one.header.last_seen.as_ref().is_some_and(is_ready)
    };
    let numbered = |one: &SubjectState| {
        let status = status_of(one).or_else(|| awaits_plans(one).then_some(Status::NotSearched))?;
        Some((one.id.number.pull_number()?, status))
    };
    let rank = |(number, status): &(u64, Status)| {
        let rank = [StatusState::Failure, StatusState::Pending].iter().position(|state| *state == status.state());
        (rank.unwrap_or(usize::MAX), *status == Status::NoRoots, *number)
    };

    // A status that none of them has, such as that of checks in a repository without any, must not turn pending.
    all.iter().find_map(|one| status_of(one))?;
    let (number, worst) = all.into_iter().filter_map(numbered).min_by_key(rank)?;
    Some(Status::OfSharedHead(number, Box::new(worst)))
}

/// The status of checks or of policy checks. Every pull request of a repository with such checks gets it, so that
/// branch protection can require it.
pub fn checks_status(
    check_context: CheckContext,
    subject: &SubjectState,
    config: &ServerConfig,
    now: Timestamp,
) -> Option<Status> {
    if subject.header.search != RootSearch::Done {
        return None;
    }
    let pull = subject.header.last_seen.as_ref()?;
    let no_reviews = ReviewFacts::default();
    let has_any = match check_context {
        CheckContext::Checks => config.for_repo(&pull.id.repo).has_checks(),
        CheckContext::PolicyCheck => config.policies.enabled,
    };
    if !has_any || (subject.entries.is_empty() && config.statuses.silent_without_roots) {
        return None;
    }
    let gate = Gate::new(config, subject, pull, &no_reviews, now);
    // The apply of a deferred root's lower layer may require this status. The root is checked once it is planned.
    let remaining = subject.entries.values().filter(|entry| {
        !matches!(
            entry.status,
            RootStatus::Skipped
                | RootStatus::Moved
                | RootStatus::Unused
                | RootStatus::Applied
                | RootStatus::Deferred(_)
        )
    });
    let mut failed = 0;
    let mut is_pending = false;
    for entry in remaining {
        let mut checks = config.checks(&pull.id.repo, &entry.root);
        checks.retain(|check| check.policy_set().is_some() == (check_context == CheckContext::PolicyCheck));
        let obstacles: Vec<_> =
            checks.iter().filter_map(|check| gate.failed_check_obstacle(check, entry, entry.plan())).collect();
        let lacks_a_plan =
            matches!(entry.status, RootStatus::Unplanned | RootStatus::Planning(_) | RootStatus::PlanFailed);
        is_pending |= !obstacles.is_empty() || (!checks.is_empty() && (lacks_a_plan || entry.is_being_checked()));
        failed += usize::from(obstacles.iter().any(|obstacle| !matches!(obstacle, Obstacle::CheckUnfinished(_))));
    }
    Some(match (failed, is_pending) {
        (0, false) => Status::ChecksPassed,
        (0, true) => Status::Checking,
        _ => Status::ChecksFailed(failed),
    })
}

/// The status of each root. The list is empty unless the server's settings ask for such statuses.
pub fn root_statuses<'a>(
    stage: Stage,
    subject: &'a SubjectState,
    queue: &Queue,
    config: &ServerConfig,
) -> Vec<(&'a RootId, Status)> {
    if !config.statuses.per_root || subject.header.search != RootSearch::Done {
        return Vec::new();
    }
    let runs: Vec<_> = queue.runs_of(&subject.id).collect();
    let of_root = |entry: &'a RootEntry| {
        let runs = runs.iter().copied().filter(|run| run.root.id == entry.root.id).collect();
        match (RootSubset { subject, config, entries: vec![entry], runs }.status(stage), entry.plan()) {
            (Status::Planned(_), Some(plan)) => (&entry.root.id, Status::Changes(plan.summary.clone().into())),
            (status, _) => (&entry.root.id, status),
        }
    };
    subject.entries.values().map(of_root).collect()
}

/// Some of a pull request's roots, with their runs.
struct RootSubset<'a> {
    subject: &'a SubjectState,
    config: &'a ServerConfig,
    entries: Vec<&'a RootEntry>,
    runs: Vec<&'a Run>,
}

impl RootSubset<'_> {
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
        match runs().find_map(|run| run.wait().cloned()) {
            Some(wait) if runs().all(|run| run.lease().is_none()) => Some(Status::Waiting(wait)),
            _ => runs().next().map(|_| working),
        }
    }

    fn count(&self, is_one: fn(&RootStatus) -> bool) -> usize {
        self.entries.iter().filter(|entry| is_one(&entry.status)).count()
    }

    fn of_plans(&self) -> Status {
        let failed = self.count(|status| matches!(status, RootStatus::PlanFailed | RootStatus::InCycle(_)));
        match (failed, self.count(|status| *status == RootStatus::Unplanned)) {
            (0, 0) => Status::Planned(self.count(|status| *status != RootStatus::Unused)),
            (0, unplanned) => Status::Unplanned(unplanned),
            (failed, _) => Status::PlansFailed(failed),
        }
    }

    fn failure(&self) -> Option<Status> {
        if self.count(|status| matches!(status, RootStatus::Interrupted(_))) > 0 {
            return Some(Status::Interrupted);
        }
        Some(self.count(|status| *status == RootStatus::ApplyFailed))
            .filter(|failed| *failed > 0)
            .map(Status::AppliesFailed)
    }

    fn of_applies(&self) -> Status {
        let is_merged = self.subject.header.last_seen.as_ref().is_some_and(|pull| pull.is_merged());
        let awaits_the_merge = |entry: &&&RootEntry| {
            let is_ready = matches!(entry.status, RootStatus::Planned(_) | RootStatus::Deferred(_));
            is_ready
                && !is_merged
                && self.config.rules(&self.subject.id.repo, &entry.root).trigger() != ApplyTrigger::Comment
        };
        let unfinished: Vec<_> = self.entries.iter().filter(|entry| !entry.is_done()).collect();
        match unfinished.len() {
            0 => Status::Applied {
                roots: self.count(|status| *status != RootStatus::Unused),
                skipped: self.count(|status| *status == RootStatus::Skipped),
            },
            later if unfinished.iter().all(awaits_the_merge) => Status::AfterMerge(later),
            _ => Status::Unapplied,
        }
    }
}
