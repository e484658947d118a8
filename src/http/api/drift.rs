//! `/api/drift`, in Atlantis's envelope.

use std::sync::Arc;

use axum::{
    Json,
    body::Bytes,
    extract::{Query, State, rejection::QueryRejection},
};
use http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{request, response::Problem};
use crate::{
    app::App,
    domain::{
        base::{EnvName, Repo},
        records::ScanRequest,
    },
    handlers::api_requests::Declined,
    render,
};

#[derive(Deserialize)]
pub struct Target {
    repository: String,
    #[serde(rename = "type")]
    kind: String,
    environment: Option<EnvName>,
}

impl Target {
    fn repo(&self, app: &App) -> Result<Repo, Problem> {
        let repo = request::repo(&self.kind, &self.repository, &app.forges).map_err(bad)?;
        if app.config.allowlist.allows(&repo) { Ok(repo) } else { Err(Declined::NotAllowlisted.into()) }
    }
}

pub async fn detect(State(app): State<Arc<App>>, body: Bytes) -> Result<(StatusCode, Json<Value>), Problem> {
    let target: Target = request::read(&body).map_err(bad)?;
    let repo = target.repo(&app)?;
    let watched = app.config.for_repo(&repo).environments().iter().filter(|environment| environment.drift.is_some());
    let environments: Vec<_> = target
        .environment
        .map_or_else(|| watched.map(|environment| environment.name.clone()).collect(), |name| vec![name]);
    if environments.is_empty() {
        return Err(bad("no environment of this repository has drift in repos.yaml: name one as `environment`"));
    }
    for environment in environments.clone() {
        app.store.request_scan(&repo, ScanRequest { environment, roots: Vec::new() }).await?;
    }
    Ok((StatusCode::ACCEPTED, envelope(json!({ "environments": environments }))))
}

pub async fn status(
    State(app): State<Arc<App>>,
    target: Result<Query<Target>, QueryRejection>,
) -> Result<Json<Value>, Problem> {
    let Query(target) = target.map_err(bad)?;
    let (repo, mut environments) = (target.repo(&app)?, Vec::new());
    for (id, monitor) in app.store.drift_monitors().await? {
        if id.repo.is(&repo) && target.environment.as_ref().is_none_or(|name| name.is(&monitor.environment)) {
            let mut found = render::drift_as_json(&repo, &monitor);
            found["in_progress"] = (!app.store.is_idle(&id).await?).into();
            environments.push(found);
        }
    }
    Ok(envelope(json!({ "environments": environments })))
}

fn envelope(data: Value) -> Json<Value> {
    Json(json!({ "success": true, "data": data, "error": null, "timestamp": Timestamp::now() }))
}

fn bad(cause: impl std::fmt::Display) -> Problem {
    Problem(StatusCode::BAD_REQUEST, format!("{cause:#}"))
}
