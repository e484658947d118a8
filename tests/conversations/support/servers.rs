//! The PostgreSQL and S3 servers that the tests share.

use std::{
    io,
    path::Path,
    process::Command,
    sync::{Arc, Mutex},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    runtime::Runtime,
    sync::watch,
};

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

/// The answer to the `COMMIT` of the next transaction that sends this text never arrives.
#[derive(Clone, Copy)]
pub enum LostAnswer {
    WithTheConnection(&'static str),
    /// The connection stays open.
    InSilence(&'static str),
}

/// A TCP relay to a shared server, which one test can cut without disturbing the others.
pub struct Relay {
    /// The URL that reaches the server through this relay.
    pub url: String,
    is_cut: watch::Sender<bool>,
    trap: Arc<Mutex<Option<LostAnswer>>>,
    _runtime: Runtime,
}

impl Relay {
    pub fn to(server: &str) -> Self {
        let ((runtime, listener), (is_cut, cuts)) = (listen(), watch::channel(false));
        let mut url: url::Url = server.parse().unwrap();
        let port = url.port().unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let trap = Arc::<Mutex<_>>::default();
        let shared = Arc::clone(&trap);
        runtime.spawn(async move {
            while let Ok((mut client, _)) = listener.accept().await {
                let (mut cuts, trap) = (cuts.clone(), shared.clone());
                tokio::spawn(async move {
                    let Ok(upstream) = TcpStream::connect(("127.0.0.1", port)).await else { return };
                    tokio::select! {
                        biased;
                        _ = cuts.wait_for(|is_cut| *is_cut) => {}
                        _ = pass_on(&mut client, upstream, &trap) => {}
                    }
                });
            }
        });
        Self { url: url.as_str().trim_end_matches('/').to_owned(), is_cut, trap, _runtime: runtime }
    }

    pub fn cut(&self) {
        self.is_cut.send_replace(true);
    }

    pub fn lose(&self, answer: LostAnswer) {
        *self.trap.lock().unwrap() = Some(answer);
    }

    pub fn has_lost_the_answer(&self) -> bool {
        self.trap.lock().unwrap().is_none()
    }

    pub fn reconnect(&self) {
        self.is_cut.send_replace(false);
    }
}

async fn pass_on(client: &mut TcpStream, mut upstream: TcpStream, trap: &Mutex<Option<LostAnswer>>) -> io::Result<()> {
    client.set_nodelay(true).and(upstream.set_nodelay(true))?;
    let (mut request, mut answer, mut caught) = (vec![0; 1 << 16], vec![0; 1 << 16], None);
    let lost = loop {
        tokio::select! {
            size = upstream.read(&mut answer) => match size? {
                0 => return Ok(()),
                size => client.write_all(&answer[..size]).await?,
            },
            size = client.read(&mut request) => {
                let sent = &request[..size?];
                if sent.is_empty() {
                    return Ok(());
                }
                upstream.write_all(sent).await?;
                let has = |text: &str| sent.windows(text.len()).any(|bytes| bytes == text.as_bytes());
                let is_due = |(LostAnswer::WithTheConnection(text) | LostAnswer::InSilence(text)): &mut _| has(text);
                caught = caught.or_else(|| trap.lock().unwrap().take_if(is_due));
                if let Some(lost) = caught.filter(|_| has("COMMIT")) {
                    break lost;
                }
            }
        }
    };
    _ = upstream.read(&mut answer).await?;
    if let LostAnswer::InSilence(_) = lost {
        tokio::io::copy(client, &mut tokio::io::sink()).await?;
    }
    Ok(())
}

/// Makes the database at `url` read-only or writable, and ends its sessions, as a failover does.
pub fn fail_over(url: &str, home: &Path, is_read_only: bool) {
    let (server, name) = (required_env("PLANGATE_TEST_POSTGRES"), url.rsplit('/').next().unwrap());
    let mut psql = isolated("psql", home);
    psql.arg(format!("{server}/postgres"));
    psql.args(["--command", &format!("ALTER DATABASE {name} SET default_transaction_read_only = {is_read_only}")]);
    if is_read_only {
        psql.args([
            "--command",
            &format!("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'"),
        ]);
    }
    run(&mut psql);
}
