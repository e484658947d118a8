//! What a cloud reads to check a run's token.

use std::sync::Arc;

use axum::{Json, extract::State};
use http::StatusCode;
use serde_json::Value;

use crate::{app::App, credentials::issuer::Issuer};

type Answer = Result<Json<Value>, (StatusCode, &'static str)>;

const OFF: (StatusCode, &str) = (StatusCode::NOT_FOUND, "this server issues no tokens: start it with --oidc-key-files");

pub async fn discovery(State(app): State<Arc<App>>) -> Answer {
    app.issuer.as_ref().map(Issuer::discovery).map(Json).ok_or(OFF)
}

pub async fn keys(State(app): State<Arc<App>>) -> Answer {
    app.issuer.as_ref().map(Issuer::keys).map(Json).ok_or(OFF)
}
