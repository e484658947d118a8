//! Who may fetch what over HTTP.

use std::sync::Arc;

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
    routing::any,
};

use super::Site;
use crate::support::git_http;

#[derive(Clone)]
pub struct GitRequest {
    pub path: String,
    pub has_credentials: bool,
}

pub fn routes() -> Router<Arc<Site>> {
    Router::new().route("/acme/{name}/{*rest}", any(serve)).route("/public/{name}/{*rest}", any(serve))
}

async fn serve(State(site): State<Arc<Site>>, request: Parts, body: Bytes) -> Response {
    let login = git_http::basic_login(&request);
    let path = request.uri.path();
    site.git_requests.lock().unwrap().push(GitRequest { path: path.to_owned(), has_credentials: !login.is_empty() });
    if !path.starts_with("/public/") && !site.accepts_token(login.trim_start_matches("x-access-token:"), false) {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"GitHub\"")]).into_response();
    }
    git_http::serve(&site.folder, &request, &body).await
}
