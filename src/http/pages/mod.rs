//! The web pages' routes.

mod audit;
mod buttons;
mod password;
mod session;
mod views;
mod visitor;

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    middleware::{from_fn_with_state, map_response},
    response::{Html, IntoResponse, Response},
    routing::{get, post},
};
use http::{HeaderValue, StatusCode, header};

use crate::{app::App, fault::Fault, render::pages};

/// Nothing is loaded from elsewhere, and no markup that slipped into a page could run.
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src 'self' \
                      data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn routes(app: Arc<App>) -> Router<Arc<App>> {
    Router::new()
        .route("/", get(views::environments))
        .route("/pulls/{host}/{owner}/{name}/{number}", get(views::pull).post(buttons::command))
        .route("/runs/{id}", get(views::run))
        .route("/runs/{id}/log", get(views::more_of_log))
        .route("/audit", get(audit::page))
        .route("/audit/export", get(audit::export))
        .route("/applies", post(buttons::switch))
        .route("/auth/callback", get(session::come_back))
        .route("/auth/sign-out", post(session::sign_out))
        .route_layer(from_fn_with_state(app, password::check))
        .route("/static/style.css", get(([(header::CONTENT_TYPE, "text/css")], pages::STYLE)))
        .route("/static/log.js", get(([(header::CONTENT_TYPE, "text/javascript")], pages::SCRIPT)))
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
pub struct Detour(Box<Response>);

impl Detour {
    fn to(response: impl IntoResponse) -> Self {
        Self(Box::new(response.into_response()))
    }

    fn notice(app: &App, status: StatusCode, title: &str, text: &str) -> Self {
        let frame = pages::Frame { prefix: app.web.prefix().to_owned(), ..pages::Frame::default() };
        Self::to((status, Html(pages::Notice { frame, title, text }.render().unwrap_or_default())))
    }

    /// The same for what does not exist and for what the visitor may not see.
    fn not_found(app: &App) -> Self {
        let text = "There is no such page, or it is of a repository that you cannot read. A link in a comment lasts a \
                    week, and a run is kept for 30 days.";
        Self::notice(app, StatusCode::NOT_FOUND, "Nothing here", text)
    }
}

impl From<Fault> for Detour {
    fn from(fault: Fault) -> Self {
        tracing::warn!(%fault, "cannot show a page");
        Self::to((
            StatusCode::SERVICE_UNAVAILABLE,
            "This page cannot be shown now. Try again in a minute. The server's log has the cause.",
        ))
    }
}

impl IntoResponse for Detour {
    fn into_response(self) -> Response {
        *self.0
    }
}

fn show(page: impl Template) -> Result<Html<String>, Detour> {
    Ok(Html(page.render().map_err(Fault::broken)?))
}
