//! The server's routes.

mod api;
mod events;
mod health;
mod listener;

use std::sync::Arc;

use axum::{
    Router,
    extract::DefaultBodyLimit,
    middleware::from_fn_with_state,
    routing::{get, post},
};
use secrecy::SecretString;

pub use self::listener::Listener;
use crate::app::App;

pub fn router(app: Arc<App>, api_secret: Option<SecretString>) -> Router {
    Router::new()
        .route("/api/plan", post(api::plan))
        .route("/api/apply", post(api::apply))
        .route("/api/locks", get(api::locks))
        .route_layer(from_fn_with_state(api_secret, api::authorize))
        .route("/events", post(events::receive).layer(DefaultBodyLimit::max(events::BODY_LIMIT)))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/status", get(health::status))
        .with_state(app)
}
