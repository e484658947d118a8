//! Whether GitLab would merge a merge request, and merging it.

use http::{Method, StatusCode};
use serde_json::json;

use super::{
    api::{Api, merge_request_route},
    merge_requests, projects, statuses,
};
use crate::{
    domain::pull::{BranchAfterMerge, MergeMethod, MergeRefusal, Mergeability, PullRequest, UnmetCheck},
    fault::Fault,
};

/// GitLab names one reason against a merge. It looks at the pipeline last, so that hides no other reason.
pub async fn mergeability(api: &Api, pull: &PullRequest) -> Result<Mergeability, Fault> {
    let found = merge_requests::read(api, &pull.id).await?;
    let is_running = match found.detailed_merge_status.as_str() {
        "mergeable" => return Ok(Mergeability::Mergeable),
        "unchecked" | "checking" | "preparing" | "approvals_syncing" => return Ok(Mergeability::Unknown),
        "ci_still_running" => true,
        "ci_must_pass" => false,
        _ => return Ok(Mergeability::Blocked),
    };
    // Without a pipeline for the head, the bot's own statuses are about to make one.
    let Some(pipeline) = statuses::if_for_head(api, pull, found.head_pipeline.as_ref()).await? else {
        return Ok(Mergeability::AwaitsChecks(Vec::new()));
    };
    // A fork's pipeline has none of the bot's statuses, so whatever it lacks counts.
    if pipeline.project_id != found.target_project_id {
        return Ok(Mergeability::Blocked);
    }
    let jobs = statuses::jobs(api, &pull.id.repo, pipeline).await?;
    let unmet = jobs.into_iter().filter(statuses::Job::blocks_its_pipeline);
    let unmet: Vec<_> = unmet.map(|job| UnmetCheck { name: job.name, is_hidden: false }).collect();
    Ok(match (unmet.is_empty(), is_running) {
        (false, _) => Mergeability::AwaitsChecks(unmet),
        // GitLab works out a pipeline's state a moment after that of its jobs.
        (true, true) => Mergeability::Unknown,
        (true, false) => Mergeability::Blocked,
    })
}

/// The project's settings choose between a merge commit and a fast-forward, so `method` can only add a squash.
pub async fn merge(
    api: &Api,
    pull: &PullRequest,
    method: MergeMethod,
    branch: BranchAfterMerge,
) -> Result<Result<(), MergeRefusal>, Fault> {
    // Without the other two fields, the merge request's own settings decide.
    let mut body = json!({ "sha": pull.head });
    if method == MergeMethod::Squash {
        body["squash"] = true.into();
    }
    if branch == BranchAfterMerge::Delete {
        body["should_remove_source_branch"] = true.into();
    }
    let response =
        api.send_allowing_401(Method::PUT, &format!("{}/merge", merge_request_route(&pull.id)), &body).await?;
    let Err(error) = response.success() else { return Ok(Ok(())) };
    Ok(Err(match error.status {
        StatusCode::UNAUTHORIZED => {
            MergeRefusal::Final(format!("the bot may not merge into {}: give it the role Maintainer", pull.base))
        }
        // These answers name no reason.
        StatusCode::METHOD_NOT_ALLOWED | StatusCode::UNPROCESSABLE_ENTITY => {
            let reason = merge_requests::read(api, &pull.id).await?.detailed_merge_status;
            match reason.as_str() {
                // A project that always squashes refuses a merge request that is not set to.
                "mergeable"
                    if method != MergeMethod::Squash && projects::get(api, &pull.id.repo).await?.always_squashes() =>
                {
                    MergeRefusal::Method(format!("the project always squashes: {error}"))
                }
                "ci_still_running" => MergeRefusal::PipelineRuns,
                "need_rebase" => {
                    MergeRefusal::Final(format!("the project needs the branch rebased on {} first", pull.base))
                }
                _ => MergeRefusal::NotNow(format!("{error} (the merge status is {reason})")),
            }
        }
        _ => MergeRefusal::Final(error.to_string()),
    }))
}
