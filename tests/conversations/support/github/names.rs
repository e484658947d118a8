//! Leads a repository's name to its id, and redirects from a name that it had before.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use super::Site;

pub async fn resolve(State(sites): State<[Arc<Site>; 2]>, mut request: Request, next: Next) -> Response {
    let target = request.uri().to_string();
    let by_id = |name: &str, id: u64| {
        let rest = target.strip_prefix(&format!("/api/v3/repos/{name}"))?;
        (rest.is_empty() || rest.starts_with(['/', '?'])).then(|| format!("/api/v3/repositories/{id}{rest}"))
    };
    let repositories = sites.each_ref().map(|site| site.records().repository.clone());
    if let Some(uri) = repositories.iter().find_map(|repository| by_id(&repository.full_name, repository.id)) {
        *request.uri_mut() = uri.parse().unwrap();
    } else if let Some(place) = sites.iter().zip(&repositories).find_map(|(site, now)| by_id(site.first_name, now.id)) {
        // Gitea answers even a write with this status, which most clients repeat as a read.
        return (StatusCode::MOVED_PERMANENTLY, [(header::LOCATION, place)]).into_response();
    }
    next.run(request).await
}
