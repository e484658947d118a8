//! Commit statuses in words.

use super::{count, waits::wait_in_short};
use crate::domain::{
    names::Sha,
    status::{CommitStatus, Stage, Status},
};

/// `name` is the bot's, as in `plangate/plan`.
pub fn commit_status(name: &str, commit: &Sha, stage: Stage, status: &Status) -> CommitStatus {
    let context = match stage {
        Stage::Plan => format!("{name}/plan"),
        Stage::Apply => format!("{name}/apply"),
    };
    CommitStatus { commit: commit.clone(), context, signal: status.signal(), description: describe(status) }
}

fn describe(status: &Status) -> String {
    match status {
        Status::NoRoots => "No root is affected".into(),
        Status::Unplannable => "Nothing could be planned: see the comment".into(),
        Status::Planning => "Planning".into(),
        Status::Waiting(wait) => wait_in_short(wait),
        Status::AfterMerge(roots) => format!("{} to apply after the merge", count(*roots, "root")),
        Status::PlansFailed(roots) => format!("{} failed to plan: see the comment", count(*roots, "root")),
        Status::Unplanned(roots) => format!("{} without a plan: comment /plan", count(*roots, "root")),
        Status::Planned(roots) => format!("{} planned", count(*roots, "root")),
        Status::Unapplied => "Not applied yet".into(),
        Status::Applying => "Applying".into(),
        Status::AppliesFailed(roots) => format!("{} failed to apply: see the comment", count(*roots, "root")),
        Status::Interrupted => "An apply was interrupted: see the comment".into(),
        Status::Applied { roots, skipped: skipped @ 1.. } => {
            format!("{skipped} of {} skipped and not applied", count(*roots, "root"))
        }
        Status::Applied { roots, .. } => format!("{} applied or without changes", count(*roots, "root")),
    }
}
