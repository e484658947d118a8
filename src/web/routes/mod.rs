//! The web pages' routes.

mod audit;
mod buttons;
mod inventory;
mod pages;

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    middleware::{from_fn_with_state, map_response},
    response::{Html, Response},
    routing::{get, post},
};
use http::{HeaderValue, header};

use super::{error::PageError, password, session, views};
use crate::{app::App, fault::Fault};

/// Pages load nothing from other origins, and a script that slipped into a page could not run.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
                                       img-src 'self' data:; form-action 'self'; base-uri 'none'; \
                                       frame-ancestors 'none'";

pub fn routes(app: Arc<App>) -> Router<Arc<App>> {
    Router::new()
        .route("/", get(pages::environments))
        .route("/pulls/{*path}", get(pages::pull).post(buttons::command))
        .route("/runs/{id}", get(pages::run))
        .route("/runs/{id}/log", get(pages::poll_log))
        .route("/inventory", get(inventory::page))
        .route("/audit", get(audit::page))
        .route("/audit/export", get(audit::export))
        .route("/applies", post(buttons::stop_applies))
        .route("/auth/callback", get(session::callback))
        .route("/auth/sign-out", post(session::sign_out))
        .route_layer(from_fn_with_state(app, password::check))
        .route("/static/style.css", get(([(header::CONTENT_TYPE, "text/css")], views::STYLE)))
        .route("/static/log.js", get(([(header::CONTENT_TYPE, "text/javascript")], views::SCRIPT)))
        .layer(map_response(add_security_headers))
}

async fn add_security_headers(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // A page's URL may contain a link token.
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn render_page(page: impl Template) -> Result<Html<String>, PageError> {
    Ok(Html(page.render().map_err(Fault::broken)?))
}
