//! The routes for the issues that the bot opens. They take no comments.

use axum::{
    Json,
    extract::{Path, State},
    http::Uri,
    response::Response,
};
use serde_json::{Value, json};

use super::{
    GitHub, REPOSITORY,
    models::{user, with_links},
    rest::{NOT_FOUND, Outcome, Shared, page},
};
use crate::support::bot;

/// Issues are numbered from here, so that none has the number of a pull request.
const FIRST_NUMBER: usize = 1000;

impl GitHub {
    pub fn issues(&self) -> Vec<Value> {
        self.site.records().issues.clone()
    }
}

pub async fn list_open(State(site): Shared, uri: Uri) -> Response {
    page(&uri, site.records().issues.iter().filter(|issue| issue["state"] == "open").cloned())
}

pub async fn open(State(site): Shared, Json(request): Json<Value>) -> Json<Value> {
    let mut records = site.records();
    let number = FIRST_NUMBER + records.issues.len();
    let fields = json!({
        "id": number, "number": number, "html_url": format!("https://github.test/{REPOSITORY}/issues/{number}"),
        "title": request["title"], "body": request["body"], "state": "open", "user": user(bot::LOGIN),
        "labels": [], "assignees": [], "locked": false, "comments": 0,
        "created_at": records.now(), "updated_at": records.now(),
    });
    let issue = with_links(fields, "repository labels comments events");
    records.issues.push(issue.clone());
    Json(issue)
}

pub async fn edit(State(site): Shared, Path(number): Path<usize>, Json(request): Json<Value>) -> Outcome {
    let mut records = site.records();
    let issue = records.issues.iter_mut().find(|issue| issue["number"] == number).ok_or(NOT_FOUND)?;
    for field in ["title", "body", "state"] {
        issue[field] = request[field].clone();
    }
    Ok(Json(issue.clone()))
}
