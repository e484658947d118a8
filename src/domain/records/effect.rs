//! What a decision asks the store to write, in the same transaction as the decision itself.

use jiff::Timestamp;

use super::{AuditRecord, BackgroundJob, ReportHeading, RootLine, RunRecord, ScanRequest};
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
        outputs_too: bool,
    },
    Audit(Box<AuditRecord>),
    BackgroundJob(Box<BackgroundJob>),
}
