//! All unfinished work. A run leaves the queue when its result is recorded.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    args::PlanArgs,
    checks::Subject,
    command::{Invocation, LockId, Verb},
    docket::Docket,
    holds::Hold,
    ids::{ReportId, RequestId, RunId, TurnId},
    manifest::Pace,
    names::{Login, PullId, Sha},
    plan::Plan,
    policy::Policy,
    root::{Root, RootId, Source},
    rules::{Group, Rules},
    schedule::Wait,
    state::StateKey,
    status::Stage,
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Queue {
    pub runs: BTreeMap<RunId, Run>,
    pub holds: BTreeMap<StateKey, Hold>,
    pub pauses: BTreeMap<RunId, Pause>,
    pub stop: Option<Stop>,
}

/// No apply starts anywhere.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stop {
    pub by: Login,
    pub since: Timestamp,
}

/// What stays known of a run once it has left the queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRecord {
    pub id: RunId,
    pub pull: PullId,
    pub report: ReportId,
    pub root: RootId,
    pub kind: RunKind,
    pub head: Sha,
    pub by: Option<Login>,
    pub at: Timestamp,
}

impl RunRecord {
    pub fn of(run: &Run) -> Self {
        let Request { pull, head, by, at, .. } = run.request.clone();
        Self { id: run.id, pull, report: run.report, root: run.root.id.clone(), kind: (&run.job).into(), head, by, at }
    }
}

/// An apply may have left its state behind the truth, so no other starts near it until someone has looked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pause {
    pub run: RunId,
    pub pull: PullId,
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
    /// Who holds the states that it applies to. Nobody does once the code is merged.
    pub holder: Option<PullId>,
    pub pace: Pace,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[serde(rename_all = "snake_case")]
#[strum_discriminants(name(RunKind), derive(Serialize, Deserialize))]
pub enum Job {
    Plan(PlanArgs),
    /// The plan that `/apply` named.
    Apply(Box<Plan>),
    /// With the phase whose credentials it gets.
    ForceUnlock(LockId, Stage),
    CheckCode,
    CheckPlan(Box<Plan>),
    /// A look for drift.
    Scan,
}

impl Job {
    pub fn phase(&self) -> Stage {
        match self {
            Self::Plan(_) | Self::CheckCode | Self::CheckPlan(_) | Self::Scan => Stage::Plan,
            Self::Apply(_) => Stage::Apply,
            Self::ForceUnlock(_, phase) => *phase,
        }
    }

    /// `None` if it is no check.
    pub fn subject(&self) -> Option<Subject> {
        match self {
            Self::CheckCode => Some(Subject::Code),
            Self::CheckPlan(_) => Some(Subject::Plan),
            _ => None,
        }
    }

    pub fn verb(&self) -> Verb {
        match self {
            Self::Plan(args) => Verb::of_plan(args),
            Self::Apply(_) => Verb::Apply,
            Self::CheckCode | Self::CheckPlan(_) | Self::Scan => Verb::Plan,
            Self::ForceUnlock(..) => Verb::ForceUnlock,
        }
    }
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
    /// The plan is used up, and the engine may be changing things. It is given back only if the engine never began.
    Applying {
        lease: Lease,
        plan: Box<Plan>,
        /// Someone has asked for the engine to get its one SIGINT.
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

/// Good for as long as its server's heartbeat is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub server: ServerId,
    pub turn: TurnId,
}

/// A run as a worker took it. The worker shows it again with every result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    pub run: Run,
    pub turn: TurnId,
}

impl Run {
    pub fn pull(&self) -> &PullId {
        &self.request.pull
    }

    pub fn invocation(&self) -> Invocation {
        let args = match &self.job {
            Job::Plan(args) => args.clone(),
            Job::Apply(plan) | Job::CheckPlan(plan) => plan.args.clone(),
            Job::ForceUnlock(..) | Job::CheckCode | Job::Scan => PlanArgs::default(),
        };
        Invocation { verb: self.job.verb(), by: self.request.by.clone(), args, project: self.root.id.name.clone() }
    }

    /// Whose holds are its own.
    pub fn owner(&self) -> &PullId {
        self.request.holder.as_ref().unwrap_or(&self.request.pull)
    }

    pub fn state(&self) -> Option<&StateKey> {
        self.root.state_key()
    }

    pub fn is_plan(&self) -> bool {
        matches!(self.job, Job::Plan(_))
    }

    pub fn is_apply(&self) -> bool {
        matches!(self.job, Job::Apply(_))
    }

    /// Whether `plan` is the one that its `/apply` named, and not one that was made in place of that.
    pub fn names(&self, plan: &Plan) -> bool {
        matches!(&self.job, Job::Apply(named) if named.id == plan.id)
    }

    pub fn is_check(&self) -> bool {
        self.job.subject().is_some()
    }

    /// Whether it may change a state or its lock.
    pub fn writes(&self) -> bool {
        matches!(self.job, Job::Apply(_) | Job::ForceUnlock(..))
    }

    pub fn has_started_applying(&self) -> bool {
        matches!(self.phase, Phase::Applying { .. })
    }

    /// The plan that it has used up.
    pub fn applying(&self) -> Option<&Plan> {
        if let Phase::Applying { plan, .. } = &self.phase { Some(plan) } else { None }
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

    /// Those that this pull request caused, or that stop one of its roots.
    pub fn pauses_of<'a>(&'a self, docket: &'a Docket, policy: &'a Policy) -> impl Iterator<Item = &'a Pause> {
        let stops =
            |pause: &Pause, root: &Root| pause.stops(&policy.rules(&docket.pull.repo, root).group, root.state_key());
        self.pauses.values().filter(move |pause| {
            pause.pull == docket.pull || docket.entries.values().any(|entry| stops(pause, &entry.root))
        })
    }

    /// The rules of the pauses, holds and unclaimed files that a command on this pull request could lift.
    pub fn rules_guarding(&self, docket: &Docket, policy: &Policy) -> Vec<Rules> {
        let holds = self.holds.values().filter(|hold| hold.pull == docket.pull).map(|hold| hold.rules(policy));
        let files = docket.awaited_files().into_iter().map(|file| policy.rules_of_file(&docket.pull.repo, &file));
        holds
            .chain(files)
            .chain(self.pauses_of(docket, policy).map(|pause| policy.rules(&pause.pull.repo, &pause.root)))
            .collect()
    }

    /// The pull requests for which a lost webhook would keep someone waiting.
    pub fn pulls_to_watch(&self) -> BTreeSet<&PullId> {
        let waiting = self.runs.values().filter(|run| run.lease().is_none()).map(Run::pull);
        waiting.chain(self.holds.values().map(|hold| &hold.pull)).collect()
    }

    /// Whether any run, hold or pause is the pull request's.
    pub fn knows(&self, pull: &PullId) -> bool {
        let (runs, holds) = (self.runs.values().map(Run::pull), self.holds.values().map(|hold| &hold.pull));
        runs.chain(holds).chain(self.pauses.values().map(|pause| &pause.pull)).any(|known| known == pull)
    }

    /// The pull request's runs that are still wanted.
    pub fn runs_of<'a>(&'a self, pull: &'a PullId) -> impl Iterator<Item = &'a Run> {
        self.runs.values().filter(move |run| run.pull() == pull && !matches!(run.phase, Phase::Stopping(_)))
    }
}
