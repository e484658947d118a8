//! `/healthz`, `/readyz` and `/status`, which need no credentials.

use std::sync::Arc;

use axum::{Json, extract::State, http::StatusCode};
use serde_json::{Value, json};

use super::with_db_timeout;
use crate::{app::App, fault::Fault};

type JsonResult = Result<Json<Value>, (StatusCode, Json<Value>)>;

pub async fn alive() -> Json<Value> {
    Json(json!({ "status": "ok" }))
}

pub async fn ready(State(app): State<Arc<App>>) -> JsonResult {
    with_db_timeout(app.store.check_writable(&app.server.id)).await.map_err(unavailable)?;
    Ok(alive().await)
}

pub async fn status(State(app): State<Arc<App>>) -> JsonResult {
    let queue = app.store.queue().await.map_err(unavailable)?;
    let leases = queue.runs.values().filter_map(|run| run.lease());
    Ok(Json(json!({
        "shutting_down": app.server.shutdown.is_cancelled(),
        "in_progress_operations": leases.filter(|lease| lease.server == app.server.id).count(),
        "version": env!("CARGO_PKG_VERSION"),
    })))
}

fn unavailable(fault: Fault) -> (StatusCode, Json<Value>) {
    tracing::warn!(%fault, "not ready");
    (StatusCode::SERVICE_UNAVAILABLE, Json(json!({ "status": "the database takes no writes: see the server's log" })))
}
