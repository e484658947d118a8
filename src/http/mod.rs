//! The server's routes.

mod events;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::DefaultBodyLimit,
    routing::{get, post},
};
use serde_json::json;

use crate::app::App;

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/events", post(events::receive).layer(DefaultBodyLimit::max(events::BODY_LIMIT)))
        .route("/healthz", get(async || Json(json!({ "status": "ok" }))))
        .with_state(app)
}
