//! The HTTP server: webhooks, the API, health checks, metrics and the OIDC issuer's documents. The pages are in `web`.

mod api;
mod events;
mod health;
mod issuer;
mod listener;
mod metrics;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::DefaultBodyLimit,
    middleware::from_fn_with_state,
    routing::{get, post},
};
use secrecy::SecretString;

pub use self::listener::Listener;
use crate::{app::App, fault::Fault, web};

pub fn router(app: Arc<App>, api_secret: Option<SecretString>) -> Router {
    Router::new()
        .route("/api/plan", post(api::plan))
        .route("/api/apply", post(api::apply))
        .route("/api/locks", get(api::locks))
        .route("/api/inventory", get(api::inventory))
        .route("/api/drift/detect", post(api::drift::detect))
        .route("/api/drift/status", get(api::drift::status))
        .route_layer(from_fn_with_state(api_secret, api::authorize))
        .route("/events", post(events::receive).layer(DefaultBodyLimit::max(events::BODY_LIMIT)))
        .route("/healthz", get(health::alive))
        .route("/readyz", get(health::ready))
        .route("/status", get(health::status))
        .route("/metrics", get(metrics::totals))
        .route("/.well-known/openid-configuration", get(issuer::discovery))
        .route("/.well-known/jwks.json", get(issuer::keys))
        .merge(web::routes(app.clone()))
        .with_state(app)
}

/// Returns the router for `--metrics-port`.
pub fn metrics_router(app: Arc<App>) -> Router {
    Router::new().route("/metrics", get(metrics::full)).with_state(app)
}

/// Gives up on the database after four seconds. Gitea waits only five for an answer, and would never see a later error.
async fn with_db_timeout<T>(query: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let answer = tokio::time::timeout(Duration::from_secs(4), query).await;
    answer.unwrap_or_else(|_| Err(Fault::outage("the database does not answer")))
}
