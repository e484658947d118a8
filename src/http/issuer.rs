//! The discovery document and the public keys, which a cloud reads to verify a run's OIDC token.

use std::sync::Arc;

use axum::{Json, extract::State};
use http::StatusCode;
use serde_json::Value;

use crate::{app::App, credentials::issuer::Issuer};

type JsonResult = Result<Json<Value>, (StatusCode, &'static str)>;

const NO_ISSUER: (StatusCode, &str) =
    (StatusCode::NOT_FOUND, "this server issues no tokens: start it with --oidc-key-files");

pub async fn discovery(State(app): State<Arc<App>>) -> JsonResult {
    app.issuer.as_deref().map(Issuer::discovery).map(Json).ok_or(NO_ISSUER)
}

pub async fn keys(State(app): State<Arc<App>>) -> JsonResult {
    app.issuer.as_deref().map(Issuer::keys).map(Json).ok_or(NO_ISSUER)
}
