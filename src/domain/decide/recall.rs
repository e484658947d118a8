//! What an apply from before the inventory tells about its root today.

use jiff::Timestamp;
use serde::Deserialize;

use crate::domain::{
    base::{Login, RunId, Sha},
    pull::PullRequest,
    records::{AppliedCode, ApplyResult, InventoryChange, LastApply},
    terraform::RootId,
};

/// The part of the audit trail's `apply_finished` that the inventory needs.
#[derive(Deserialize)]
pub struct FinishedApply {
    pub root: RootId,
    pub pull: Option<u64>,
    pub plan: FinishedPlan,
    run: RunId,
    by: Option<Login>,
    at: Timestamp,
    result: ApplyResult,
}

#[derive(Deserialize)]
pub struct FinishedPlan {
    pub commit: Sha,
    args: Vec<String>,
}

/// How the root's inputs on the default branch compare with those in the apply's commit.
#[derive(Clone, Copy, PartialEq)]
pub enum InputsSince {
    Unchanged,
    MayHaveChanged,
    /// The default branch does not have the root.
    RootIsGone,
}

/// `pull` is the apply's pull request, if the server still has it. Returns `None` for a root that has been deleted.
pub fn recall(finished: FinishedApply, pull: Option<&PullRequest>, inputs: InputsSince) -> Option<InventoryChange> {
    let FinishedApply { pull: number, plan, run, by, at, result, .. } = finished;
    let is_unmerged = pull.is_some_and(|pull| !pull.is_merged());
    let code = match inputs {
        InputsSince::RootIsGone if !is_unmerged => return None,
        _ if result != ApplyResult::Succeeded => AppliedCode::Failed,
        _ if is_unmerged => AppliedCode::Unmerged(number),
        InputsSince::Unchanged if plan.args.is_empty() => AppliedCode::DefaultBranch,
        _ => AppliedCode::Unknown,
    };
    Some(InventoryChange::Recalled(LastApply { run, commit: plan.commit, pull: number, by, at, result }, code))
}
