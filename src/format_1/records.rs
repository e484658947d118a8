//! Every stored type, and every variant of every stored enum.

use serde_json::{Value, value::RawValue};

use super::{parse_without_loss, read};
use crate::domain::{
    base::{Approver, Stage, SubjectId, SubjectNumber, SubjectRef, VersionConstraint},
    command::{CancelScope, CommandError, CommandName, Invocation, Permission},
    pull::{
        AutomergeChoice, BranchAfterMerge, CommitStatus, MergeMethod, PullDetails, PullOrigin, PullRequest, PullState,
        Review, StatusState, Verdict, Viewer, Visibility,
    },
    records::{
        ApiAction, ApiRequest, ApplyNotice, ApplyStop, ApprovalCount, AutoApply, BackgroundJob, Claim, Comment,
        CommentApproval, Drift, DriftIssue, DriftMonitor, Event, FirstShown, Header, Hold, HoldState, Job, Lease,
        NextStep, NotCounted, NotStarted, Obstacle, Pause, PlanComparison, PostHookInput, Push, Reply, ReportHeading,
        RootEntry, RootLine, RootSearch, RootStatus, Run, RunActivity, RunKind, RunRecord, RunRequest, RunState,
        ScanRequest, ShownPlan, Staleness, Unplannable, Wait, Withdrawal,
    },
    rules::{
        ApplyTrigger, ApprovalCovers, CheckMode, CheckName, CheckProgress, CheckResult, CheckSummary, CheckTarget,
        CheckVerdict, ClosedBy, ClosedPeriod, Cost, Finding, Group, GuardAction, GuardViolation, ServerProfile,
        Severity, TriggeredGuard, Waiver, WorkerRole, WorkerTask,
    },
    terraform::{
        Action, ArgError, BlockKind, Change, ChangeCounts, Concurrency, CustomStep, DestructiveChange, Distribution,
        Driver, EngineRequirement, EngineStep, EngineVersion, Highlights, Outline, OutputFilter, Plan, PlanArgs,
        PlanBlock, PlanDiff, PolicyCheckSettings, Preferences, ReplaceReason, Requirement, Requirements, Root,
        RootChange, RootId, RootSetup, Script, Source, StateEdit, StateLocation, Step, Workflow,
    },
};

/// Each record as a pair: the name that its type had in format 1, and its JSON.
pub fn records() -> Vec<(String, String)> {
    let parse = |line| serde_json::from_str::<(String, Box<RawValue>)>(line).unwrap();
    read("records.jsonl").lines().map(parse).map(|(kind, json)| (kind, json.get().to_owned())).collect()
}

/// Parses `json` as today's type for `kind`. When a type is renamed, only the right side of its arm changes.
fn check(kind: &str, json: &str) {
    match kind {
        "Action" => _ = parse_without_loss::<Action>(json),
        "Activity" => _ = parse_without_loss::<RunActivity>(json),
        "Aftermath" => _ = parse_without_loss::<PostHookInput>(json),
        "Alarm" => _ = parse_without_loss::<TriggeredGuard>(json),
        "Approver" => _ = parse_without_loss::<Approver>(json),
        "ArgError" => _ = parse_without_loss::<ArgError>(json),
        "Block" => _ = parse_without_loss::<PlanBlock>(json),
        "BranchFate" => _ = parse_without_loss::<BranchAfterMerge>(json),
        "Breach" => _ = parse_without_loss::<GuardViolation>(json),
        "Call" => _ = parse_without_loss::<ApiRequest>(json),
        "Cancel" => _ = parse_without_loss::<CancelScope>(json),
        "Cause" => _ = parse_without_loss::<ReplaceReason>(json),
        "Change" => _ = parse_without_loss::<Change>(json),
        "CheckName" => _ = parse_without_loss::<CheckName>(json),
        "CheckResult" => _ = parse_without_loss::<CheckResult>(json),
        "Claim" => _ = parse_without_loss::<Claim>(json),
        "ClosedBy" => _ = parse_without_loss::<ClosedBy>(json),
        "Closure" => _ = parse_without_loss::<ClosedPeriod>(json),
        "CommandError" => _ = parse_without_loss::<CommandError>(json),
        "Comment" => _ = parse_without_loss::<Comment>(json),
        "CommentApproval" => _ = parse_without_loss::<CommentApproval>(json),
        "CommitStatus" => _ = parse_without_loss::<CommitStatus>(json),
        "Constraint" => _ = parse_without_loss::<VersionConstraint>(json),
        "Cost" => _ = parse_without_loss::<Cost>(json),
        "Count" => _ = parse_without_loss::<ApprovalCount>(json),
        "Cover" => check_header(json),
        "Covers" => _ = parse_without_loss::<ApprovalCovers>(json),
        "CustomStep" => _ = parse_without_loss::<CustomStep>(json),
        "Danger" => _ = parse_without_loss::<DestructiveChange>(json),
        "Details" => _ = parse_without_loss::<PullDetails>(json),
        "Difference" => _ = parse_without_loss::<PlanDiff>(json),
        "Discount" => _ = parse_without_loss::<NotCounted>(json),
        "Distribution" => _ = parse_without_loss::<Distribution>(json),
        "Drift" => _ = parse_without_loss::<Drift>(json),
        "Driver" => _ = parse_without_loss::<Driver>(json),
        "Duty" => _ = parse_without_loss::<WorkerRole>(json),
        "EngineStep" => _ = parse_without_loss::<EngineStep>(json),
        "EngineVersion" => _ = parse_without_loss::<EngineVersion>(json),
        "EngineWish" => _ = parse_without_loss::<EngineRequirement>(json),
        "Entry" => _ = parse_without_loss::<RootEntry>(json),
        "Errand" => _ = parse_without_loss::<BackgroundJob>(json),
        "Event" => _ = parse_without_loss::<Event>(json),
        "Fate" => _ = parse_without_loss::<RootChange>(json),
        "Filter" => _ = parse_without_loss::<OutputFilter>(json),
        "Finding" => _ = parse_without_loss::<Finding>(json),
        "Grade" => _ = parse_without_loss::<CheckSummary>(json),
        "Grip" => _ = parse_without_loss::<HoldState>(json),
        "Group" => _ = parse_without_loss::<Group>(json),
        "Heading" => _ = parse_without_loss::<ReportHeading>(json),
        "Highlights" => _ = parse_without_loss::<Highlights>(json),
        "Hold" => _ = parse_without_loss::<Hold>(json),
        "Inspection<(CheckName, Grade)>" => _ = parse_without_loss::<CheckProgress<(CheckName, CheckSummary)>>(json),
        "Inspection<CheckResult>" => _ = parse_without_loss::<CheckProgress<CheckResult>>(json),
        "Invocation" => _ = parse_without_loss::<Invocation>(json),
        "Issue" => _ = parse_without_loss::<DriftIssue>(json),
        "Job" => _ = parse_without_loss::<Job>(json),
        "Kind" => _ = parse_without_loss::<BlockKind>(json),
        "Lease" => _ = parse_without_loss::<Lease>(json),
        "Line" => _ = parse_without_loss::<RootLine>(json),
        "Mark" => _ = parse_without_loss::<CheckVerdict>(json),
        "MergeMethod" => _ = parse_without_loss::<MergeMethod>(json),
        "MergeWish" => _ = parse_without_loss::<AutomergeChoice>(json),
        "Mode" => _ = parse_without_loss::<CheckMode>(json),
        "Neighbour" => _ = parse_without_loss::<SubjectRef>(json),
        "NextStep" => _ = parse_without_loss::<NextStep>(json),
        "Notice" => _ = parse_without_loss::<ApplyNotice>(json),
        "Novelty" => _ = parse_without_loss::<PlanComparison>(json),
        "Number" => _ = parse_without_loss::<SubjectNumber>(json),
        "Obstacle" => _ = parse_without_loss::<Obstacle>(json),
        // A root that waited for other roots is now requested like any other, and the gate makes it wait.
        "OnMerge" if json == r#""after_others""# => {
            assert_eq!(serde_json::from_str::<AutoApply>(json).unwrap(), AutoApply::Due)
        }
        "OnMerge" => _ = parse_without_loss::<AutoApply>(json),
        "Origin" => _ = parse_without_loss::<PullOrigin>(json),
        "Outline" => _ = parse_without_loss::<Outline>(json),
        "Pace" => _ = parse_without_loss::<Concurrency>(json),
        "Pause" => _ = parse_without_loss::<Pause>(json),
        "Permission" => _ = parse_without_loss::<Permission>(json),
        "Person" => _ = parse_without_loss::<Viewer>(json),
        "Phase" => _ = parse_without_loss::<RunState>(json),
        "Plan" => _ = parse_without_loss::<Plan>(json),
        "PlanArgs" => _ = parse_without_loss::<PlanArgs>(json),
        "Policing" => _ = parse_without_loss::<PolicyCheckSettings>(json),
        "Preferences" => _ = parse_without_loss::<Preferences>(json),
        "Profile" => _ = parse_without_loss::<ServerProfile>(json),
        "PullId" => _ = parse_without_loss::<SubjectId>(json),
        "PullRequest" => _ = parse_without_loss::<PullRequest>(json),
        "PullState" => _ = parse_without_loss::<PullState>(json),
        "Purpose" => _ = parse_without_loss::<ApiAction>(json),
        "Push" => _ = parse_without_loss::<Push>(json),
        "Recipe" => _ = parse_without_loss::<RootSetup>(json),
        "Reply" => _ = parse_without_loss::<Reply>(json),
        "Request" => _ = parse_without_loss::<RunRequest>(json),
        "Requirement" => _ = parse_without_loss::<Requirement>(json),
        "Requirements" => _ = parse_without_loss::<Requirements>(json),
        "Review" => _ = parse_without_loss::<Review>(json),
        "Root" => _ = parse_without_loss::<Root>(json),
        "RootId" => _ = parse_without_loss::<RootId>(json),
        "Run" => _ = parse_without_loss::<Run>(json),
        "RunKind" => _ = parse_without_loss::<RunKind>(json),
        "RunRecord" => _ = parse_without_loss::<RunRecord>(json),
        "Sanction" => _ = parse_without_loss::<GuardAction>(json),
        "Scan" => _ = parse_without_loss::<ScanRequest>(json),
        "Script" => _ = parse_without_loss::<Script>(json),
        "Search" => _ = parse_without_loss::<RootSearch>(json),
        "Setback" => _ = parse_without_loss::<NotStarted>(json),
        "Severity" => _ = parse_without_loss::<Severity>(json),
        "Showing" => _ = parse_without_loss::<FirstShown>(json),
        "Shown" => _ = parse_without_loss::<ShownPlan>(json),
        "Sight" => _ = parse_without_loss::<Visibility>(json),
        "Signal" => _ = parse_without_loss::<StatusState>(json),
        "Source" => _ = parse_without_loss::<Source>(json),
        "Stage" => _ = parse_without_loss::<Stage>(json),
        "Staleness" => _ = parse_without_loss::<Staleness>(json),
        "Standing" => _ = parse_without_loss::<RootStatus>(json),
        "StateEdit" => _ = parse_without_loss::<StateEdit>(json),
        "StateHome" => _ = parse_without_loss::<StateLocation>(json),
        "Step" => _ = parse_without_loss::<Step>(json),
        "Stop" => _ = parse_without_loss::<ApplyStop>(json),
        "Subject" => _ = parse_without_loss::<CheckTarget>(json),
        "Tally" => _ = parse_without_loss::<ChangeCounts>(json),
        "Task" => _ = parse_without_loss::<WorkerTask>(json),
        "Trigger" => _ = parse_without_loss::<ApplyTrigger>(json),
        "Unplannable" => _ = parse_without_loss::<Unplannable>(json),
        "Verb" => _ = parse_without_loss::<CommandName>(json),
        "Verdict" => _ = parse_without_loss::<Verdict>(json),
        "Wait" => _ = parse_without_loss::<Wait>(json),
        "Waiver" => _ = parse_without_loss::<Waiver>(json),
        "Watch" => _ = parse_without_loss::<DriftMonitor>(json),
        "Withdrawal" => _ = parse_without_loss::<Withdrawal>(json),
        "Workflow" => _ = parse_without_loss::<Workflow>(json),
        _ => panic!("no type is named here for the records of {kind}"),
    }
}

/// The fixture fills every field of a header, both `call` and `watch`. A server sets at most one of them, by the kind of
/// the subject's id, so the record is checked once as each kind.
fn check_header(json: &str) {
    for absent in ["call", "watch"] {
        let mut record: Value = serde_json::from_str(json).unwrap();
        record[absent] = Value::Null;
        parse_without_loss::<Header>(&record.to_string());
    }
}

#[test]
fn every_record_is_parsed_and_nothing_of_it_is_lost() {
    let records = records();
    assert_eq!(records.len(), 478);
    for (kind, json) in records {
        check(&kind, &json);
    }
}
