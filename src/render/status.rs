//! Commit statuses in words.

use sha2::Digest as _;

use super::{addressed, count, root_line::planned, waits::wait_in_short};
use crate::domain::{base::Sha, decide::Status, pull::CommitStatus, rules::ServerConfig, terraform::RootId};

/// The forges take no longer name.
const LONGEST_CONTEXT: usize = 255;

/// Of one root, or of them all.
pub fn commit_status(
    config: &ServerConfig,
    commit: &Sha,
    stage: impl std::fmt::Display,
    root: Option<&RootId>,
    status: &Status,
) -> CommitStatus {
    let root = root.map(|root| root.name.clone().unwrap_or_else(|| format!("{}/{}", root.dir, root.workspace)));
    let mut context =
        format!("{}/{stage}{}", config.statuses.name, root.map(|root| format!(": {root}")).unwrap_or_default());
    if context.chars().count() > LONGEST_CONTEXT {
        let digest = hex::encode(&sha2::Sha256::digest(&context)[..6]);
        context = format!("{context:.kept$}-{digest}", kept = LONGEST_CONTEXT - digest.len() - 1);
    }
    let description = addressed(&describe(status), &config.commands.bot_name);
    CommitStatus { commit: commit.clone(), context, state: status.state(), description }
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
        Status::Changes(None) => "No changes".into(),
        Status::Changes(Some(counts)) => planned(counts).replace("**", ""),
        Status::Unapplied => "Not applied yet".into(),
        Status::Unclaimed(files) => format!("{} in no plan: see the comment", count(*files, "file")),
        Status::Applying => "Applying".into(),
        Status::Checking => "Not finished yet".into(),
        Status::ChecksPassed => "Nothing blocks".into(),
        Status::ChecksFailed(roots) => format!("{} blocked: see the comment", count(*roots, "root")),
        Status::AppliesFailed(roots) => format!("{} failed to apply: see the comment", count(*roots, "root")),
        Status::Interrupted => "An apply was interrupted: see the comment".into(),
        Status::Applied { roots, skipped: skipped @ 1.. } => {
            format!("{skipped} of {} skipped and not applied", count(*roots, "root"))
        }
        Status::Applied { roots, .. } => format!("{} applied or without changes", count(*roots, "root")),
    }
}
