//! The reasons for which the gate refuses a plan or an apply.

use serde::{Deserialize, Serialize};

use crate::domain::{
    base::{Approver, Branch, Login, SubjectRef},
    rules::{ApplyTrigger, CheckName, ClosedPeriod, GuardViolation, TriggeredGuard},
    terraform::{MergedChange, RootId},
};

/// One reason why the gate refuses. The variants' names are public, as the `reasons` of the audit trail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Obstacle {
    Closed,
    #[serde(rename = "moved")]
    #[strum(serialize = "moved")]
    PullChanged,
    WrongBase {
        base: Branch,
        default: Branch,
    },
    NotMerged(ApplyTrigger),
    NotPlanned,
    StillPlanning,
    PlanFailed,
    Deferred,
    PlanUsed,
    /// The plan was not on the pull request when the apply was asked for.
    NotShown,
    StateInCheckout,
    NoPlanFile,
    NotMergeable,
    /// The forge has not said in time whether the pull request can be merged.
    MergeabilityUnknown,
    /// The bot's token may not read the results of these required checks.
    ChecksHidden(Vec<String>),
    NotApprovedToPlan,
    ProtectedFromApi,
    /// An API request names a pull request, but its `Ref` is not that pull request's code.
    OtherCode,
    DestroyNotNamed,
    /// A deleted root's state may now belong to this other root, whose state is not known yet.
    MayHaveMoved(RootId),
    Cycle(Vec<RootId>),
    OthersFirst(Vec<RootId>),
    /// The plan carries merged changes that are still owed to an earlier environment.
    NotPromoted(Vec<StuckChange>),
    /// The inventory cannot follow the default branch, so nobody can tell what an earlier environment is owed.
    DebtsUnknown,
    /// The plan fills the empty state at `present`, and the root's resources are in the state at `former`.
    NewStateNotNamed {
        former: Option<String>,
        present: String,
    },
    /// The head alone is planned, and it affects this root only together with the base's changes.
    BehindBase,
    OutsideWindow(ClosedPeriod),
    /// A check that could stop the apply has no result for this plan.
    CheckUnfinished(CheckName),
    CheckBroken(CheckName),
    CheckFailed(CheckName),
    PolicyFailed {
        set: String,
        owners: Vec<Approver>,
        missing: usize,
    },
    Guard(GuardViolation),
    ChangesRequested(Vec<Login>),
    TooFewApprovals {
        needed: usize,
        from: Vec<Approver>,
        count: ApprovalCount,
        merged: bool,
        /// The guards that have raised `needed`.
        #[serde(rename = "alarms")]
        guards: Vec<TriggeredGuard>,
    },
    /// The root's environment has no `emergency` setting.
    NoEmergencies,
    /// Only these people may declare an emergency in the root's environment.
    NotForEmergencies(Vec<Approver>),
    EmergencyLapsed,
    /// Whoever has asked for the apply is no longer known to have write access.
    RequesterLacksAccess(Login),
    /// The merge has asked for the apply, and the rules no longer say `on_merge`.
    NoLongerOnMerge,
    RequestExpired,
    /// `holder` has the hold on `theirs`, and is itself waiting for our hold on `ours`.
    Deadlock {
        holder: SubjectRef,
        theirs: RootId,
        ours: RootId,
    },
}

impl Obstacle {
    /// Whether a standing request waits for this obstacle to go. The others go only with a push or a command that would
    /// end the request.
    pub fn is_worth_waiting_for(&self) -> bool {
        matches!(
            self,
            Self::NotMerged(_)
                | Self::StillPlanning
                | Self::Deferred
                | Self::NotShown
                | Self::NotMergeable
                | Self::MergeabilityUnknown
                | Self::OthersFirst(_)
                | Self::NotPromoted(_)
                | Self::DebtsUnknown
                | Self::OutsideWindow(_)
                | Self::CheckUnfinished(_)
                | Self::PolicyFailed { .. }
                | Self::ChangesRequested(_)
                | Self::TooFewApprovals { .. }
                | Self::RequesterLacksAccess(_)
        )
    }

    /// Whether no webhook tells when this obstacle is gone.
    pub fn ends_without_a_webhook(&self) -> bool {
        matches!(self, Self::NotMergeable | Self::MergeabilityUnknown | Self::DebtsUnknown)
    }

    /// Whether the apply lacks nothing but other applies that must come first.
    pub fn are_only_about_order(obstacles: &[Self]) -> bool {
        !obstacles.is_empty() && obstacles.iter().all(|one| matches!(one, Self::OthersFirst(_) | Self::NotPromoted(_)))
    }
}

/// A merged change, and a root of an earlier environment that it is still owed to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StuckChange {
    pub change: MergedChange,
    pub root: RootId,
    pub cause: StuckCause,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StuckCause {
    NotApplied,
    /// The root's last apply has failed.
    Failed,
    /// The root has the change only with unmerged changes to the same files, from the pull request with this number.
    UnmergedFix(Option<u64>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ApprovalCount {
    pub counted: Vec<Login>,
    #[serde(rename = "discounted")]
    pub not_counted: Vec<(Login, NotCounted)>,
    pub objectors: Vec<Login>,
}

/// Why someone's approval does not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NotCounted {
    NoWriteAccess,
    AccessUnknown,
    NotAnApprover,
    Author,
    Pusher,
    /// The reviewer asked for the plan on a drift issue, which counts like pushing to a pull request.
    #[serde(rename = "asked_to_mend")]
    RequestedDriftPlan,
    GaveArguments,
    OtherCommit,
    UnknownCommit,
    /// The plan stands for the reviewed commit too, but the apply runs a program in the files of another.
    OtherFiles,
    BeforeThePlan,
}
