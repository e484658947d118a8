//! The routes and JSON formats that Gitea has copied from GitHub. The structs name only the fields that plangate reads.

pub mod hooks;
pub mod listing;
pub mod merge;
pub mod webhook;

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::Value;

use super::{PostedComment, PostedIssue, client::url_encode};
use crate::{
    domain::{
        base::{Branch, CommentId, Login, Repo, Sha, SubjectId},
        pull::{CommitStatus, PullDetails, PullOrigin, PullRequest, PullState, RepoIdentity, Thread},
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
pub struct Pull {
    updated_at: Timestamp,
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
    /// GitHub's lists have only this field, and not `merged`.
    merged_at: Option<IgnoredAny>,
    merge_commit_sha: Option<String>,
    /// Only Gitea has this field. GitHub never merges by fast-forward.
    merge_base: Option<String>,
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
    /// The repository is missing once a fork has been deleted.
    repo: Option<Repository>,
}

#[derive(Deserialize)]
struct Base {
    #[serde(rename = "ref")]
    branch: Branch,
    repo: Repository,
}

#[derive(Deserialize)]
pub struct Repository {
    id: u64,
    #[serde(default)]
    full_name: String,
    default_branch: Branch,
}

/// GitHub gives null or an empty object in place of a person whom it does not know.
#[derive(Deserialize)]
pub struct Commit {
    author: Option<Value>,
    committer: Option<Value>,
}

#[derive(Deserialize)]
pub struct Comment {
    id: CommentId,
    user: Option<User>,
    body: Option<String>,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
pub struct Issue {
    number: u64,
    html_url: String,
    user: Option<User>,
    body: Option<String>,
}

impl Permission {
    pub fn can_read(&self) -> bool {
        self.permission == "read" || self.can_write()
    }

    pub fn can_write(&self) -> bool {
        matches!(self.permission.as_str(), "write" | "admin" | "owner")
    }
}

impl Repository {
    /// `asked` is the repository that the request was for, which gives the host.
    pub fn identity(&self, asked: &Repo) -> Result<RepoIdentity, Fault> {
        Ok(RepoIdentity {
            id: self.id,
            name: format!("{}/{}", asked.host(), self.full_name).parse().map_err(Fault::broken)?,
        })
    }
}

impl Commit {
    /// GitHub itself commits what a person edits or merges on its pages, and names that person as the author.
    pub fn committer(self) -> Option<Login> {
        let login = |user: Option<Value>| user?["login"].as_str()?.parse::<Login>().ok();
        match login(self.committer) {
            Some(committer) if committer.as_str() == "web-flow" => login(self.author),
            committer => committer,
        }
    }
}

impl Pull {
    pub fn into_pull_request(self, id: &SubjectId) -> PullRequest {
        let state = match (self.merged || self.merged_at.is_some(), self.state.as_str(), self.draft) {
            (true, ..) => PullState::Merged { commit: self.merge_commit_sha.and_then(|sha| sha.parse().ok()) },
            (false, "open", true) => PullState::Draft,
            (false, "open", false) => PullState::Open,
            (false, ..) => PullState::Closed,
        };
        let is_in_base_repo = self.head.repo.as_ref().is_some_and(|repo| repo.id == self.base.repo.id);
        let merge_base = self.merge_base.filter(|_| matches!(state, PullState::Merged { .. }));
        PullRequest {
            id: id.clone(),
            merge_base: merge_base.and_then(|sha| sha.parse().ok()),
            pipeline: None,
            updated_at: Some(self.updated_at),
            author: self.user.login,
            state,
            origin: origin(is_in_base_repo, &self.head.branch),
            head: self.head.sha,
            base: self.base.branch,
            default_branch: self.base.repo.default_branch,
            labels: self.labels.into_iter().flatten().map(|label| label.name).collect(),
            details: PullDetails {
                number: id.number.pull_number(),
                url: self.html_url,
                title: self.title,
                head_repo: self.head.repo.map(|repo| repo.full_name).unwrap_or_default(),
                head_branch: self.head.branch,
            },
        }
    }
}

/// Only a branch of the base's own repository takes write access to push. With Gitea's AGit flow any reader can push a
/// head into that repository. Such a head has no branch, and Gitea names the pull request's own ref in its place.
fn origin(is_in_base_repo: bool, head_ref: &str) -> PullOrigin {
    if is_in_base_repo && !head_ref.starts_with("refs/pull/") { PullOrigin::SameRepo } else { PullOrigin::Fork }
}

impl From<Comment> for PostedComment {
    fn from(comment: Comment) -> Self {
        Self { id: comment.id, body: comment.body.unwrap_or_default(), updated_at: comment.updated_at }
    }
}

impl From<Issue> for PostedIssue {
    fn from(issue: Issue) -> Self {
        Self { number: issue.number, url: issue.html_url }
    }
}

/// The first comment by `author` that starts with `prefix`.
pub fn find_comment(comments: Vec<Comment>, author: &Login, prefix: &str) -> Option<PostedComment> {
    comments.into_iter().find(|comment| matches(&comment.user, &comment.body, author, prefix)).map(Into::into)
}

/// The first issue by `author` whose body starts with `prefix`.
pub fn find_issue(issues: Vec<Issue>, author: &Login, prefix: &str) -> Option<PostedIssue> {
    issues.into_iter().find(|issue| matches(&issue.user, &issue.body, author, prefix)).map(Into::into)
}

fn matches(user: &Option<User>, body: &Option<String>, author: &Login, prefix: &str) -> bool {
    user.as_ref().is_some_and(|user| user.login == *author)
        && body.as_ref().is_some_and(|body| body.starts_with(prefix))
}

/// GitHub refuses a description of more than 140 characters, and any character of four bytes.
pub fn status_description(status: &CommitStatus) -> String {
    status.description.chars().filter(|c| c.len_utf8() < 4).take(140).collect()
}

pub fn pull_number(id: &SubjectId) -> Result<u64, Fault> {
    id.number.pull_number().ok_or_else(|| Fault::Broken(format!("{id} is not a pull request")))
}

pub fn repo_route(repo: &Repo) -> String {
    format!("/repos/{}", repo.full_name())
}

pub fn repo_route_by_id(repo: &Repo, id: Option<u64>) -> String {
    id.map_or_else(|| repo_route(repo), |id| format!("/repositories/{id}"))
}

pub fn pull_route(pull: &SubjectId) -> String {
    format!("{}/pulls/{}", repo_route(&pull.repo), pull.number)
}

/// A pull request is also an issue of the same number, so this route serves both kinds of thread.
pub fn comments_route(thread: &Thread) -> String {
    format!("{}/issues/{}/comments", repo_route(&thread.repo), thread.number)
}

pub fn comment_route(thread: &Thread, id: CommentId) -> String {
    format!("{}/issues/comments/{}", repo_route(&thread.repo), id.0)
}

pub fn permission_route(repo: &Repo, login: &Login) -> String {
    format!("{}/collaborators/{}/permission", repo_route(repo), url_encode(login.as_str()))
}
