//! octocrab on top of our own HTTP client.
//!
//! octocrab builds the requests and reads the responses. Its own HTTP stack is compiled out, because that stack
//! retries writes and keeps one token for good. [`HttpClient`] sends each request instead, with the token of the moment.

use std::{error::Error, path::PathBuf, sync::Arc};

use bytes::Bytes;
use http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::BodyExt;
use octocrab::{AuthState, FromResponse, OctoBody, Octocrab, OctocrabBuilder, Page, auth::AppAuth};
use secrecy::SecretString;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::app::Installation;
use crate::{
    fault::Fault,
    forge::client::{HttpClient, MAX_PAGES, Response, StatusError, get_request, root_cause, unreadable},
};

/// The most items that GitHub puts on one page.
pub const PAGE_SIZE: u8 = 100;
const API_VERSION: &str = "2022-11-28";

/// One of GitHub's APIs, as one account.
#[derive(Clone)]
pub struct Api {
    pub octocrab: Octocrab,
    pub http: Arc<HttpClient>,
    tokens: TokenSource,
}

/// Where each request's token comes from.
#[derive(Clone)]
pub enum TokenSource {
    Fixed(SecretString),
    /// The file is read for each request, since another program keeps it fresh.
    File(PathBuf),
    App(Arc<AppAuth>),
    Installation(Arc<Installation>),
}

impl TokenSource {
    pub async fn token(&self) -> Result<SecretString, Fault> {
        match self {
            Self::Fixed(token) => Ok(token.clone()),
            Self::File(path) => match tokio::fs::read_to_string(path).await {
                // Some editors on Windows start a file with a byte order mark.
                Ok(text) => Ok(text.trim_start_matches('\u{feff}').trim().into()),
                Err(error) => Err(Fault::outage(format!("cannot read the bot's token file: {error}"))),
            },
            Self::App(app) => app.generate_bearer_token().map(Into::into).map_err(Fault::outage),
            Self::Installation(installation) => installation.token().await,
        }
    }
}

impl Api {
    pub fn new(client: &reqwest::Client, base_url: &str, tokens: TokenSource) -> Self {
        let http = Arc::new(HttpClient::new(client, base_url));
        let service = tower::service_fn({
            let (http, tokens) = (http.clone(), tokens.clone());
            move |request| send(http.clone(), tokens.clone(), request)
        });
        let Ok(octocrab) = OctocrabBuilder::new_empty().with_service(service).with_auth(AuthState::None).build();
        Self { octocrab, http, tokens }
    }

    /// Reads a route into a type of our own, where octocrab's model does not fit.
    pub async fn get<T: FromResponse>(&self, route: &str) -> octocrab::Result<T> {
        self.octocrab.get(route, None::<&()>).await
    }

    /// The answer is 304 if the route still has `etag`, and then does not count against the rate limit.
    pub async fn get_if_changed(&self, route: &str, etag: Option<&str>) -> Result<Response, Fault> {
        send_with_token(&self.http, &self.tokens, get_request(route, etag)?).await
    }

    pub async fn first_page<T: DeserializeOwned>(&self, route: &str) -> octocrab::Result<Page<T>> {
        self.get(&format!("{route}?per_page={PAGE_SIZE}")).await
    }

    /// The items of `page` and of all later pages. octocrab's function of this name has no limit on their number.
    pub async fn all_pages<T: DeserializeOwned>(&self, mut page: Page<T>) -> Result<Vec<T>, Fault> {
        let mut all = Vec::new();
        for _ in 0..MAX_PAGES {
            if page.items.is_empty() {
                return Ok(all);
            }
            all.append(&mut page.items);
            let Some(next) = &page.next else { return Ok(all) };
            page = self.get(route_of_link(next)).await?;
        }
        Err(Fault::Broken(format!("GitHub lists more than {MAX_PAGES} pages")))
    }
}

/// A proxy may serve Enterprise Server under a path of its own, and leave that path out of the links to later pages.
fn route_of_link(link: &Uri) -> &str {
    let path = link.path_and_query().map_or("/", |path| path.as_str());
    path.strip_prefix("/api/v3").unwrap_or(path)
}

/// GitHub's schema lets a user's `gravatar_id` be null, and octocrab's models then refuse the whole answer.
fn without_null_gravatar(body: Bytes) -> Bytes {
    fn fill(value: &mut Value) {
        if let Some(id @ Value::Null) = value.get_mut("gravatar_id") {
            *id = "".into();
        }
        match value {
            Value::Object(fields) => fields.values_mut().for_each(fill),
            Value::Array(items) => items.iter_mut().for_each(fill),
            _ => {}
        }
    }
    let Ok(mut answer) = serde_json::from_slice::<Value>(&body) else { return body };
    fill(&mut answer);
    answer.to_string().into()
}

/// Sends one request for octocrab. The error is a [`Fault`] or a [`StatusError`], which octocrab passes on unchanged.
async fn send(
    http: Arc<HttpClient>,
    tokens: TokenSource,
    request: Request<OctoBody>,
) -> Result<http::Response<OctoBody>, Box<dyn Error + Send + Sync>> {
    let (parts, body) = request.into_parts();
    let response =
        send_with_token(&http, &tokens, Request::from_parts(parts, body.collect().await?.to_bytes())).await?;
    response.success()?;
    let mut converted = http::Response::new(without_null_gravatar(response.body).into());
    *converted.status_mut() = response.status;
    *converted.headers_mut() = response.headers;
    Ok(converted)
}

async fn send_with_token(
    http: &HttpClient,
    tokens: &TokenSource,
    mut request: Request<Bytes>,
) -> Result<Response, Fault> {
    request.headers_mut().insert("x-github-api-version", HeaderValue::from_static(API_VERSION));
    let response = http.send(request, &tokens.token().await?).await?;
    if let (StatusCode::UNAUTHORIZED, TokenSource::Installation(installation)) = (response.status, tokens) {
        installation.forget_token().await;
    }
    response.authorized()
}

/// The response with which GitHub has refused a request, if that is why `error` came about.
pub fn status_error(error: &octocrab::Error) -> Option<&StatusError> {
    error.source()?.downcast_ref()
}

/// Returns `None` if GitHub has refused the request with one of `statuses`.
pub fn none_on<T>(statuses: &[StatusCode], result: octocrab::Result<T>) -> Result<Option<T>, Fault> {
    match result {
        Err(error) if status_error(&error).is_some_and(|refusal| statuses.contains(&refusal.status)) => Ok(None),
        result => Ok(Some(result?)),
    }
}

pub fn if_found<T>(result: octocrab::Result<T>) -> Result<Option<T>, Fault> {
    none_on(&[StatusCode::NOT_FOUND], result)
}

/// GitHub answers 403 or 404 for what the bot may not see.
pub fn if_visible<T>(result: octocrab::Result<T>) -> Result<Option<T>, Fault> {
    none_on(&[StatusCode::FORBIDDEN, StatusCode::NOT_FOUND], result)
}

impl From<octocrab::Error> for Fault {
    fn from(error: octocrab::Error) -> Self {
        let cause = format!("GitHub's answer cannot be read: {error}");
        match &error {
            octocrab::Error::Json { source, .. } => unreadable(source.inner(), cause),
            octocrab::Error::Serde { source, .. } => unreadable(source, cause),
            _ => match error.source().and_then(|source| source.downcast_ref::<Self>()) {
                Some(fault) => fault.clone(),
                // Some of octocrab's own messages carry a backtrace.
                None => Self::Broken(root_cause(&error)),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_to_the_next_page_is_a_route_below_the_api() {
        for link in
            ["https://api.github.com/app/installations?page=2", "http://ghe.test/api/v3/app/installations?page=2"]
        {
            assert_eq!(route_of_link(&link.parse().unwrap()), "/app/installations?page=2");
        }
    }
}
