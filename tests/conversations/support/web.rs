//! A web server that serves what a test gives it, and records its requests. It stands in for mirrors and for Slack.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{Cursor, Write},
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode, header, request::Parts},
    response::IntoResponse,
};
use axum_server::tls_rustls::{RustlsConfig, from_tcp_rustls};
use serde_json::Value;
use tokio::{net::TcpListener, runtime::Runtime};
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

pub struct Web {
    pub url: String,
    site: Arc<Mutex<Site>>,
    _server: Runtime,
}

#[derive(Default)]
struct Site {
    pages: BTreeMap<String, Bytes>,
    /// Each status answers the next request whose path ends with the text beside it.
    failures: VecDeque<(String, StatusCode)>,
    received: Vec<Received>,
}

#[derive(Clone)]
pub struct Received {
    pub path: String,
    pub headers: HeaderMap,
    pub body: Value,
    pub text: String,
}

/// A certificate for 127.0.0.1 and its key, in PEM.
pub struct Certificate {
    pub chain: String,
    pub key: String,
}

impl Certificate {
    pub fn self_signed() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        Self { chain: made.cert.pem(), key: made.signing_key.serialize_pem() }
    }
}

impl Web {
    pub fn start() -> Self {
        Self::start_with(None)
    }

    pub fn start_with(certificate: Option<&Certificate>) -> Self {
        let (site, (server, listener)) = (Arc::<Mutex<Site>>::default(), listen());
        let (address, routes) =
            (listener.local_addr().unwrap(), Router::new().fallback(answer).with_state(site.clone()));
        let Some(Certificate { chain, key }) = certificate else {
            server.spawn(axum::serve(listener, routes).into_future());
            return Self { url: format!("http://{address}"), site, _server: server };
        };
        let tls = server.block_on(RustlsConfig::from_pem(chain.clone().into(), key.clone().into())).unwrap();
        server.spawn(async { from_tcp_rustls(listener.into_std()?, tls)?.serve(routes.into_make_service()).await });
        Self { url: format!("https://{address}"), site, _server: server }
    }

    pub fn serve(&self, path: &str, content: impl Into<Bytes>) {
        self.site.lock().unwrap().pages.insert(path.to_owned(), content.into());
    }

    pub fn fail_once(&self, status: u16) {
        self.fail_once_at("", status);
    }

    pub fn fail_once_at(&self, end: &str, status: u16) {
        self.site.lock().unwrap().failures.push_back((end.to_owned(), status.try_into().unwrap()));
    }

    /// The requests whose path ends with `end`, oldest first.
    pub fn received(&self, end: &str) -> Vec<Received> {
        self.site.lock().unwrap().received.iter().filter(|request| request.path.ends_with(end)).cloned().collect()
    }
}

/// Returns a new runtime, so that test bodies need no `await`, and a listener on a free loopback port.
pub fn listen() -> (Runtime, TcpListener) {
    listen_on("127.0.0.1")
}

pub(super) fn listen_on(host: &str) -> (Runtime, TcpListener) {
    let server = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let listener = server.block_on(TcpListener::bind((host, 0))).unwrap();
    (server, listener)
}

async fn answer(
    State(site): State<Arc<Mutex<Site>>>,
    request: Parts,
    body: Bytes,
) -> Result<impl IntoResponse, StatusCode> {
    let (mut site, path) = (site.lock().unwrap(), request.uri.path());
    site.received.push(Received {
        path: path.to_owned(),
        headers: request.headers,
        body: serde_json::from_slice(&body).unwrap_or_default(),
        text: String::from_utf8_lossy(&body).into_owned(),
    });
    site.failures.pop_front_if(|(end, _)| path.ends_with(end.as_str())).map_or(Ok(()), |(_, status)| Err(status))?;
    let kind = if path.ends_with(".zip") { "application/zip" } else { "application/json" };
    Ok(([(header::CONTENT_TYPE, kind)], site.pages.get(path).ok_or(StatusCode::NOT_FOUND)?.clone()))
}

/// An archive of one program.
pub fn zipped(name: &str, program: &[u8]) -> Vec<u8> {
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    archive
        .start_file(
            name,
            SimpleFileOptions::default().compression_method(CompressionMethod::Stored).unix_permissions(0o755),
        )
        .unwrap();
    archive.write_all(program).unwrap();
    archive.finish().unwrap().into_inner()
}

/// This machine's platform as releases and providers name it, such as `linux_amd64`.
pub fn platform() -> String {
    let arch = if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" };
    format!("{}_{arch}", if cfg!(target_os = "macos") { "darwin" } else { "linux" })
}

/// A new private key, in PEM.
pub fn rsa_key() -> String {
    rcgen::KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap().serialize_pem()
}
