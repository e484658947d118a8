//! The cache of one repository's LFS objects, which is filled through the LFS batch API.
//!
//! The `git-lfs` program is not used. It takes its server from `.lfsconfig`, which a pull request writes, and it tells
//! an outage from a missing object only in words.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::File,
    io::{self, Write},
    path::PathBuf,
    time::{Duration, SystemTime},
};

use futures_util::{StreamExt, stream};
use http::{
    StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER},
};
use reqwest::{RequestBuilder, Response};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use url::Url;

use super::Upstream;
use crate::{
    domain::{base::LfsPointer, pull::GitLogin},
    fault::Fault,
};

const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
/// GitHub takes no more objects in one request.
const BATCH_SIZE: usize = 100;
const PARALLEL_DOWNLOADS: usize = 4;
const MAX_RESPONSE_BYTES: usize = 4 << 20;
/// A request fails if the server sends nothing for this long.
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// The objects that could not be downloaded, each with the reason.
pub type Missing = BTreeMap<LfsPointer, String>;

pub struct LfsCache {
    /// The folder has the layout of `git-lfs`, which therefore finds the objects through a checkout's alternates.
    pub(super) dir: PathBuf,
    client: reqwest::Client,
    downloading: tokio::sync::Mutex<()>,
}

struct Server<'a> {
    url: Url,
    login: Option<&'a GitLogin>,
    is_forge: bool,
}

#[derive(Clone)]
enum DownloadError {
    Refused(String),
    /// The server is down or busy.
    Unavailable(String),
    /// The cache cannot be written.
    Disk(Fault),
}

#[derive(Deserialize)]
struct BatchResponse {
    objects: Vec<Object>,
}

#[derive(Deserialize)]
struct Object {
    oid: String,
    actions: Option<Actions>,
    error: Option<ObjectError>,
}

#[derive(Deserialize)]
struct Actions {
    download: Option<Download>,
}

#[derive(Deserialize)]
struct Download {
    href: Url,
    header: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct ObjectError {
    code: u16,
}

impl LfsCache {
    pub(super) fn new(dir: PathBuf, client: reqwest::Client) -> Self {
        Self { dir, client, downloading: tokio::sync::Mutex::default() }
    }

    pub(super) fn path_of(&self, pointer: &LfsPointer) -> PathBuf {
        let oid = pointer.oid();
        self.dir.join("objects").join(&oid[..2]).join(&oid[2..4]).join(oid)
    }

    /// Downloads the objects that the cache lacks. The repository's own server is asked first. A pull request can
    /// choose the server at `lfs_url`, so that server is asked for the rest without credentials.
    pub async fn fetch(
        &self,
        upstream: &Upstream,
        lfs_url: Option<&str>,
        pointers: BTreeSet<&LfsPointer>,
    ) -> Result<Missing, Fault> {
        let mut wanted: Vec<_> = pointers.into_iter().filter(|pointer| !self.touch(pointer)).collect();
        if wanted.is_empty() {
            return Ok(Missing::new());
        }
        let _guard = self.downloading.lock().await;
        let mut missing: Missing =
            wanted.iter().map(|pointer| ((*pointer).clone(), "the repository has no LFS server".to_owned())).collect();
        let own = format!("{}.git/info/lfs", upstream.url.trim_end_matches('/').trim_end_matches(".git"));
        let own = Server::at(&own, upstream.login.as_ref(), upstream.is_forge);
        for server in own.into_iter().chain(lfs_url.and_then(|url| Server::at(url, None, false))) {
            wanted.retain(|pointer| !self.touch(pointer));
            for batch in wanted.chunks(BATCH_SIZE) {
                for (pointer, failure) in self.download_batch(&server, batch).await {
                    let reason = match failure {
                        DownloadError::Disk(fault) => return Err(fault),
                        DownloadError::Unavailable(reason) if server.is_forge => {
                            return Err(Fault::outage(format!("cannot fetch from Git LFS: {reason}")));
                        }
                        DownloadError::Unavailable(reason) | DownloadError::Refused(reason) => reason,
                    };
                    missing.insert(pointer, reason);
                }
            }
        }
        missing.retain(|pointer, _| !self.touch(pointer));
        Ok(missing)
    }

    /// Marks the object as used, and returns whether the cache has it.
    fn touch(&self, pointer: &LfsPointer) -> bool {
        let Ok(file) = File::open(self.path_of(pointer)) else { return false };
        file.metadata().is_ok_and(|found| found.len() == pointer.size) && file.set_modified(SystemTime::now()).is_ok()
    }

    pub(super) fn remove_unused(&self, before: SystemTime) {
        for found in walkdir::WalkDir::new(&self.dir).into_iter().flatten().filter(|found| found.file_type().is_file())
        {
            if found.path().metadata().and_then(|found| found.modified()).is_ok_and(|used| used < before) {
                _ = std::fs::remove_file(found.path());
            }
        }
    }

    /// Returns the objects that could not be downloaded.
    async fn download_batch(&self, server: &Server<'_>, pointers: &[&LfsPointer]) -> Vec<(LfsPointer, DownloadError)> {
        let answer = &self.request_batch(server, pointers).await;
        let owned: Vec<LfsPointer> = pointers.iter().copied().cloned().collect();
        let downloads = stream::iter(owned).map(|pointer| async move {
            let downloaded = match answer {
                Ok(answer) => self.download(server, answer, &pointer).await,
                Err(failure) => Err(failure.clone()),
            };
            downloaded.err().map(|failure| (pointer, failure))
        });
        downloads.buffer_unordered(PARALLEL_DOWNLOADS).collect::<Vec<_>>().await.into_iter().flatten().collect()
    }

    async fn request_batch(
        &self,
        server: &Server<'_>,
        pointers: &[&LfsPointer],
    ) -> Result<BatchResponse, DownloadError> {
        let objects: Vec<_> =
            pointers.iter().map(|wanted| json!({ "oid": wanted.oid(), "size": wanted.size })).collect();
        let body = json!({ "operation": "download", "transfers": ["basic"], "objects": objects });
        let request = self.client.post(format!("{}/objects/batch", server.url.as_str().trim_end_matches('/')));
        let request = request.header(ACCEPT, MEDIA_TYPE).header(CONTENT_TYPE, MEDIA_TYPE).body(body.to_string());
        let mut response = send(server.sign_in(request)).await?;
        let mut text = Vec::new();
        while text.len() <= MAX_RESPONSE_BYTES
            && let Some(chunk) = with_read_timeout(response.chunk()).await?
        {
            text.extend(chunk);
        }
        serde_json::from_slice(&text)
            .map_err(|_| DownloadError::refused("the response is not a valid LFS batch response"))
    }

    async fn download(
        &self,
        server: &Server<'_>,
        answer: &BatchResponse,
        pointer: &LfsPointer,
    ) -> Result<(), DownloadError> {
        let object = answer.objects.iter().find(|object| object.oid == pointer.oid());
        if let Some(error) = object.and_then(|object| object.error.as_ref()) {
            return Err(DownloadError::of_status(StatusCode::from_u16(error.code).unwrap_or(StatusCode::NOT_FOUND)));
        }
        let Download { href, header } = object
            .and_then(|object| object.actions.as_ref()?.download.as_ref())
            .ok_or_else(|| DownloadError::refused("the LFS server does not offer the object"))?;
        let headers = || header.iter().flatten();
        let mut request = headers().fold(self.client.get(href.clone()), |get, (name, value)| get.header(name, value));
        if href.origin() == server.url.origin() && !headers().any(|(name, _)| AUTHORIZATION == name.as_str()) {
            request = server.sign_in(request);
        }
        self.store(send(request).await?, pointer).await
    }

    /// Stores the object atomically, and only if its content is what the pointer names.
    async fn store(&self, mut response: Response, pointer: &LfsPointer) -> Result<(), DownloadError> {
        let path = self.path_of(pointer);
        std::fs::create_dir_all(path.parent().unwrap_or(&self.dir))?;
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        let mut hasher = Sha256::new();
        let mut size = 0;
        while size <= pointer.size
            && let Some(chunk) = with_read_timeout(response.chunk()).await?
        {
            size += chunk.len() as u64;
            hasher.update(&chunk);
            file.write_all(&chunk)?;
        }
        if size != pointer.size || hex::encode(hasher.finalize()) != pointer.oid() {
            return Err(DownloadError::refused("the LFS server sent other content than the pointer names"));
        }
        Ok(file.persist(path).map(drop).map_err(io::Error::from)?)
    }
}

impl<'a> Server<'a> {
    fn at(url: &str, login: Option<&'a GitLogin>, is_forge: bool) -> Option<Self> {
        let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "https" | "http"))?;
        Some(Self { url, login, is_forge })
    }

    /// The client drops this header when it is redirected to another host or port.
    fn sign_in(&self, request: RequestBuilder) -> RequestBuilder {
        match self.login {
            Some(login) => request.basic_auth(login.user, Some(login.token.expose_secret())),
            None => request,
        }
    }
}

async fn send(request: RequestBuilder) -> Result<Response, DownloadError> {
    let response = with_read_timeout(request.send()).await?;
    match response.status() {
        status if status.is_success() => Ok(response),
        _ if response.headers().contains_key(RETRY_AFTER) => {
            Err(DownloadError::Unavailable("the LFS server is busy".into()))
        }
        status => Err(DownloadError::of_status(status)),
    }
}

/// Waits for one step of a request. An error leaves out the URL, because the URL of a download is often signed.
async fn with_read_timeout<T>(step: impl Future<Output = reqwest::Result<T>>) -> Result<T, DownloadError> {
    match tokio::time::timeout(READ_TIMEOUT, step).await {
        Ok(Ok(done)) => Ok(done),
        Ok(Err(error)) if error.is_builder() || error.is_redirect() => Err(DownloadError::refused(error.without_url())),
        Ok(Err(error)) => Err(DownloadError::Unavailable(error.without_url().to_string())),
        Err(_) => Err(DownloadError::Unavailable("the LFS server does not answer".to_owned())),
    }
}

impl DownloadError {
    fn refused(reason: impl ToString) -> Self {
        Self::Refused(reason.to_string())
    }

    /// In the LFS API, 501, 507 and 509 stand for a missing feature or a quota that is used up, which will not pass.
    fn of_status(status: StatusCode) -> Self {
        let reason = format!("the LFS server answered {status}");
        match status.as_u16() {
            501 | 507 | 509 => Self::Refused(reason),
            408 | 429 | 500.. => Self::Unavailable(reason),
            _ => Self::Refused(reason),
        }
    }
}

impl From<io::Error> for DownloadError {
    fn from(error: io::Error) -> Self {
        Self::Disk(error.into())
    }
}
