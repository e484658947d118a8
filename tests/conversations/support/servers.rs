//! The PostgreSQL and S3 servers that the tests share.

use std::{path::Path, process::Command};

use tokio::{net::TcpStream, runtime::Runtime, sync::watch};

use super::{
    machine::{isolated, required_env, run, unique_name},
    web::listen,
};

/// Creates an empty database, and returns its URL.
pub fn new_database(home: &Path) -> String {
    let (server, name) = (required_env("PLANGATE_TEST_POSTGRES"), unique_name());
    run(isolated("psql", home)
        .arg(format!("{server}/postgres"))
        .args(["--command", &format!("CREATE DATABASE {name}")]));
    format!("{server}/{name}")
}

pub fn s3_login() -> [(&'static str, String); 4] {
    [
        ("AWS_ENDPOINT_URL_S3", required_env("PLANGATE_TEST_S3_URL")),
        ("AWS_REGION", "us-east-1".to_owned()),
        ("AWS_ACCESS_KEY_ID", required_env("PLANGATE_TEST_S3_ACCESS_KEY")),
        ("AWS_SECRET_ACCESS_KEY", required_env("PLANGATE_TEST_S3_SECRET_KEY")),
    ]
}

/// Sends a signed request to the S3 server. `path` starts with the bucket.
pub fn s3(method: &str, path: &str, body: Option<&str>) -> String {
    let [(_, url), _, (_, id), (_, secret)] = s3_login();
    let mut curl = Command::new("curl");
    curl.args([
        "--disable",
        "--silent",
        "--show-error",
        "--fail",
        "--noproxy",
        "*",
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
    ]);
    curl.args(["--user", &format!("{id}:{secret}"), "--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
    curl.args(body.into_iter().flat_map(|body| ["--header", "content-type: text/plain", "--data-raw", body]));
    run(curl.args(["--request", method, &format!("{url}/{path}")]))
}

/// The names below an `s3://` URL, each starting with the bucket.
pub fn s3_files(url: &str) -> Vec<String> {
    let (bucket, prefix) = url.trim_start_matches("s3://").split_once('/').unwrap();
    let listing = s3("GET", &format!("{bucket}?prefix={}", prefix.replace('/', "%2F")), None);
    listing.split("<Key>").skip(1).map(|rest| format!("{bucket}/{}", rest.split_once('<').unwrap().0)).collect()
}

/// A TCP relay to a shared server, which one test can cut without disturbing the others.
pub struct Relay {
    /// The URL that reaches the server through this relay.
    pub url: String,
    is_cut: watch::Sender<bool>,
    _runtime: Runtime,
}

impl Relay {
    pub fn to(server: &str) -> Self {
        let ((runtime, listener), (is_cut, cuts)) = (listen(), watch::channel(false));
        let mut url: url::Url = server.parse().unwrap();
        let port = url.port().unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        runtime.spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let mut cuts = cuts.clone();
                tokio::spawn(async move {
                    let mut upstream = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
                    tokio::select! {
                        biased;
                        _ = cuts.wait_for(|is_cut| *is_cut) => {}
                        _ = tokio::io::copy_bidirectional(&mut client, &mut upstream) => {}
                    }
                });
            }
        });
        Self { url: url.as_str().trim_end_matches('/').to_owned(), is_cut, _runtime: runtime }
    }

    pub fn cut(&self) {
        self.is_cut.send_replace(true);
    }

    pub fn reconnect(&self) {
        self.is_cut.send_replace(false);
    }
}
