//! The routes and shapes that Gitea has taken over from GitHub. The structs name only the fields that we read.

use http::{Method, StatusCode};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{PostedComment, api::Api};
use crate::{
    domain::{
        base::{Branch, CommentId, Login, Repo, Sha, SubjectId},
        pull::{CommitStatus, PullDetails, PullOrigin, PullRequest, PullState, StatusState},
    },
    fault::Fault,
};

#[derive(Deserialize)]
pub struct User {
    pub login: Login,
}

#[derive(Deserialize)]
pub struct Permission {
    permission: String,
}

#[derive(Deserialize)]
struct Pull {
    #[serde(default)]
    html_url: String,
    #[serde(default)]
    title: String,
    user: User,
    state: String,
    #[serde(default)]
    draft: bool,
    #[serde(default)]
    merged: bool,
    merge_commit_sha: Option<String>,
    head: Head,
    base: Base,
    labels: Option<Vec<Label>>,
}

#[derive(Deserialize)]
struct Label {
    name: String,
}

#[derive(Deserialize)]
struct Head {
    sha: Sha,
    #[serde(default, rename = "ref")]
    branch: String,
    /// Missing once a fork has been deleted.
    repo: Option<Repository>,
}

#[derive(Deserialize)]
struct Base {
    #[serde(rename = "ref")]
    branch: Branch,
    repo: Repository,
}

#[derive(Deserialize)]
struct Repository {
    id: u64,
    #[serde(default)]
    full_name: String,
    default_branch: Branch,
}

#[derive(Deserialize)]
struct IssueComment {
    id: CommentId,
    user: Option<User>,
    body: Option<String>,
    updated_at: Timestamp,
}

impl Permission {
    pub fn reads(&self) -> bool {
        self.permission == "read" || self.writes()
    }

    pub fn writes(&self) -> bool {
        matches!(self.permission.as_str(), "write" | "admin" | "owner")
    }
}

impl From<IssueComment> for PostedComment {
    fn from(comment: IssueComment) -> Self {
        Self { id: comment.id, body: comment.body.unwrap_or_default(), updated_at: comment.updated_at }
    }
}

pub fn repo_route(repo: &Repo) -> String {
    format!("/repos/{}", repo.full_name())
}

pub fn pull_route(pull: &SubjectId) -> String {
    format!("{}/pulls/{}", repo_route(&pull.repo), pull.number)
}

pub fn permission_route(repo: &Repo, login: &Login) -> String {
    format!("{}/collaborators/{}/permission", repo_route(repo), segment(login.as_str()))
}

/// An app's login ends in `[bot]`, and a branch may have a `#`.
pub fn segment(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect()
}

/// A pull request is also an issue of the same number.
pub fn issue_route(pull: &SubjectId) -> String {
    format!("{}/issues/{}", repo_route(&pull.repo), pull.number)
}

fn comments_route(pull: &SubjectId) -> String {
    format!("{}/comments", issue_route(pull))
}

fn comment_route(repo: &Repo, id: CommentId) -> String {
    format!("{}/issues/comments/{}", repo_route(repo), id.0)
}

pub async fn whoami(api: &Api) -> Result<Login, Fault> {
    Ok(api.get("/user").await?.json::<User>()?.login)
}

pub async fn repositories(api: &Api, host: &str) -> Result<Vec<Repo>, Fault> {
    Ok(named_in(&api.get("/user/repos?per_page=100&limit=50").await?.json()?, host))
}

pub fn named_in(repositories: &Value, host: &str) -> Vec<Repo> {
    let names = repositories.as_array().into_iter().flatten().filter_map(|found| found["full_name"].as_str());
    names.filter_map(|name| format!("{host}/{name}").parse().ok()).collect()
}

pub async fn pull(api: &Api, id: &SubjectId) -> Result<PullRequest, Fault> {
    let pull: Pull = api.get(&pull_route(id)).await?.json()?;
    let state = match (pull.merged, pull.state.as_str(), pull.draft) {
        (true, ..) => PullState::Merged { commit: pull.merge_commit_sha.and_then(|sha| sha.parse().ok()) },
        (false, "open", true) => PullState::Draft,
        (false, "open", false) => PullState::Open,
        (false, ..) => PullState::Closed,
    };
    let is_in_base_repo = pull.head.repo.as_ref().is_some_and(|repo| repo.id == pull.base.repo.id);
    Ok(PullRequest {
        id: id.clone(),
        author: pull.user.login,
        state,
        origin: origin(is_in_base_repo, &pull.head.branch),
        head: pull.head.sha,
        base: pull.base.branch,
        default_branch: pull.base.repo.default_branch,
        labels: pull.labels.into_iter().flatten().map(|label| label.name).collect(),
        details: PullDetails {
            number: id.number.pull_number(),
            url: pull.html_url,
            title: pull.title,
            head_repo: pull.head.repo.map(|repo| repo.full_name).unwrap_or_default(),
            head_branch: pull.head.branch,
        },
    })
}

/// Only a branch of the base's own repository takes write access to push. With Gitea's AGit flow any reader can push a
/// head into that repository. Such a head has no branch, and Gitea names the pull request's own ref in its place.
pub fn origin(is_in_base_repo: bool, head_ref: &str) -> PullOrigin {
    if is_in_base_repo && !head_ref.starts_with("refs/pull/") { PullOrigin::SameRepo } else { PullOrigin::Fork }
}

pub async fn find_comment(
    api: &Api,
    pull: &SubjectId,
    by: &Login,
    prefix: &str,
) -> Result<Option<PostedComment>, Fault> {
    let comments: Vec<IssueComment> = api.list(&comments_route(pull)).await?;
    let own = comments.into_iter().filter(|comment| comment.user.as_ref().is_some_and(|user| user.login == *by));
    Ok(own.map(PostedComment::from).find(|comment| comment.body.starts_with(prefix)))
}

pub async fn comment(api: &Api, repo: &Repo, id: CommentId) -> Result<Option<PostedComment>, Fault> {
    Ok(api.get(&comment_route(repo, id)).await?.found::<IssueComment>()?.map(Into::into))
}

pub async fn write_comment(
    api: &Api,
    pull: &SubjectId,
    over: Option<CommentId>,
    body: &str,
) -> Result<PostedComment, Fault> {
    let body = json!({ "body": body });
    if let Some(id) = over {
        let answer = api.send(Method::PATCH, &comment_route(&pull.repo, id), Some(&body)).await?;
        if answer.status != StatusCode::NOT_FOUND {
            return answer.json::<IssueComment>().map(Into::into);
        }
    }
    api.send(Method::POST, &comments_route(pull), Some(&body)).await?.json::<IssueComment>().map(Into::into)
}

pub async fn set_status(api: &Api, repo: &Repo, status: &CommitStatus, link: Option<&str>) -> Result<(), Fault> {
    let state = match status.state {
        StatusState::Pending => "pending",
        StatusState::Success => "success",
        StatusState::Failure => "failure",
    };
    // GitHub refuses a longer description, and any character of four bytes.
    let description: String = status.description.chars().filter(|c| c.len_utf8() < 4).take(140).collect();
    let body = json!({ "state": state, "context": status.context, "description": description, "target_url": link });
    api.send(Method::POST, &format!("{}/statuses/{}", repo_route(repo), status.commit), Some(&body)).await?.success()
}
