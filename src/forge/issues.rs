//! Issues, which both forges have in the same form.

use http::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;

use super::{
    api::Api,
    common::{User, repo_route},
};
use crate::{
    domain::base::{Login, Repo},
    fault::Fault,
};

pub struct IssueText {
    pub title: String,
    pub body: String,
    pub is_open: bool,
}

#[derive(Deserialize)]
pub struct PostedIssue {
    pub number: u64,
    #[serde(rename = "html_url")]
    pub url: String,
    user: Option<User>,
    body: Option<String>,
}

pub async fn find(api: &Api, repo: &Repo, by: &Login, prefix: &str) -> Result<Option<PostedIssue>, Fault> {
    let is_ours = |issue: &PostedIssue| {
        issue.user.as_ref().is_some_and(|user| user.login == *by)
            && issue.body.as_ref().is_some_and(|body| body.starts_with(prefix))
    };
    Ok(api.list(&format!("{}/issues", repo_route(repo))).await?.into_iter().find(is_ours))
}

pub async fn open(api: &Api, repo: &Repo, text: &IssueText) -> Result<PostedIssue, Fault> {
    let body = json!({ "title": text.title, "body": text.body });
    api.send(Method::POST, &format!("{}/issues", repo_route(repo)), Some(&body)).await?.json()
}

pub async fn edit(api: &Api, repo: &Repo, number: u64, text: &IssueText) -> Result<Option<PostedIssue>, Fault> {
    let body = json!({ "title": text.title, "body": text.body, "state": if text.is_open { "open" } else { "closed" } });
    let answer = api.send(Method::PATCH, &format!("{}/issues/{number}", repo_route(repo)), Some(&body)).await?;
    if answer.status == StatusCode::GONE { Ok(None) } else { answer.found() }
}
