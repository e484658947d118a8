//! What a decision asks the store to write, in the same transaction as the decision itself.

use jiff::Timestamp;

use super::{
    AuditRecord, BackgroundJob, Interest, InventoryChange, InventoryKey, ReportHeading, RootLine, RunRecord,
    ScanRequest, Withdrawal,
};
use crate::domain::{
    base::{PlanId, Repo, ReportId, RunId, Serial, SubjectId},
    rules::{CheckProgress, CheckResult, CheckTarget},
    terraform::{Change, Outline, Plan, RootId, StateKey},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    OpenReport {
        report: ReportId,
        subject: SubjectId,
        heading: ReportHeading,
    },
    WriteLine {
        report: ReportId,
        root: RootId,
        line: Box<RootLine>,
    },
    SetHeading {
        report: ReportId,
        heading: ReportHeading,
    },
    /// The root's line becomes [`RootLine::withdrawn`].
    WithdrawPlan {
        report: ReportId,
        root: RootId,
        why: Withdrawal,
    },
    WriteChecks {
        report: ReportId,
        root: RootId,
        target: CheckTarget,
        progress: CheckProgress<CheckResult>,
    },
    /// The comment has changed, and is due to be sent to the forge at this time.
    SendReport {
        report: ReportId,
        at: Timestamp,
    },
    /// The subject must be read from the forge again.
    Resync(SubjectId),
    /// Every other subject with this interest must be read from the forge again.
    Announce {
        interest: Interest,
        by: SubjectId,
    },
    ChangeInventory {
        repo: Repo,
        entries: InventoryTarget,
        change: Box<InventoryChange>,
    },
    MarkOutdated(ReportId),
    RecordRun(Box<RunRecord>),
    RequestScan(Repo, ScanRequest),
    RecordPlan {
        subject: SubjectId,
        plan: Box<Plan>,
        changes: Vec<Change>,
        outline: Outline,
    },
    UsePlan {
        plan: PlanId,
        run: RunId,
    },
    /// The engine never began the plan, so another run may use it.
    ReturnPlan {
        plan: PlanId,
        run: RunId,
    },
    StateWritten {
        state: StateKey,
        at: Serial,
        by: SubjectId,
        outputs_too: bool,
    },
    Audit(Box<AuditRecord>),
    BackgroundJob(Box<BackgroundJob>),
}

/// The entries of the inventory that a change is for.
#[derive(Clone, Debug, PartialEq)]
pub enum InventoryTarget {
    /// The root's entry, which is made if there is none.
    Root(RootId),
    WithKey(InventoryKey),
}

/// The last apply that has ended on a state.
#[derive(Clone, Debug, PartialEq)]
pub struct StateWrite {
    pub at: Serial,
    /// When an apply last changed the outputs, or 0.
    pub outputs_changed: Serial,
    /// `None` if that was not recorded.
    pub by: Option<SubjectId>,
}
