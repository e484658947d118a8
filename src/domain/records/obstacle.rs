//! The reasons for which the gate refuses a plan or an apply.

use serde::{Deserialize, Serialize};

use crate::domain::{
    base::{Approver, Branch, Login, SubjectRef},
    rules::{ApplyTrigger, CheckName, ClosedPeriod, GuardViolation, TriggeredGuard},
    terraform::RootId,
};

/// The variants' names are the `reasons` of the audit trail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Obstacle {
    Closed,
    Moved,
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
    /// A call of the API names a pull request, and other code than that one's.
    OtherCode,
    DestroyNotNamed,
    /// A deleted root's state may be that of this other root, whose own is not known yet.
    MayHaveMoved(RootId),
    Cycle(Vec<RootId>),
    OthersFirst(Vec<RootId>),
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
    /// `holder` holds `theirs`, and waits in turn for `ours`.
    Deadlock {
        holder: SubjectRef,
        theirs: RootId,
        ours: RootId,
    },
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
    /// On a drift issue, whoever asks for the plan stands where a pusher would.
    #[serde(rename = "asked_to_mend")]
    RequestedDriftPlan,
    GaveArguments,
    OtherCommit,
    BeforeThePlan,
}
