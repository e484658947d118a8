//! Fetching over HTTP, through git's own CGI program. People push straight to the folder.

use std::{
    io::{Seek, Write},
    path::Path,
    sync::Arc,
};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
    routing::any,
};
use base64::{Engine, prelude::BASE64_STANDARD};

use super::{Site, lfs};
use crate::support::machine::{isolated, run};

const CGI_HEADERS: [(&str, &str); 3] =
    [("content-type", "CONTENT_TYPE"), ("content-encoding", "HTTP_CONTENT_ENCODING"), ("git-protocol", "GIT_PROTOCOL")];

#[derive(Clone)]
pub struct GitRequest {
    pub path: String,
    pub has_credentials: bool,
}

pub fn create_repository(folder: &Path, name: &str) {
    std::fs::create_dir_all(folder).unwrap();
    run(isolated("git", folder).args(["init", "--bare", "--initial-branch=main", &format!("{name}.git")]));
}

pub fn routes() -> Router<Arc<Site>> {
    Router::new().route("/acme/{name}/{*rest}", any(serve)).route("/public/{name}/{*rest}", any(serve))
}

async fn serve(State(site): State<Arc<Site>>, request: Parts, body: Bytes) -> Response {
    let login =
        request.headers.get(header::AUTHORIZATION).and_then(|given| given.to_str().ok()?.strip_prefix("Basic "));
    let login = String::from_utf8(BASE64_STANDARD.decode(login.unwrap_or_default()).unwrap()).unwrap();
    let path = request.uri.path();
    site.git_requests.lock().unwrap().push(GitRequest { path: path.to_owned(), has_credentials: !login.is_empty() });
    if !path.starts_with("/public/") && !site.accepts_token(login.trim_start_matches("x-access-token:"), false) {
        return (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Basic realm=\"GitHub\"")]).into_response();
    }
    if let Some((repository, name)) = path.split_once("/info/lfs/objects/") {
        return lfs::serve(&site, repository, name, &request, &body);
    }
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(&body).and_then(|()| input.rewind()).unwrap();

    let mut cgi = isolated("git", &site.folder);
    cgi.arg("http-backend").stdin(input).env("GIT_PROJECT_ROOT", &site.folder).env("GIT_HTTP_EXPORT_ALL", "1");
    cgi.env("REQUEST_METHOD", request.method.as_str()).env("PATH_INFO", request.uri.path());
    cgi.env("QUERY_STRING", request.uri.query().unwrap_or_default());
    cgi.envs(
        CGI_HEADERS.iter().filter_map(|(name, variable)| Some((variable, request.headers.get(*name)?.to_str().ok()?))),
    );
    response_of(&tokio::process::Command::from(cgi).output().await.unwrap().stdout)
}

fn response_of(output: &[u8]) -> Response {
    let end = output.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap();
    let headers = str::from_utf8(&output[..end]).unwrap().lines().filter_map(|line| line.split_once(": "));
    let response = headers.fold(Response::builder(), |response, (name, value)| match name {
        "Status" => response.status(&value[..3]),
        _ => response.header(name, value),
    });
    response.body(output[end + 4..].to_vec().into()).unwrap()
}
