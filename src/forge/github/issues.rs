//! Issues on GitHub, and the comments on issues and pull requests.
//!
//! What the bot has written is read with octocrab's models. Those models refuse a comment or an issue whose author has
//! been deleted, so what other people may have written is read with the types of `shared`.

use http::StatusCode;
use octocrab::models::{self, IssueState};
use serde_json::json;

use super::api::{Api, if_found, none_on};
use crate::{
    domain::{
        base::{CommentId, Login, Repo},
        pull::Thread,
    },
    fault::Fault,
    forge::{
        IssueText, PostedComment, PostedIssue,
        shared::{self, comment_route, comments_route, repo_route},
    },
};

pub async fn find_comment(
    api: &Api,
    thread: &Thread,
    by: &Login,
    prefix: &str,
) -> Result<Option<PostedComment>, Fault> {
    let first_page = api.first_page(&comments_route(thread)).await?;
    Ok(shared::find_comment(api.all_pages(first_page).await?, by, prefix))
}

pub async fn comment(api: &Api, thread: &Thread, id: CommentId) -> Result<Option<PostedComment>, Fault> {
    Ok(if_found(api.get::<shared::Comment>(&comment_route(thread, id)).await)?.map(Into::into))
}

pub async fn add_comment(api: &Api, thread: &Thread, body: &str) -> Result<PostedComment, Fault> {
    let issues = api.octocrab.issues(thread.repo.owner(), thread.repo.name());
    posted_comment(issues.create_comment(thread.number, body).await?)
}

/// octocrab's `update_comment` sends a POST, where GitHub documents a PATCH.
pub async fn edit_comment(
    api: &Api,
    thread: &Thread,
    id: CommentId,
    body: &str,
) -> Result<Option<PostedComment>, Fault> {
    let edited = api.octocrab.patch(comment_route(thread, id), Some(&json!({ "body": body }))).await;
    if_found(edited)?.map(posted_comment).transpose()
}

pub async fn find(api: &Api, repo: &Repo, by: &Login, prefix: &str) -> Result<Option<PostedIssue>, Fault> {
    let first_page = api.first_page(&format!("{}/issues", repo_route(repo))).await?;
    Ok(shared::find_issue(api.all_pages(first_page).await?, by, prefix))
}

pub async fn open(api: &Api, repo: &Repo, text: &IssueText) -> Result<PostedIssue, Fault> {
    let issues = api.octocrab.issues(repo.owner(), repo.name());
    Ok(posted_issue(issues.create(&text.title).body(text.body.as_str()).send().await?))
}

pub async fn edit(api: &Api, repo: &Repo, number: u64, text: &IssueText) -> Result<Option<PostedIssue>, Fault> {
    let state = if text.is_open { IssueState::Open } else { IssueState::Closed };
    let issues = api.octocrab.issues(repo.owner(), repo.name());
    let edited = issues.update(number).title(&text.title).body(&text.body).state(state).send().await;
    Ok(none_on(&[StatusCode::NOT_FOUND, StatusCode::GONE], edited)?.map(posted_issue))
}

fn posted_comment(comment: models::issues::Comment) -> Result<PostedComment, Fault> {
    Ok(PostedComment {
        id: CommentId(comment.id.0.try_into().map_err(Fault::broken)?),
        body: comment.body.unwrap_or_default(),
        updated_at: comment.updated_at.ok_or_else(|| Fault::broken("GitHub's comment has no updated_at"))?,
    })
}

fn posted_issue(issue: models::issues::Issue) -> PostedIssue {
    PostedIssue { number: issue.number, url: issue.html_url.into() }
}
