//! Git and LFS over HTTP for the fake forges, through git's own CGI program. People push straight to the folder.

use std::{
    io::{Seek, Write},
    path::Path,
};

use axum::{
    http::{header, request::Parts},
    response::Response,
};
use base64::prelude::{BASE64_STANDARD, Engine};

use super::{isolated, lfs, run};

const CGI_HEADERS: [(&str, &str); 3] =
    [("content-type", "CONTENT_TYPE"), ("content-encoding", "HTTP_CONTENT_ENCODING"), ("git-protocol", "GIT_PROTOCOL")];

pub fn create_repository(folder: &Path, name: &str) {
    std::fs::create_dir_all(folder).unwrap();
    run(isolated("git", folder).args(["init", "--bare", "--initial-branch=main", &format!("{name}.git")]));
}

/// The user name and the password of the request, with a colon between them. It is empty without a login.
pub fn basic_login(request: &Parts) -> String {
    let login =
        request.headers.get(header::AUTHORIZATION).and_then(|given| given.to_str().ok()?.strip_prefix("Basic "));
    String::from_utf8(BASE64_STANDARD.decode(login.unwrap_or_default()).unwrap()).unwrap()
}

/// The request's path leads from `folder` to the repository.
pub async fn serve(folder: &Path, request: &Parts, body: &[u8]) -> Response {
    let path = request.uri.path();
    if let Some((repository, name)) = path.split_once("/info/lfs/objects/") {
        return lfs::serve(folder, repository, name, request, body);
    }
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(body).and_then(|()| input.rewind()).unwrap();

    let mut cgi = isolated("git", folder);
    cgi.arg("http-backend").stdin(input).env("GIT_PROJECT_ROOT", folder).env("GIT_HTTP_EXPORT_ALL", "1");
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
