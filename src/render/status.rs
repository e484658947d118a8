//! The names and descriptions of commit statuses.

use sha2::Digest as _;

use super::{Spelling, count, root_line::plain_counts, waits::wait_status};
use crate::domain::{
    base::{Repo, Sha},
    command::CommandName,
    decide::Status,
    pull::CommitStatus,
    rules::ServerConfig,
    terraform::RootId,
};

/// Forges refuse a longer status name.
const MAX_NAME_CHARS: usize = 255;

/// Returns the status of `root`, or the overall status if `root` is `None`.
pub fn commit_status(
    config: &ServerConfig,
    repo: &Repo,
    commit: &Sha,
    stage: impl std::fmt::Display,
    root: Option<&RootId>,
    status: &Status,
) -> CommitStatus {
    let root = root.map(|root| match &root.name {
        _ if root.former_state.is_some() => root.to_string(),
        Some(name) => name.clone(),
        None => format!("{}/{}", root.dir, root.workspace),
    });
    let mut context =
        format!("{}/{stage}{}", config.statuses.name, root.map(|root| format!(": {root}")).unwrap_or_default());
    if context.chars().count() > MAX_NAME_CHARS {
        let digest = hex::encode(&sha2::Sha256::digest(&context)[..6]);
        context = format!("{context:.kept$}-{digest}", kept = MAX_NAME_CHARS - digest.len() - 1);
    }
    status_named(context, commit, status, Spelling::new(config, repo))
}

pub fn status_named(context: String, commit: &Sha, status: &Status, spelling: Spelling<'_>) -> CommitStatus {
    CommitStatus { commit: commit.clone(), context, state: status.state(), description: describe(status, spelling) }
}

fn describe(status: &Status, spelling: Spelling<'_>) -> String {
    match status {
        Status::NoRoots => "No root is affected".into(),
        Status::Unplannable => "Nothing could be planned: see the comment".into(),
        Status::Planning => "Planning".into(),
        Status::Rechecking => "Looking for other affected roots".into(),
        Status::NotSearched => format!("Not planned yet: comment {}", spelling.plain(CommandName::Plan)),
        Status::OfSharedHead(pull, status) => format!("{}: {}", spelling.pull(*pull), describe(status, spelling)),
        Status::Waiting(wait) => wait_status(wait, spelling),
        Status::Unfinished => format!(
            "Not finished yet: see the comments, or comment {} if there are none",
            spelling.plain(CommandName::Plan)
        ),
        Status::Abandoned => "Nothing is under way: the latest plan comment says what is left".into(),
        Status::NotNeeded => "No longer needed".into(),
        Status::AfterMerge(roots) => format!("{} to apply after the merge", count(*roots, "root")),
        Status::PlansFailed(roots) => format!("{} failed to plan: see the comment", count(*roots, "root")),
        Status::Unplanned(roots) => {
            format!("{} without a plan: comment {}", count(*roots, "root"), spelling.plain(CommandName::Plan))
        }
        Status::Planned(roots) => format!("{} planned", count(*roots, "root")),
        Status::Changes(None) => "No changes".into(),
        Status::Changes(Some(counts)) => plain_counts(counts),
        Status::Unapplied => "Not applied yet".into(),
        Status::Unclaimed(files) => format!("{} in no plan: see the comment", count(*files, "file")),
        Status::Applying => "Applying".into(),
        Status::Unapproved => "A plan is still to be made or approved: see the comment".into(),
        Status::Approved => "No plan lacks an approval".into(),
        Status::Checking => "Not finished yet".into(),
        Status::ChecksPassed => "No check blocks the apply".into(),
        Status::ChecksFailed(roots) => format!("{} blocked: see the comment", count(*roots, "root")),
        Status::AppliesFailed(roots) => format!("{} failed to apply: see the comment", count(*roots, "root")),
        Status::Interrupted => "An apply was interrupted: see the comment".into(),
        Status::Applied { roots, skipped: skipped @ 1.. } => {
            format!("{skipped} of {} skipped and not applied", count(*roots, "root"))
        }
        Status::Applied { roots, .. } => format!("{} applied or without changes", count(*roots, "root")),
    }
}
