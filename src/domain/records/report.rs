//! Reports. A report is one comment of the bot as data, before `render/` words it: a heading, and a line for each root.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Obstacle, RequestEnd, Staleness, Wait, Witness};
use crate::domain::{
    base::{Approver, Branch, EnvName, Login, PlanId, RepoPath, RunId, Sha, SubjectRef},
    command::{ApplyMode, CancelScope, CommandError, CommandName, Permission},
    rules::{ApplyTrigger, CheckProgress, CheckResult, CheckTarget, Group, TriggeredGuard},
    terraform::{
        EngineVersion, Highlights, MergedChange, Outline, Plan, PlanDiff, ReportedState, RootChange, RootCondition,
        RootId, RulesRoot, Unclaimed,
    },
};

#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub heading: ReportHeading,
    /// True once a later round has replaced all the plans in this comment.
    pub is_outdated: bool,
    /// The Markdown that says where the subject stands, if this is its living comment.
    pub progress: Option<String>,
    /// The audit record of the last apply in this comment that has ended.
    pub witness: Option<Witness>,
    /// Each root's latest run that is not a check.
    pub runs: BTreeMap<RootId, RunId>,
    pub lines: BTreeMap<RootId, RootLine>,
    pub checks: BTreeMap<RootId, RootChecks>,
}

/// What one or more reports say about their roots.
#[derive(Default)]
pub struct RootFindings {
    pub lines: BTreeMap<RootId, RootLine>,
    pub checks: BTreeMap<RootId, RootChecks>,
}

pub type RootChecks = BTreeMap<CheckTarget, CheckProgress<CheckResult>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReportHeading {
    /// A round of plans. `dropped` are the roots that had plans before the last push and are no longer affected.
    Plans {
        head: Sha,
        dropped: Vec<RootId>,
        /// The comment's number and the total, if the round takes several comments.
        part: Option<(usize, usize)>,
        #[serde(default)]
        unclaimed: Box<Unclaimed>,
        /// True if the base branch or a state has changed, and nobody has asked for these plans.
        #[serde(default)]
        is_recheck: bool,
    },
    Applies {
        head: Sha,
        #[serde(default, skip_serializing_if = "ApplyMode::is_once")]
        mode: ApplyMode,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<Login>,
        /// The roots that only a command which names them applies, such as deleted ones.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        must_be_named: Vec<RootId>,
    },
    ForceUnlock,
    Reply(Reply),
    /// A scan's report is never posted, because the drift issue shows its result.
    Scan,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    Help(Vec<CommandName>),
    Versions(Vec<(RootId, EngineVersion)>),
    NotInATeam {
        by: Login,
        permission: Permission,
        roots: Vec<RootId>,
    },
    UnlockForbidden {
        label: String,
    },
    RegexTooWide(Vec<String>),
    BadCommand(CommandError),
    NotAWriter(Login),
    AccessUnknown(Login),
    Fork,
    Closed,
    Unplannable(Unplannable),
    HookFailed,
    NothingAffected,
    /// Lists the unclaimed files when there is no plan comment to list them in.
    Unclaimed(Box<Unclaimed>),
    NothingDrifted,
    NoSuchRoot {
        asked: String,
        known: Vec<RootId>,
    },
    NothingToApply,
    AlreadyAsked,
    NothingToApprove,
    /// It is not known whether an `/approve` was written before or after a push.
    ApprovedHeadUnknown,
    NothingToWaive,
    /// The policy sets that the commenter has waived, those that they may not waive, and what still blocks each root.
    Waived {
        by: Login,
        granted: Vec<String>,
        denied: Vec<String>,
        lacking: Vec<(RootId, Vec<Obstacle>)>,
    },
    WaiversCleared,
    /// The approvals that each root still lacks, now that `by` has approved.
    Approved {
        by: Login,
        lacking: Vec<(RootId, Vec<Obstacle>)>,
        /// True if a standing request waits for the approval.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        starts_by_itself: bool,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        awaits_the_merge: bool,
        /// The approved roots that only a command which names them applies.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        must_be_named: Vec<RootId>,
    },
    NotAnApprover {
        by: Login,
        approvers: Vec<Approver>,
    },
    /// The author has tried to skip a root that this environment waits for.
    AuthorMayNotSkip {
        later: Option<EnvName>,
        approvers: Vec<Approver>,
    },
    Queue {
        runs: Vec<RunActivity>,
        holds: Vec<RootId>,
        paused: Vec<Group>,
    },
    Cancelled {
        withdrawn: Vec<RootId>,
        applying: Vec<RootId>,
        reach: CancelScope,
    },
    Unlocked {
        discarded: Vec<RootId>,
        released: Vec<RootId>,
        kept: Vec<RootId>,
        /// The roots that had no plan to discard, but a waiting run or a standing request, which has ended.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        stopped: Vec<RootId>,
    },
    Skipped {
        roots: Vec<RootId>,
        #[serde(default)]
        files: Vec<RepoPath>,
        /// The unclaimed files that `apply` still waits for.
        #[serde(default)]
        awaited: Vec<RepoPath>,
        #[serde(default)]
        reach: SkipReach,
    },
    Resumed {
        groups: Vec<Group>,
        /// The subject's own roots that were paused.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        roots: Vec<RootId>,
    },
    SeveralRoots(Vec<RootId>),
    StateUnknown,
    Merged,
    NotMerged {
        cause: String,
    },
    StateInUse(SubjectRef),
    ClosedWithChanges {
        roots: Vec<RootId>,
    },
    GaveUp {
        cause: String,
    },
    /// A standing request has ended, and these roots are left unapplied.
    RequestEnded {
        why: RequestEnd,
        failed: Option<Box<RootId>>,
        roots: Vec<RootId>,
    },
    /// The answer to a button of the web pages.
    #[serde(rename = "to_a_press")]
    ToButton {
        by: Login,
        #[serde(rename = "verb")]
        command: CommandName,
        reply: Box<Reply>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunActivity {
    pub root: RootId,
    #[serde(rename = "verb")]
    pub command: CommandName,
    pub line: RootLine,
}

/// What a skip of roots lets pass, beyond the merge.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SkipReach {
    pub is_merged: bool,
    /// The environments that wait for the skipped roots.
    pub later: BTreeSet<EnvName>,
    /// True if the commits that were pushed without a pull request pass too.
    pub covers_pushes: bool,
}

/// Why a pull request has no tree to plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unplannable {
    Conflict {
        base: Branch,
        files: Vec<RepoPath>,
    },
    TooManyRoots {
        found: usize,
        limit: usize,
    },
    Config {
        cause: String,
    },
    HookFailed {
        text: String,
    },
    /// Git could not give the pull request's commits or its base.
    Unreadable {
        cause: String,
    },
    /// A protected root names a workflow that only the pull request defines.
    UnreviewedWorkflow {
        root: RootId,
        workflow: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RootLine {
    Queued(Option<Wait>),
    Postponed {
        cause: String,
    },
    Running,
    Withdrawn(Withdrawal),
    Planned(Box<ShownPlan>),
    /// The plan was shown and can no longer be applied. It stays in the comment, because people have reviewed it.
    WithdrawnPlan {
        why: Withdrawal,
        shown: Box<ShownPlan>,
    },
    PlanFailed {
        text: String,
    },
    Deferred {
        below: Vec<RootId>,
    },
    /// The root's files are unchanged, and it is planned once the changed outputs of these roots are applied.
    ReadsChangedOutput {
        below: Vec<RootId>,
    },
    Unplannable(Obstacle),
    Moved,
    /// The backend has shown that the workspace is not in use.
    Unused(RootCondition),
    Refused(Vec<Obstacle>),
    /// A standing request waits until these obstacles are gone.
    NotYet(Vec<Obstacle>),
    NotStarted(NotStarted),
    /// The reviewed plan was stale, and the new plan must be reviewed.
    Replanned {
        stale: Staleness,
        difference: PlanDiff,
        shown: Box<ShownPlan>,
    },
    Applied {
        plan: Box<Plan>,
        replanned: bool,
        text: String,
    },
    /// If the backend refused the new state, `rescued` is the plan under whose id plangate has stored it.
    ApplyFailed {
        text: String,
        rescued: Option<PlanId>,
    },
    Interrupted {
        text: String,
        rescued: Option<PlanId>,
    },
    Scanned,
    LockRemoved,
    LockKept {
        text: String,
    },
}

/// What is known of a run's result.
pub enum RunResult {
    Line(RootLine),
    Checks(CheckTarget, CheckProgress<CheckResult>),
    /// A later run of the same root has taken this run's place in their comment.
    Overwritten,
}

/// A plan as a comment shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShownPlan {
    pub plan: Box<Plan>,
    /// As much of the plan's text as a comment could hold.
    pub outline: Outline,
    pub highlights: Highlights,
    /// How the plan compares with the root's plan before the last push, if the pull request had plans then.
    #[serde(rename = "novelty")]
    pub comparison: Option<PlanComparison>,
    /// The earlier head commit that the plan was made for, if the plan stands after a push.
    pub made_for: Option<Sha>,
    pub next: NextStep,
    #[serde(rename = "fate")]
    pub change: RootChange,
    /// The protected root that has the same state, and whose rules therefore apply to this root.
    #[serde(rename = "twin")]
    pub protected_alias: Option<RootId>,
    /// The names that decided the root's environment. `None` in a record of format 1.
    #[serde(rename = "governor")]
    pub rules_root: Option<RulesRoot>,
    pub held_by: Option<SubjectRef>,
    #[serde(default)]
    pub reported: Option<ReportedState>,
    /// The merged changes of others that this plan would apply too.
    #[serde(default)]
    pub carries: Vec<MergedChange>,
    #[serde(rename = "alarms")]
    pub guards: Vec<TriggeredGuard>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PlanComparison {
    Same,
    Different,
    New,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NextStep {
    Nothing,
    Apply {
        approvals: usize,
        from: Vec<Approver>,
        trigger: ApplyTrigger,
    },
    Blocked(Obstacle),
    /// A standing request applies the plan once the gate lets it.
    WhenReady,
}

/// Why a run was taken out of the queue. The variants' names are public, as a `reason` in the audit trail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Withdrawal {
    #[serde(rename = "moved")]
    PullChanged,
    Closed,
    Replaced,
    Unlocked,
    Skipped,
    Cancelled(Login),
    /// The standing request that queued the run has ended.
    RequestEnded,
    /// An emergency apply of the root takes its place.
    Emergency,
    /// The deadline of the API request has passed.
    Overdue,
    /// An apply that had to come first did not succeed.
    After(RootId),
}

/// Why an apply that reached the front of its queue did not begin. The variants' names are public too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum NotStarted {
    Unplannable(Unplannable),
    /// The head alone is planned, and the base has changed what the root reads.
    BehindBase,
    RootGone,
    /// A root that was to be destroyed, or its state, is in the code again.
    RootIsBack,
    /// The artifact is missing or is not what was stored.
    Artifact {
        cause: String,
    },
    /// The engine could not take the state's lock.
    Locked {
        text: String,
    },
    /// The engine found the plan stale, and no replan could replace it within this request.
    Stale,
    Failed {
        text: String,
    },
}

impl Report {
    /// The plans that the comment shows. An outdated comment shows none.
    pub fn plans(&self) -> impl Iterator<Item = (&RootId, &Plan)> {
        let current =
            self.lines.iter().filter(|(_, line)| !self.is_outdated && !matches!(line, RootLine::WithdrawnPlan { .. }));
        current.filter_map(|(root, line)| Some((root, &*line.shown()?.plan)))
    }

    /// The roots that the comment lists as deferred, if it is about `head`.
    pub fn deferred_roots(&self, head: Option<&Sha>) -> impl Iterator<Item = &RootId> {
        let is_current =
            !self.is_outdated && matches!(&self.heading, ReportHeading::Plans { head: own, .. } if Some(own) == head);
        let is_deferred =
            |line: &RootLine| matches!(line, RootLine::Deferred { .. } | RootLine::ReadsChangedOutput { .. });
        self.lines.iter().filter(move |(_, line)| is_current && is_deferred(line)).map(|(root, _)| root)
    }
}

impl ReportHeading {
    pub fn numbered(&self, number: usize, of: usize) -> Self {
        let mut heading = self.clone();
        if let Self::Plans { part, .. } = &mut heading
            && of > 1
        {
            *part = Some((number, of));
        }
        heading
    }
}

impl RootLine {
    pub fn shown(&self) -> Option<&ShownPlan> {
        match self {
            Self::Planned(shown) | Self::Replanned { shown, .. } | Self::WithdrawnPlan { shown, .. } => Some(shown),
            _ => None,
        }
    }

    /// The line once the pause that it tells of has ended. What is left to do is then the same as after a failure.
    pub fn resumed(self) -> Self {
        match self {
            Self::Interrupted { text, .. } | Self::ApplyFailed { text, .. } => {
                Self::ApplyFailed { text, rescued: None }
            }
            other => other,
        }
    }

    /// The line once its plan has been withdrawn.
    pub fn withdrawn(self, why: Withdrawal) -> Self {
        match self {
            Self::Planned(shown) | Self::WithdrawnPlan { shown, .. } => Self::WithdrawnPlan { why, shown },
            _ => Self::Withdrawn(why),
        }
    }
}
