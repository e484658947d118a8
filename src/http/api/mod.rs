//! The `/api` routes, which are compatible with Atlantis's where it has them.

pub mod drift;
mod request;
mod response;

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{Query, Request, State, rejection::QueryRejection},
    http::StatusCode,
    middleware::Next,
    response::Response,
};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use self::response::{ApiError, bad_request};
use crate::{
    app::App,
    domain::{
        base::Repo,
        records::{ApiAction, HoldState},
    },
    render::inventory::InventoryLine,
};

pub async fn authorize(
    State(secret): State<Option<SecretString>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let off = || ApiError(StatusCode::SERVICE_UNAVAILABLE, "the API is off: start the server with --api-secret".into());
    let given = request.headers().get("x-atlantis-token").map_or(&[][..], |token| token.as_bytes());
    if !bool::from(given.ct_eq(secret.ok_or_else(off)?.expose_secret().as_bytes())) {
        return Err(ApiError(
            StatusCode::UNAUTHORIZED,
            "the header X-Atlantis-Token must hold the server's --api-secret".into(),
        ));
    }
    Ok(next.run(request).await)
}

pub async fn plan(State(app): State<Arc<App>>, body: Bytes) -> Result<Response, ApiError> {
    run_request(&app, ApiAction::Plan, &body).await
}

pub async fn apply(State(app): State<Arc<App>>, body: Bytes) -> Result<Response, ApiError> {
    run_request(&app, ApiAction::Apply, &body).await
}

async fn run_request(app: &App, action: ApiAction, body: &[u8]) -> Result<Response, ApiError> {
    if !app.server.profile.role.handles_events() {
        return Err(ApiError(
            StatusCode::SERVICE_UNAVAILABLE,
            "this server is only a worker: send the request to a server whose --duties include events".into(),
        ));
    }
    let params = request::parse(body, action, &app.forges).map_err(bad_request)?;
    let id = app.api_requests.start(&params).await?;
    tracing::info!(call = %id, ?action, reference = %params.reference, "accepted an API request");
    Ok(response::results_response(action, &app.api_requests.await_results(&id).await?))
}

pub async fn locks(State(app): State<Arc<App>>) -> Result<Json<Value>, ApiError> {
    let mut locks = Vec::new();
    for hold in app.store.queue().await?.holds.values().filter(|hold| hold.hold_state == HoldState::Applied) {
        let url = app.store.subject(&hold.holder).await?.header.last_seen.map(|pull| pull.details.url);
        locks.push(response::hold_as_json(
            hold,
            &app.config.current().repo_names.current(&hold.holder.repo),
            &url.unwrap_or_default(),
        ));
    }
    Ok(Json(json!({ "Locks": Some(locks).filter(|locks| !locks.is_empty()) })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InventoryQuery {
    repo: Option<Repo>,
    pull: Option<u64>,
}

pub async fn inventory(
    State(app): State<Arc<App>>,
    query: Result<Query<InventoryQuery>, QueryRejection>,
) -> Result<Json<Vec<InventoryLine>>, ApiError> {
    let usage = |_| bad_request("the query takes only repo=HOST/OWNER/NAME and pull=NUMBER");
    let Query(query) = query.map_err(usage)?;
    Ok(Json(InventoryLine::list(app.store.inventory(query.repo.as_ref()).await?, query.pull)))
}
