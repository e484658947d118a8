//! The REST routes that the bot uses, with GitHub's limits.

use std::{cmp::Reverse, sync::Arc};

use axum::{
    Json, Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
    routing::{get, patch, post, put},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Site, graphql, issues, models, protection,
    records::{Review, StoredComment},
};
use crate::support::{
    bot,
    forge::{Status, WRITERS},
};

const MAX_COMMENT_CHARS: usize = 65_536;
const MAX_DESCRIPTION_CHARS: usize = 140;
/// Pages have this size whatever the bot asks for, so that ordinary conversations span pages.
pub const PAGE_SIZE: usize = 2;

pub type Shared = State<Arc<Site>>;
pub type Outcome<T = Json<Value>> = Result<T, Problem>;

pub struct Problem(pub StatusCode, pub &'static str);

pub const NOT_FOUND: Problem = Problem(StatusCode::NOT_FOUND, "Not Found");
const TOO_LONG: Problem = Problem(StatusCode::UNPROCESSABLE_ENTITY, "Validation Failed");

#[derive(Deserialize)]
struct Text {
    body: String,
}

/// The routes of one repository. `names.rs` leads its name to its id.
pub fn repository_routes(id: u64) -> Router<Arc<Site>> {
    let at = |route: &str| format!("/api/v3/repositories/{id}{route}");
    Router::new()
        .route(&at(""), get(repository))
        .route(&at("/pulls"), get(pulls))
        .route(&at("/commits/{commit}"), get(commit))
        .route(&at("/pulls/{number}"), get(pull))
        .route(&at("/pulls/{number}/merge"), put(protection::merge))
        .route(&at("/pulls/{number}/reviews"), get(reviews))
        .route(&at("/issues"), get(issues::list_open).post(issues::open))
        .route(&at("/issues/{number}"), patch(issues::edit))
        .route(&at("/issues/{number}/comments"), get(comments).post(add_comment))
        .route(&at("/issues/comments/{id}"), get(comment).patch(edit_comment))
        .route(&at("/collaborators/{login}/permission"), get(permission))
        .route(&at("/branches/{branch}"), get(protection::branch))
        .route(&at("/rules/branches/{branch}"), get(protection::rules))
        .route(&at("/commits/{commit}/check-runs"), get(protection::check_runs))
        .route(&at("/statuses/{commit}"), post(set_status))
}

pub fn routes() -> Router<Arc<Site>> {
    Router::new()
        .route("/api/v3/orgs/acme/teams/{team}/memberships/{login}", get(membership))
        .route("/api/v3/user", get(Json(models::user(bot::LOGIN))))
        .route("/api/v3/user/repos", get(Json([models::repository()])))
        .route(
            "/api/v3/installation/repositories",
            get(Json(json!({ "total_count": 1, "repositories": [models::repository()] }))),
        )
        .route("/api/graphql", post(graphql::answer))
}

async fn repository(State(site): Shared) -> Json<Value> {
    let (mut answer, records) = (models::repository(), site.records());
    (answer["id"], answer["full_name"]) = (records.repository.id.into(), records.repository.full_name.clone().into());
    Json(answer)
}

/// Lists all pull requests, the last updated first. As on GitHub, the list has `merged_at` in place of `merged`.
async fn pulls(State(site): Shared, uri: Uri, headers: HeaderMap) -> Response {
    let records = site.records();
    let mut pulls: Vec<_> = records.pulls.iter().collect();
    pulls.sort_by_key(|(_, pull)| Reverse(pull.updated_at));
    let etag = format!("\"{:?}\"", pulls.first().map(|(_, pull)| pull.updated_at.as_second()));
    if headers.get(header::IF_NONE_MATCH).is_some_and(|known| *known == etag) {
        return StatusCode::NOT_MODIFIED.into_response();
    }
    let listed = pulls.into_iter().map(|(number, pull)| {
        let mut item = pull.to_json(*number, &records.repository);
        item.as_object_mut().unwrap().remove("merged");
        item["merged_at"] = json!(pull.merge_commit.as_ref().map(|_| pull.updated_at));
        item
    });
    ([(header::ETAG, etag)], page(&uri, listed)).into_response()
}

async fn commit(State(site): Shared, Path(commit): Path<String>) -> Json<Value> {
    Json(
        json!({ "author": null, "committer": site.records().committers.get(&commit).map(|login| models::user(login)) }),
    )
}

async fn pull(State(site): Shared, Path(number): Path<u64>) -> Outcome {
    let mut records = site.records();
    let is_computing = protection::count_down(&mut records.protection.reads_until_known);
    let pull = records.pulls.get(&number).ok_or(NOT_FOUND)?;
    let mut answer = pull.to_json(number, &records.repository);
    answer["mergeable_state"] = if is_computing { "unknown" } else { records.mergeable_state(pull) }.into();
    Ok(Json(answer))
}

async fn reviews(State(site): Shared, Path(number): Path<u64>, uri: Uri) -> Outcome<Response> {
    Ok(page(&uri, site.records().pulls.get(&number).ok_or(NOT_FOUND)?.reviews.values().map(Review::to_json)))
}

async fn comments(State(site): Shared, Path(number): Path<u64>, uri: Uri) -> Outcome<Response> {
    let records = site.records();
    records.pulls.get(&number).ok_or(NOT_FOUND)?;
    Ok(page(&uri, records.comments_on(number).map(StoredComment::to_json)))
}

async fn comment(State(site): Shared, Path(id): Path<u64>) -> Outcome {
    Ok(Json(site.records().comments.get(&id).ok_or(NOT_FOUND)?.to_json()))
}

async fn add_comment(State(site): Shared, Path(number): Path<u64>, Json(text): Json<Text>) -> Outcome<Response> {
    check_length(MAX_COMMENT_CHARS, &text.body)?;
    let mut records = site.records();
    records.pulls.get(&number).ok_or(NOT_FOUND)?;
    Ok((StatusCode::CREATED, Json(records.add_comment(number, bot::LOGIN, &text.body).to_json())).into_response())
}

async fn edit_comment(State(site): Shared, Path(id): Path<u64>, Json(text): Json<Text>) -> Outcome {
    check_length(MAX_COMMENT_CHARS, &text.body)?;
    let mut records = site.records();
    let now = records.now();
    let posted = records.comments.get_mut(&id).ok_or(NOT_FOUND)?;
    posted.comment.body = text.body;
    posted.updated_at = now;
    Ok(Json(posted.to_json()))
}

async fn permission(State(site): Shared, Path(login): Path<String>) -> Json<Value> {
    let permission = match login.as_str() {
        _ if site.records().readers.as_ref().is_some_and(|readers| !readers.contains(&login)) => "none",
        login if WRITERS.contains(&login) => "write",
        login if login.ends_with("[bot]") => "none",
        _ => "read",
    };
    Json(json!({ "permission": permission }))
}

async fn membership(State(site): Shared, Path((team, login)): Path<(String, String)>) -> Outcome {
    site.records().teams.get(&team).filter(|members| members.contains(&login)).ok_or(NOT_FOUND)?;
    Ok(Json(models::with_links(json!({ "state": "active", "role": "member" }), "")))
}

async fn set_status(State(site): Shared, Path(commit): Path<String>, Json(status): Json<Status>) -> Outcome<Response> {
    check_length(MAX_DESCRIPTION_CHARS, &status.description)?;
    let created = json!({ "state": status.state });
    site.records().set_status(&commit, status);
    Ok((StatusCode::CREATED, Json(created)).into_response())
}

fn check_length(characters: usize, text: &str) -> Outcome<()> {
    if text.chars().count() <= characters { Ok(()) } else { Err(TOO_LONG) }
}

pub fn page(uri: &Uri, items: impl Iterator<Item = Value>) -> Response {
    let asked = uri.query().unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("page="));
    let number: usize = asked.map_or(1, |number| number.parse().unwrap());
    let mut rest = items.skip((number - 1) * PAGE_SIZE);
    let page: Vec<_> = rest.by_ref().take(PAGE_SIZE).collect();
    let link = rest.next().map(|_| [(header::LINK, format!("<{}?page={}>; rel=\"next\"", uri.path(), number + 1))]);
    (link, Json(page)).into_response()
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, Json(json!({ "message": self.1 }))).into_response()
    }
}
