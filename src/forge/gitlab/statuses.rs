//! Commit statuses, which on GitLab are jobs of a pipeline.

use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    api::{Api, User, merge_request_route, project_route},
    merge_requests,
};
use crate::{
    domain::{
        base::{Repo, Sha},
        pull::{CommitStatus, Pipeline, PullOrigin, PullRequest, StatusState},
    },
    fault::{Fault, ShortRetries},
    forge::StatusTarget,
};

/// GitLab refuses a longer description or link.
const MAX_CHARS: usize = 255;
const ENDED: [&str; 4] = ["success", "failed", "canceled", "skipped"];

#[derive(Deserialize)]
pub struct HeadPipeline {
    pub id: u64,
    pub project_id: u64,
    sha: Sha,
    #[serde(rename = "ref")]
    reference: String,
    source: String,
    status: String,
    yaml_errors: Option<String>,
}

/// A job of the project's CI, or a status.
#[derive(Deserialize)]
pub struct Job {
    pub name: String,
    status: String,
    #[serde(default)]
    allow_failure: bool,
    pipeline_id: Option<u64>,
    author: Option<User>,
}

#[derive(Deserialize)]
struct Commit {
    parent_ids: Vec<Sha>,
}

impl HeadPipeline {
    /// Statuses make an `external` pipeline where there is no other, and find it again without its id.
    pub fn takes_statuses_in(&self, project_id: u64) -> bool {
        self.project_id == project_id && self.source != "external" && self.yaml_errors.is_none()
    }
}

impl Job {
    pub fn blocks_its_pipeline(&self) -> bool {
        let may_be_ignored = self.allow_failure && matches!(self.status.as_str(), "failed" | "canceled" | "manual");
        !may_be_ignored && !matches!(self.status.as_str(), "success" | "skipped")
    }
}

pub async fn pipeline(api: &Api, pull: &PullRequest) -> Result<Option<Pipeline>, Fault> {
    let merge_request = merge_requests::read(api, &pull.id).await?;
    let own = if_for_head(api, pull, merge_request.own_pipeline()).await?;
    Ok(own.map(|own| Pipeline { id: own.id, commit: own.sha.clone() }))
}

/// GitLab goes on naming the pipeline of an earlier head until the new head has one. A merged results pipeline runs on
/// a merge of the head into the base.
pub async fn if_for_head<'a>(
    api: &Api,
    pull: &PullRequest,
    pipeline: Option<&'a HeadPipeline>,
) -> Result<Option<&'a HeadPipeline>, Fault> {
    let Some(found) = pipeline else { return Ok(None) };
    if found.sha == pull.head {
        return Ok(pipeline);
    }
    if !found.reference.starts_with("refs/merge-requests/") || found.reference.ends_with("/head") {
        return Ok(None);
    }
    let route = format!("{}/repository/commits/{}", project_route(&pull.id.repo), found.sha);
    let merge = api.get(&route).await?.json_if_found::<Commit>()?;
    Ok(merge.is_some_and(|merge| merge.parent_ids.contains(&pull.head)).then_some(found))
}

/// The latest job of each name in the pipeline.
pub async fn jobs(api: &Api, repo: &Repo, pipeline: &HeadPipeline) -> Result<Vec<Job>, Fault> {
    let route =
        format!("{}/repository/commits/{}/statuses?pipeline_id={}", project_route(repo), pipeline.sha, pipeline.id);
    let mut jobs: Vec<Job> = api.list(&route).await?;
    // Older versions ignore the parameter.
    jobs.retain(|job| job.pipeline_id.is_none_or(|id| id == pipeline.id));
    Ok(jobs)
}

pub async fn set(api: &Api, target: &StatusTarget<'_>, status: &CommitStatus) -> Result<(), Fault> {
    let StatusTarget { pull, pipeline, link } = target;
    let state = match status.state {
        StatusState::Pending => "pending",
        StatusState::Success => "success",
        StatusState::Failure => "failed",
        StatusState::Canceled => "canceled",
    };
    let description: String = status.description.chars().take(MAX_CHARS).collect();
    let mut body = json!({ "state": state, "name": status.context, "description": description });
    if let Some(link) = link.as_deref().filter(|link| link.len() <= MAX_CHARS) {
        body["target_url"] = link.into();
    }
    match (pipeline, pull.origin) {
        (Some(pipeline), _) => body["pipeline_id"] = pipeline.id.into(),
        (None, PullOrigin::SameRepo) => body["ref"] = pull.details.head_branch.as_str().into(),
        // A fork's branch may have the name of one of the project's own branches.
        (None, PullOrigin::Fork) => body["ref"] = format!("refs/merge-requests/{}/head", pull.id.number).into(),
    }
    post(api, &pull.id.repo, pipeline.as_ref().map_or(&status.commit, |pipeline| &pipeline.commit), &body).await
}

pub async fn cancel_stranded(
    api: &Api,
    bot: &User,
    pull: &PullRequest,
    current: Option<&Pipeline>,
    prefix: &str,
) -> Result<(), Fault> {
    let repo = &pull.id.repo;
    let is_current = |one: &HeadPipeline| current.map_or(one.sha == pull.head, |current| one.id == current.id);
    let pipelines: Vec<HeadPipeline> = api.list(&format!("{}/pipelines", merge_request_route(&pull.id))).await?;
    for pipeline in pipelines.iter().filter(|one| !is_current(one) && !ENDED.contains(&one.status.as_str())) {
        let cancel = async {
            for job in jobs(api, repo, pipeline).await? {
                let is_ours = job.name.starts_with(prefix) && job.author.as_ref().is_some_and(|by| by.id == bot.id);
                if is_ours && !ENDED.contains(&job.status.as_str()) {
                    let description = "A newer pipeline has this status";
                    let body = json!({ "state": "canceled", "name": job.name, "description": description, "pipeline_id": pipeline.id });
                    post(api, repo, &pipeline.sha, &body).await?;
                }
            }
            Ok(())
        };
        // An archived pipeline, or one in a fork, must not keep the head from getting its statuses.
        match cancel.await {
            Err(Fault::Broken(cause)) => {
                tracing::warn!(cause, pipeline.id, "cannot end the statuses of an earlier pipeline")
            }
            other => other?,
        }
    }
    Ok(())
}

async fn post(api: &Api, repo: &Repo, commit: &Sha, body: &Value) -> Result<(), Fault> {
    let route = format!("{}/statuses/{commit}", project_route(repo));
    let mut retries = ShortRetries::default();
    loop {
        match api.send(Method::POST, &route, body).await?.success() {
            // A pending status cannot be posted again, and only the message tells that from a bad request.
            Err(error) if body["state"] == "pending" && error.message.starts_with("Cannot transition status") => {
                return Ok(());
            }
            // GitLab has not taken the post, because another for this commit had its lock.
            Err(error) if error.status == StatusCode::CONFLICT => {
                if !retries.pause().await {
                    return Err(Fault::outage(error));
                }
            }
            other => return Ok(other?),
        }
    }
}
