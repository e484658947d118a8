//! Notes on merge requests and issues, and the issues themselves.

use http::Method;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::{
    api::{Api, User, merge_request_route, project_route},
    quick_actions::disarm,
};
use crate::{
    domain::{
        base::{CommentId, Login, Repo, SubjectId},
        pull::{PullRequest, Thread, ThreadKind},
    },
    fault::Fault,
    forge::{IssueText, PostedComment, PostedIssue},
};

#[derive(Deserialize)]
pub struct Note {
    pub id: CommentId,
    pub author: User,
    pub body: String,
    /// True if GitLab itself has written the note, to record what `author` did. Nobody can write or edit such a note.
    pub system: bool,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
}

#[derive(Deserialize)]
struct Issue {
    iid: u64,
    web_url: String,
    description: Option<String>,
}

impl From<Note> for PostedComment {
    fn from(note: Note) -> Self {
        Self { id: note.id, body: note.body, updated_at: note.updated_at }
    }
}

impl From<Issue> for PostedIssue {
    fn from(issue: Issue) -> Self {
        Self { number: issue.iid, url: issue.web_url }
    }
}

fn notes_route(thread: &Thread) -> String {
    let kind = match thread.kind {
        ThreadKind::PullRequest => "merge_requests",
        ThreadKind::Issue => "issues",
    };
    format!("{}/{kind}/{}/notes", project_route(&thread.repo), thread.number)
}

/// The notes of people and bots, oldest first.
pub async fn comments(api: &Api, thread: &Thread) -> Result<Vec<Note>, Fault> {
    api.list(&format!("{}?activity_filter=only_comments&sort=asc", notes_route(thread))).await
}

/// A merge request's system notes, oldest first.
pub async fn system_notes(api: &Api, id: &SubjectId) -> Result<Vec<Note>, Fault> {
    let route = format!("{}/notes?activity_filter=only_activity&sort=asc", merge_request_route(id));
    // Anyone can write the words of a system note in a plain one, so the filter alone is not trusted.
    Ok(api.list::<Note>(&route).await?.into_iter().filter(|note| note.system).collect())
}

/// A commit names no user on GitLab, but each push leaves a system note that lists its commits.
pub async fn pusher(api: &Api, pull: &PullRequest) -> Result<Option<Login>, Fault> {
    let lists_the_head = |note: &Note| note.body.starts_with("added ") && note.body.contains(pull.head.short());
    Ok(system_notes(api, &pull.id).await?.into_iter().rfind(lists_the_head).map(|note| note.author.username))
}

pub async fn find(api: &Api, bot: &User, thread: &Thread, prefix: &str) -> Result<Option<PostedComment>, Fault> {
    let is_wanted = |note: &Note| note.author.id == bot.id && note.body.starts_with(prefix);
    Ok(comments(api, thread).await?.into_iter().find(is_wanted).map(Into::into))
}

pub async fn get(api: &Api, thread: &Thread, id: CommentId) -> Result<Option<PostedComment>, Fault> {
    Ok(api.get(&format!("{}/{}", notes_route(thread), id.0)).await?.json_if_found::<Note>()?.map(Into::into))
}

pub async fn add(api: &Api, thread: &Thread, body: &str) -> Result<PostedComment, Fault> {
    Ok(api.send(Method::POST, &notes_route(thread), &json!({ "body": disarm(body) })).await?.json::<Note>()?.into())
}

pub async fn edit(api: &Api, thread: &Thread, id: CommentId, body: &str) -> Result<Option<PostedComment>, Fault> {
    let route = format!("{}/{}", notes_route(thread), id.0);
    Ok(api.send(Method::PUT, &route, &json!({ "body": disarm(body) })).await?.json_if_found::<Note>()?.map(Into::into))
}

pub async fn find_issue(api: &Api, bot: &User, repo: &Repo, prefix: &str) -> Result<Option<PostedIssue>, Fault> {
    let issues: Vec<Issue> =
        api.list(&format!("{}/issues?state=opened&author_id={}", project_route(repo), bot.id)).await?;
    let is_wanted = |issue: &Issue| issue.description.as_ref().is_some_and(|text| text.starts_with(prefix));
    Ok(issues.into_iter().find(is_wanted).map(Into::into))
}

pub async fn open_issue(api: &Api, repo: &Repo, text: &IssueText) -> Result<PostedIssue, Fault> {
    let body = json!({ "title": text.title, "description": disarm(&text.body) });
    Ok(api.send(Method::POST, &format!("{}/issues", project_route(repo)), &body).await?.json::<Issue>()?.into())
}

pub async fn edit_issue(api: &Api, repo: &Repo, number: u64, text: &IssueText) -> Result<Option<PostedIssue>, Fault> {
    let state_event = if text.is_open { "reopen" } else { "close" };
    let body = json!({ "title": text.title, "description": disarm(&text.body), "state_event": state_event });
    let response = api.send(Method::PUT, &format!("{}/issues/{number}", project_route(repo)), &body).await?;
    Ok(response.json_if_found::<Issue>()?.map(Into::into))
}
