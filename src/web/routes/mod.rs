//! The web pages' routes. Each loads the data for the view of the same name.

mod activity;
mod audit;
mod buttons;
mod environments;
mod middleware;
mod pull;
mod root;
mod run;

use std::sync::Arc;

use askama::Template;
use axum::{
    Router,
    middleware::{from_fn_with_state, map_response},
    response::Html,
    routing::{get, post},
};
use http::header;

use super::{error::PageError, session, views};
use crate::{app::App, domain::base::Repo, fault::Fault};

pub fn routes(app: Arc<App>) -> Router<Arc<App>> {
    Router::new()
        .route("/", get(environments::page))
        .route("/inventory", get(environments::page))
        .route("/queue", get(activity::page))
        .route("/roots/{*repo}", get(root::page))
        .route("/pulls/{*path}", get(pull::page).post(buttons::press))
        .route("/confirm/{*path}", get(buttons::ask))
        .route("/runs/{id}", get(run::page))
        .route("/runs/{id}/log", get(run::poll_log))
        .route("/audit", get(audit::page))
        .route("/audit/export", get(audit::export))
        .route("/applies", post(buttons::stop_applies))
        .route("/auth/sign-in", get(session::sign_in))
        .route("/auth/callback", get(session::callback))
        .route("/auth/sign-out", post(session::sign_out))
        .fallback(async || PageError::not_found())
        .layer(from_fn_with_state(app, middleware::identify_and_render_notices))
        .route("/static/style.css", get(([(header::CONTENT_TYPE, "text/css")], views::STYLE)))
        .route("/static/live.js", get(([(header::CONTENT_TYPE, "text/javascript")], views::SCRIPT)))
        .layer(map_response(middleware::add_security_headers))
}

fn render_page(page: impl Template) -> Result<Html<String>, PageError> {
    Ok(Html(page.render().map_err(Fault::broken)?))
}

/// A page's address has the repository's stored name. Its current name works too, unless that is another's stored name.
async fn stored_repo(app: &App, name: Repo) -> Result<Repo, Fault> {
    let stored = app.config.current().repo_names.stored(&name);
    let is_current_name = stored != name && app.store.forge_id(&name).await?.is_none();
    Ok(if is_current_name { stored } else { name })
}
