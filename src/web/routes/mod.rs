//! The web pages' routes.

mod audit;
mod buttons;
mod pages;

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    middleware::{from_fn_with_state, map_response},
    response::{Html, IntoResponse, Response},
    routing::{get, post},
};
use http::{HeaderValue, StatusCode, header};

use super::{password, session, views};
use crate::{app::App, fault::Fault};

/// Nothing is loaded from elsewhere, and no markup that slipped into a page could run.
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self' \
                      data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn routes(app: Arc<App>) -> Router<Arc<App>> {
    Router::new()
        .route("/", get(pages::environments))
        .route("/pulls/{host}/{owner}/{name}/{number}", get(pages::pull).post(buttons::command))
        .route("/runs/{id}", get(pages::run))
        .route("/runs/{id}/log", get(pages::more_of_log))
        .route("/audit", get(audit::page))
        .route("/audit/export", get(audit::export))
        .route("/applies", post(buttons::switch))
        .route("/auth/callback", get(session::come_back))
        .route("/auth/sign-out", post(session::sign_out))
        .route_layer(from_fn_with_state(app, password::check))
        .route("/static/style.css", get(([(header::CONTENT_TYPE, "text/css")], views::STYLE)))
        .route("/static/log.js", get(([(header::CONTENT_TYPE, "text/javascript")], views::SCRIPT)))
        .layer(map_response(guarded))
}

async fn guarded(mut response: Response) -> Response {
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        // An address may hold a pass.
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// What is sent in place of the page that was asked for.
pub struct PageError(Box<Response>);

impl PageError {
    pub fn to(response: impl IntoResponse) -> Self {
        Self(Box::new(response.into_response()))
    }

    pub fn notice(app: &App, status: StatusCode, title: &str, text: &str) -> Self {
        let layout = views::Layout { prefix: app.web.prefix().to_owned(), ..views::Layout::default() };
        Self::to((status, Html(views::Notice { layout, title, text }.render().unwrap_or_default())))
    }

    /// The same for what does not exist and for what the visitor may not see.
    pub fn not_found(app: &App) -> Self {
        let text = "There is no such page, or it is of a repository that you cannot read. A link in a comment lasts a \
                    week, and a run is kept for 30 days.";
        Self::notice(app, StatusCode::NOT_FOUND, "Nothing here", text)
    }
}

impl From<Fault> for PageError {
    fn from(fault: Fault) -> Self {
        tracing::warn!(%fault, "cannot show a page");
        Self::to((
            StatusCode::SERVICE_UNAVAILABLE,
            "This page cannot be shown now. Try again in a minute. The server's log has the cause.",
        ))
    }
}

impl IntoResponse for PageError {
    fn into_response(self) -> Response {
        *self.0
    }
}

fn show(page: impl Template) -> Result<Html<String>, PageError> {
    Ok(Html(page.render().map_err(Fault::broken)?))
}
