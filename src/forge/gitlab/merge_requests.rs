//! Merge requests, as plangate's pull requests.

use http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;

use super::{
    api::{Api, User, merge_request_route, project_route},
    projects,
    statuses::HeadPipeline,
};
use crate::{
    domain::{
        base::{Branch, Repo, Sha, SubjectId, SubjectNumber},
        pull::{ListedPull, PullDetails, PullOrigin, PullRequest, PullState},
    },
    fault::{Fault, ShortRetries},
    forge::{PULL_PAGE_SIZE, PullPage, client::header},
};

#[derive(Deserialize)]
pub struct MergeRequest {
    iid: u64,
    title: String,
    web_url: String,
    pub author: User,
    state: String,
    draft: bool,
    labels: Vec<String>,
    source_branch: String,
    target_branch: Branch,
    /// This is null once a fork has been deleted.
    source_project_id: Option<u64>,
    pub target_project_id: u64,
    /// The head. It is null until GitLab has prepared a new merge request.
    pub sha: Option<Sha>,
    prepared_at: Option<Timestamp>,
    merge_commit_sha: Option<Sha>,
    squash_commit_sha: Option<Sha>,
    updated_at: Timestamp,
    closed_at: Option<Timestamp>,
    merged_at: Option<Timestamp>,
    #[serde(default)]
    pub detailed_merge_status: String,
    /// Lists leave out this field and the next.
    diff_refs: Option<DiffRefs>,
    pub head_pipeline: Option<HeadPipeline>,
}

#[derive(Deserialize)]
struct DiffRefs {
    base_sha: Option<Sha>,
}

impl MergeRequest {
    /// The pipeline of the project's own CI that guards the merge. It may still be that of an earlier head.
    pub fn own_pipeline(&self) -> Option<&HeadPipeline> {
        self.head_pipeline.as_ref().filter(|pipeline| pipeline.takes_statuses_in(self.target_project_id))
    }

    fn is_from_fork(&self) -> bool {
        self.source_project_id != Some(self.target_project_id)
    }

    /// `None` if the merge request has no head.
    fn into_pull_request(self, repo: &Repo, default_branch: &Branch) -> Option<PullRequest> {
        let head = self.sha.clone()?;
        let (is_from_fork, pipeline) = (self.is_from_fork(), self.own_pipeline().map(|pipeline| pipeline.id));
        let state = match self.state.as_str() {
            // A fast-forward makes no merge commit.
            "merged" => PullState::Merged { commit: self.merge_commit_sha.or(self.squash_commit_sha).or(self.sha) },
            "closed" => PullState::Closed,
            _ if self.draft => PullState::Draft,
            _ => PullState::Open,
        };
        Some(PullRequest {
            id: SubjectId { repo: repo.clone(), number: SubjectNumber::Pull(self.iid) },
            author: self.author.username,
            merge_base: self.diff_refs.filter(|_| self.state == "merged").and_then(|refs| refs.base_sha),
            state,
            origin: if is_from_fork { PullOrigin::Fork } else { PullOrigin::SameRepo },
            head,
            base: self.target_branch,
            default_branch: default_branch.clone(),
            labels: self.labels,
            details: PullDetails {
                number: Some(self.iid),
                url: self.web_url,
                title: self.title,
                head_repo: if is_from_fork { String::new() } else { repo.full_name().to_owned() },
                head_branch: self.source_branch,
            },
            pipeline,
            updated_at: Some(self.updated_at),
        })
    }
}

pub async fn read(api: &Api, id: &SubjectId) -> Result<MergeRequest, Fault> {
    api.get(&merge_request_route(id)).await?.json()
}

pub async fn get(api: &Api, id: &SubjectId) -> Result<PullRequest, Fault> {
    let (mut found, project) = tokio::try_join!(read(api, id), projects::get(api, &id.repo))?;
    let mut retries = ShortRetries::default();
    while found.sha.is_none() && found.prepared_at.is_none() && found.state == "opened" {
        if !retries.pause().await {
            return Err(Fault::outage("GitLab has not prepared the merge request yet"));
        }
        found = read(api, id).await?;
    }
    let fork_id = found.source_project_id.filter(|_| found.is_from_fork());
    let no_head = || Fault::broken("the merge request has no commit: push one to its branch");
    let mut pull = found.into_pull_request(&id.repo, &project.default_branch()?).ok_or_else(no_head)?;
    if let Some(fork_id) = fork_id
        && let Some(fork) = projects::find(api, &fork_id.to_string()).await?
    {
        pull.details.head_repo = fork.path_with_namespace;
    }
    Ok(pull)
}

pub async fn updated(api: &Api, repo: &Repo, page: usize, etag: Option<&str>) -> Result<Option<PullPage>, Fault> {
    let query = format!("state=all&order_by=updated_at&sort=desc&per_page={PULL_PAGE_SIZE}&page={page}");
    let response = api.get_if_changed(&format!("{}/merge_requests?{query}", project_route(repo)), etag).await?;
    if response.status == StatusCode::NOT_MODIFIED {
        return Ok(None);
    }
    let found: Vec<MergeRequest> = response.json()?;
    let project = projects::get(api, repo).await?;
    let default_branch = project.default_branch()?;
    let listed = |one: MergeRequest| {
        let (updated_at, ended_at) = (one.updated_at, one.merged_at.or(one.closed_at));
        let pull = one.into_pull_request(repo, &default_branch)?;
        Some(ListedPull { closed_at: pull.has_ended().then(|| ended_at.unwrap_or(updated_at)), pull, updated_at })
    };
    Ok(Some(PullPage {
        pulls: found.into_iter().filter_map(listed).collect(),
        repository: Some(project.identity(repo.host())?),
        etag: header(&response.headers, "etag").map(str::to_owned),
        has_next: response.has_next_page(),
    }))
}
