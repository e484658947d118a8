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

use super::{
    request,
    response::{ApiError, bad_request},
};
use crate::{
    app::App,
    domain::{
        base::{EnvName, Repo},
        records::ScanRequest,
        rules::ServerConfig,
    },
    forge::Forges,
    handlers::api_requests::ApiRefusal,
    render,
};

#[derive(Deserialize)]
pub struct DriftTarget {
    repository: String,
    #[serde(rename = "type")]
    kind: String,
    environment: Option<EnvName>,
}

impl DriftTarget {
    fn repo(&self, forges: &Forges, config: &ServerConfig) -> Result<Repo, ApiError> {
        let repo = request::repo(&self.kind, &self.repository, forges).map_err(bad_request)?;
        if config.serves(&repo) { Ok(repo) } else { Err(ApiRefusal::NotAllowlisted.into()) }
    }
}

pub async fn detect(State(app): State<Arc<App>>, body: Bytes) -> Result<(StatusCode, Json<Value>), ApiError> {
    let target: DriftTarget = request::parse_json(&body).map_err(bad_request)?;
    let config = app.config.current();
    let repo = target.repo(&app.forges, &config)?;
    let monitored = config.for_repo(&repo).environments().iter().filter(|environment| environment.drift.is_some());
    let environments: Vec<_> = target
        .environment
        .map_or_else(|| monitored.map(|environment| environment.name.clone()).collect(), |name| vec![name]);
    if environments.is_empty() {
        return Err(bad_request(
            "no environment of this repository has a drift setting in repos.yaml: name an environment in `environment`",
        ));
    }
    for environment in environments.clone() {
        app.store.request_scan(&repo, ScanRequest { environment, roots: Vec::new() }).await?;
    }
    Ok((StatusCode::ACCEPTED, envelope(json!({ "environments": environments }))))
}

pub async fn status(
    State(app): State<Arc<App>>,
    target: Result<Query<DriftTarget>, QueryRejection>,
) -> Result<Json<Value>, ApiError> {
    let Query(target) = target.map_err(bad_request)?;
    let repo = target.repo(&app.forges, &app.config.current())?;
    let mut environments = Vec::new();
    for (id, monitor) in app.store.drift_monitors().await? {
        if id.repo.is(&repo) && target.environment.as_ref().is_none_or(|name| name.is(&monitor.environment)) {
            let mut found = render::drift_as_json(&app.config.current().repo_names.current(&repo), &monitor);
            found["in_progress"] = (!app.store.is_idle(&id).await?).into();
            environments.push(found);
        }
    }
    Ok(envelope(json!({ "environments": environments })))
}

fn envelope(data: Value) -> Json<Value> {
    Json(json!({ "success": true, "data": data, "error": null, "timestamp": Timestamp::now() }))
}
