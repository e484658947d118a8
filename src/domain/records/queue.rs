//! The queue, which is all unfinished work of all subjects. A run leaves the queue when its result is recorded.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Hold, SubjectState, Wait};
use crate::domain::{
    base::{AttemptId, Login, Repo, ReportId, RequestId, RunId, Sha, SharedMap, Stage, SubjectId, SubjectNumber},
    command::{ApplyMode, CommandName, Invocation, LockId},
    pull::DeployFreeze,
    rules::{CheckTarget, Group, Rules, ServerConfig},
    terraform::{Concurrency, Plan, PlanArgs, Root, RootId, Source, StateKey},
};

/// Whoever declares an emergency is watching now, and may not be any more after this time.
const EMERGENCY_LIFETIME: SignedDuration = SignedDuration::from_hours(1);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queue {
    pub runs: SharedMap<RunId, Run>,
    pub holds: SharedMap<StateKey, Hold>,
    pub pauses: SharedMap<RunId, Pause>,
    pub stop: Option<ApplyStop>,
    /// Each repository's deploy freezes as they were last read from the forge, so that an apply can wait for their end.
    pub deploy_freezes: SharedMap<Repo, Vec<DeployFreeze>>,
}

/// An admin has stopped all applies from the web pages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApplyStop {
    pub by: Login,
    pub since: Timestamp,
}

/// What stays known of a run once it has left the queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRecord {
    pub id: RunId,
    #[serde(rename = "pull")]
    pub subject: SubjectId,
    pub report: ReportId,
    pub root: RootId,
    pub kind: RunKind,
    pub head: Sha,
    pub by: Option<Login>,
    pub at: Timestamp,
}

impl RunRecord {
    pub fn of(run: &Run) -> Self {
        let RunRequest { subject, head, by, at, .. } = run.request.clone();
        Self {
            id: run.id,
            subject,
            report: run.report,
            root: run.root.id.clone(),
            kind: (&run.job).into(),
            head,
            by,
            at,
        }
    }
}

/// An apply may have changed resources without recording that in the state. No other apply starts in its group or on
/// its state until someone comments `/resume`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub run: RunId,
    #[serde(rename = "pull")]
    pub subject: SubjectId,
    pub root: Root,
    pub group: Group,
}

impl Pause {
    pub fn stops(&self, group: &Group, state: Option<&StateKey>) -> bool {
        *group == self.group || (state.is_some() && state == self.root.state_key())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub request: RunRequest,
    /// The comment that shows this run's progress and result.
    pub report: ReportId,
    pub root: Root,
    pub job: Job,
    #[serde(rename = "phase")]
    pub run_state: RunState,
    /// When the subject's run before this one was claimed. Subjects take turns by it.
    #[serde(default)]
    pub previous_claim: Option<AttemptId>,
    /// How many attempts have ended with their server.
    #[serde(default)]
    pub lost_attempts: u32,
    /// How many attempts have met an outage.
    #[serde(default)]
    pub outages: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRequest {
    pub id: RequestId,
    #[serde(rename = "pull")]
    pub subject: SubjectId,
    pub head: Sha,
    /// `None` when the bot acts by itself.
    pub by: Option<Login>,
    /// The pull request that holds the states which this request applies to. `None` once the code is merged.
    pub holder: Option<SubjectId>,
    #[serde(rename = "pace")]
    pub concurrency: Concurrency,
    /// True for the plans of a recheck, which nobody has asked for and which go behind other plans.
    #[serde(default)]
    pub is_recheck: bool,
    #[serde(default, skip_serializing_if = "ApplyMode::is_once")]
    pub mode: ApplyMode,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[serde(rename_all = "snake_case")]
#[strum_discriminants(name(RunKind), derive(Serialize, Deserialize))]
pub enum Job {
    Plan(PlanArgs),
    /// The plan that `/apply` named.
    Apply(Box<Plan>),
    /// Removes the engine's lock, with the credentials of this stage.
    ForceUnlock(LockId, Stage),
    CheckCode,
    CheckPlan(Box<Plan>),
    /// Plans the default branch to find drift.
    Scan,
}

impl RunKind {
    /// What the run checks, or `None` if it is not a check.
    pub fn check_target(self) -> Option<CheckTarget> {
        match self {
            Self::CheckCode => Some(CheckTarget::Code),
            Self::CheckPlan => Some(CheckTarget::Plan),
            _ => None,
        }
    }
}

impl Job {
    pub fn stage(&self) -> Stage {
        match self {
            Self::Plan(_) | Self::CheckCode | Self::CheckPlan(_) | Self::Scan => Stage::Plan,
            Self::Apply(_) => Stage::Apply,
            Self::ForceUnlock(_, stage) => *stage,
        }
    }

    pub fn check_target(&self) -> Option<CheckTarget> {
        RunKind::from(self).check_target()
    }

    pub fn command_name(&self) -> CommandName {
        match self {
            Self::Plan(args) => CommandName::of_plan(args),
            Self::Apply(_) => CommandName::Apply,
            Self::CheckCode | Self::CheckPlan(_) | Self::Scan => CommandName::Plan,
            Self::ForceUnlock(..) => CommandName::ForceUnlock,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    /// The run has not started. The value is what it waits for, as its comment last said.
    Queued(Option<Wait>),
    /// An outage has ended the last attempt, and the run gets the next at this time.
    Postponed { until: Timestamp },
    /// The run is planning, or getting ready to apply. All of that can safely be repeated.
    Working(Lease),
    /// The run was withdrawn. It keeps its lanes until its worker has stopped.
    Stopping(Lease),
    /// The plan is marked as used, and the engine may be changing resources. The plan becomes usable again only if the
    /// engine never began.
    Applying {
        lease: Lease,
        plan: Box<Plan>,
        /// True once someone has asked, with `/cancel --running`, to send the engine SIGINT.
        interrupt: bool,
        /// Format 1 did not record this, so its applies keep their holds however they end.
        #[serde(default)]
        before: Option<Box<BeforeApply>>,
    },
}

/// What the start of an apply has replaced, to be put back if the engine never begins.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BeforeApply {
    pub hold: Option<Hold>,
    /// The code that the pull request had last applied to the root.
    pub applied: Option<Source>,
}

/// A server's name, which it keeps across restarts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ServerId(pub String);

/// One server's exclusive right to work on a run. It lasts as long as that server's heartbeat.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub server: ServerId,
    #[serde(rename = "turn")]
    pub attempt: AttemptId,
}

/// A run as a worker has claimed it. The worker passes the claim with every result, so that the result of an attempt
/// that is over can be ignored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub run: Run,
    #[serde(rename = "turn")]
    pub attempt: AttemptId,
}

impl Run {
    pub fn new(id: RunId, request: RunRequest, report: ReportId, root: Root, job: Job) -> Self {
        Self {
            id,
            request,
            report,
            root,
            job,
            run_state: RunState::Queued(None),
            previous_claim: None,
            lost_attempts: 0,
            outages: 0,
        }
    }

    pub fn subject(&self) -> &SubjectId {
        &self.request.subject
    }

    pub fn invocation(&self) -> Invocation {
        let args = match &self.job {
            Job::Plan(args) => args.clone(),
            Job::Apply(plan) | Job::CheckPlan(plan) => plan.args.clone(),
            Job::ForceUnlock(..) | Job::CheckCode | Job::Scan => PlanArgs::default(),
        };
        Invocation {
            command: self.job.command_name(),
            by: self.request.by.clone(),
            args,
            project: self.root.id.name.clone(),
        }
    }

    /// The subject whose holds do not block this run.
    pub fn hold_owner(&self) -> &SubjectId {
        self.request.holder.as_ref().unwrap_or(&self.request.subject)
    }

    pub fn state_key(&self) -> Option<&StateKey> {
        self.root.state_key()
    }

    pub fn is_plan(&self) -> bool {
        matches!(self.job, Job::Plan(_))
    }

    pub fn is_apply(&self) -> bool {
        matches!(self.job, Job::Apply(_))
    }

    /// Whether `plan` is the plan that the run's `/apply` named, and not a replan.
    pub fn is_for_plan(&self, plan: &Plan) -> bool {
        matches!(&self.job, Job::Apply(named) if named.id == plan.id)
    }

    /// Whether the run is working or about to, and does not wait for something else.
    pub fn is_under_way(&self) -> bool {
        !matches!(self.run_state, RunState::Queued(Some(_)) | RunState::Postponed { .. })
    }

    /// What the run waits for, as its comment last said.
    pub fn wait(&self) -> Option<&Wait> {
        if let RunState::Queued(wait) = &self.run_state { wait.as_ref() } else { None }
    }

    pub fn is_emergency(&self) -> bool {
        self.request.mode.emergency().is_some()
    }

    /// Whether this is an emergency apply that has not started in time.
    pub fn has_lapsed(&self, now: Timestamp) -> bool {
        self.is_emergency() && !self.has_started_applying() && now.duration_since(self.request.at) >= EMERGENCY_LIFETIME
    }

    pub fn is_check(&self) -> bool {
        self.job.check_target().is_some()
    }

    /// Whether the run may change a state or its lock.
    pub fn writes(&self) -> bool {
        matches!(self.job, Job::Apply(_) | Job::ForceUnlock(..))
    }

    pub fn has_started_applying(&self) -> bool {
        matches!(self.run_state, RunState::Applying { .. })
    }

    /// The plan that the run is applying, once it has passed the gate.
    pub fn applying(&self) -> Option<&Plan> {
        if let RunState::Applying { plan, .. } = &self.run_state { Some(plan) } else { None }
    }

    pub fn lease(&self) -> Option<&Lease> {
        match &self.run_state {
            RunState::Queued(_) | RunState::Postponed { .. } => None,
            RunState::Working(lease) | RunState::Stopping(lease) | RunState::Applying { lease, .. } => Some(lease),
        }
    }

    pub fn claim(&self) -> Option<Claim> {
        self.lease().map(|lease| Claim { run: self.clone(), attempt: lease.attempt })
    }
}

impl Queue {
    pub fn deploy_freezes_of(&self, repo: &Repo) -> &[DeployFreeze] {
        self.deploy_freezes.get(repo).map_or(&[], Vec::as_slice)
    }

    /// The claimed run as it is now, or `None` if the claim's attempt is over.
    pub fn claimed_run(&self, claim: &Claim) -> Option<&Run> {
        self.runs.get(&claim.run.id).filter(|run| run.lease().is_some_and(|lease| lease.attempt == claim.attempt))
    }

    /// Whether the subject's apply of this root still pauses other applies.
    pub fn is_paused_by(&self, subject: &SubjectId, root: &RootId) -> bool {
        self.pauses.values().any(|pause| pause.subject == *subject && pause.root.id == *root)
    }

    /// The pauses that this subject caused, or that stop one of its roots.
    pub fn pauses_of<'a>(
        &'a self,
        subject: &'a SubjectState,
        config: &'a ServerConfig,
    ) -> impl Iterator<Item = &'a Pause> {
        let stops =
            |pause: &Pause, root: &Root| pause.stops(&config.rules(&subject.id.repo, root).group, root.state_key());
        self.pauses.values().filter(move |pause| {
            pause.subject == subject.id || subject.entries.values().any(|entry| stops(pause, &entry.root))
        })
    }

    /// The rules of the pauses, holds, unclaimed files and later environments that a command on this pull request could
    /// pass.
    pub fn rules_guarding(&self, subject: &SubjectState, config: &ServerConfig) -> Vec<Rules> {
        let holds = self.holds_of(&subject.id).map(|hold| hold.rules(config));
        let files = subject.blocking_files().into_iter().map(|file| config.rules_of_file(&subject.id.repo, &file));
        let later = subject.entries.values().flat_map(|entry| config.rules_after(&subject.id.repo, &entry.root));
        holds
            .chain(files)
            .chain(later)
            .chain(self.pauses_of(subject, config).map(|pause| config.rules(&pause.subject.repo, &pause.root)))
            .collect()
    }

    /// The other repositories whose subjects the picked runs wait for.
    pub fn repos_waited_for(&self, is_picked: impl Fn(&Run) -> bool) -> BTreeSet<&Repo> {
        let waits = self.runs.values().filter(|run| is_picked(run)).filter_map(Run::wait);
        waits.filter_map(|wait| wait.other_subject()?.repo.as_ref()).collect()
    }

    /// The API requests with a run that waits. No webhook tells them of their deadline or of their pull request.
    pub fn waiting_api_requests(&self) -> BTreeSet<&SubjectId> {
        let waiting = self.runs.values().filter(|run| run.lease().is_none()).map(Run::subject);
        waiting.filter(|id| matches!(id.number, SubjectNumber::ApiRequest(_))).collect()
    }

    /// Whether any run, hold or pause belongs to the subject.
    pub fn has_work_of(&self, id: &SubjectId) -> bool {
        let runs = self.runs.values().map(Run::subject);
        let holds = self.holds.values().map(|hold| &hold.holder);
        runs.chain(holds).chain(self.pauses.values().map(|pause| &pause.subject)).any(|known| known == id)
    }

    /// The subject's runs, except those that were withdrawn.
    pub fn runs_of<'a>(&'a self, id: &'a SubjectId) -> impl Iterator<Item = &'a Run> {
        self.runs.values().filter(move |run| run.subject() == id && !matches!(run.run_state, RunState::Stopping(_)))
    }
}
