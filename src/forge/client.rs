//! The HTTP client under every forge's API. Each request has a deadline and is sent once, a rate limit pauses all
//! requests, and every failure that will pass becomes a [`Fault::Outage`].

use std::{sync::Mutex, time::Duration};

use bytes::Bytes;
use http::{
    HeaderMap, Method, Request, StatusCode,
    header::{CONTENT_TYPE, USER_AGENT},
};
use jiff::Timestamp;
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;

use crate::{fault::Fault, system::sync::lock};

const DEADLINE: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 4;
const MAX_RATE_LIMIT_WAIT: Duration = Duration::from_secs(3600);
/// How long to pause for a rate limit whose end the forge does not state.
const DEFAULT_RATE_LIMIT_WAIT: Duration = Duration::from_secs(60);
/// A list with more pages than this is taken for one that never ends.
pub const MAX_PAGES: usize = 1000;

/// A forge counts calls for each account, so each account needs a client of its own.
pub struct HttpClient {
    client: reqwest::Client,
    base_url: String,
    /// How many calls are left, according to the latest response.
    remaining: Mutex<Option<u64>>,
    paused_until: Mutex<Instant>,
}

/// A response that is neither an outage nor a rate limit.
pub struct Response {
    /// The request's method and route, for error messages.
    call: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
}

/// A response whose status is not a success.
#[derive(Debug, thiserror::Error)]
#[error("the forge answered {status} to {call}: {message:.300}")]
pub struct StatusError {
    pub call: String,
    pub status: StatusCode,
    /// The forge's own explanation.
    pub message: String,
}

impl HttpClient {
    /// `client` must follow no redirect. It would turn a write into a read, which succeeds and changes nothing.
    pub fn new(client: &reqwest::Client, base_url: &str) -> Self {
        Self {
            client: client.clone(),
            base_url: base_url.to_owned(),
            remaining: Mutex::default(),
            paused_until: Mutex::new(Instant::now()),
        }
    }

    pub fn rate_limit_remaining(&self) -> Option<u64> {
        *lock(&self.remaining)
    }

    /// Only the path and the query of the request's URI are used, so a link in a response cannot lead the token to
    /// another host. The same goes for a redirect, such as that from the old name of a repository.
    pub async fn send(&self, mut request: Request<Bytes>, token: &SecretString) -> Result<Response, Fault> {
        for _ in 0..MAX_REDIRECTS {
            let response = self.send_once(request.clone(), token).await?;
            // The forge has not acted on a request that it redirects, so a write may be repeated at the new place.
            match header(&response.headers, "location").and_then(|place| place.parse().ok()) {
                Some(place) if response.status.is_redirection() => *request.uri_mut() = place,
                _ => return Ok(response),
            }
        }
        Err(Fault::outage("the forge redirects a request again and again: give its present address in the flags"))
    }

    /// Returns `None` if the forge refuses the token. For a person's token that is no outage, as it is for the bot's.
    pub async fn get_unless_refused(&self, route: &str, token: &SecretString) -> Result<Option<Response>, Fault> {
        let response = self.send(get_request(route, None)?, token).await?;
        Ok((response.status != StatusCode::UNAUTHORIZED).then_some(response))
    }

    async fn send_once(&self, request: Request<Bytes>, token: &SecretString) -> Result<Response, Fault> {
        let pause = lock(&self.paused_until).saturating_duration_since(Instant::now());
        if !pause.is_zero() {
            return Err(rate_limited(pause));
        }
        let (request, body) = request.into_parts();
        let route = route_within(&self.base_url, &request.uri);
        let call = format!("{} {route}", request.method);
        let request = self.client.request(request.method, format!("{}{route}", self.base_url)).headers(request.headers);
        let request = request.header(USER_AGENT, "plangate").bearer_auth(token.expose_secret());
        let unreachable = |error: reqwest::Error| {
            if error.is_timeout() && !error.is_connect() {
                Fault::outage(format!("the forge did not answer {call} in {DEADLINE:?}"))
            } else {
                Fault::outage(format!("cannot reach the forge for {call}: {}", root_cause(&error)))
            }
        };
        let received = request.body(body).timeout(DEADLINE).send().await.map_err(unreachable)?;
        let status = received.status();
        let headers = received.headers().clone();
        let body = received.bytes().await.map_err(unreachable)?;
        let response = Response { call, status, headers, body };

        if let Some(remaining) = number_header(&response.headers, "x-ratelimit-remaining") {
            *lock(&self.remaining) = Some(remaining);
        }
        if response.is_rate_limited() {
            return Err(self.pause_for_rate_limit(&response.headers));
        }
        if status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT {
            return Err(Fault::outage(response.error()));
        }
        Ok(response)
    }

    /// Makes no further call until the rate limit that `headers` report has ended.
    pub fn pause_for_rate_limit(&self, headers: &HeaderMap) -> Fault {
        let wait = stated_wait(headers, Timestamp::now()).unwrap_or(DEFAULT_RATE_LIMIT_WAIT);
        *lock(&self.paused_until) = Instant::now() + wait;
        rate_limited(wait)
    }
}

impl Response {
    /// Makes an outage of a refused token: the operator can replace the token, and no event should be lost meanwhile.
    pub fn authorized(self) -> Result<Self, Fault> {
        if self.status == StatusCode::UNAUTHORIZED { Err(Fault::outage(self.error())) } else { Ok(self) }
    }

    pub fn has_next_page(&self) -> bool {
        header(&self.headers, "link").is_some_and(|links| links.contains("rel=\"next\""))
    }

    pub fn success(&self) -> Result<(), StatusError> {
        if self.status.is_success() { Ok(()) } else { Err(self.error()) }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        self.success()?;
        serde_json::from_slice(&self.body)
            .map_err(|error| unreadable(&error, format!("the forge's answer to {} cannot be read: {error}", self.call)))
    }

    /// Returns `None` for the status 404.
    pub fn json_if_found<T: DeserializeOwned>(&self) -> Result<Option<T>, Fault> {
        if self.status == StatusCode::NOT_FOUND { Ok(None) } else { self.json().map(Some) }
    }

    fn error(&self) -> StatusError {
        // GitLab's message can be an object, and it puts some refusals under the other two keys.
        let problem: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let message = match ["message", "error_description", "error"].into_iter().find_map(|key| problem.get(key)) {
            Some(Value::String(text)) => text.clone(),
            other => other.map(Value::to_string).unwrap_or_default(),
        };
        StatusError { call: self.call.clone(), status: self.status, message }
    }

    fn is_rate_limited(&self) -> bool {
        match self.status.as_u16() {
            429 => true,
            403 | 503 => {
                stated_wait(&self.headers, Timestamp::now()).is_some()
                    || String::from_utf8_lossy(&self.body).contains("rate limit")
            }
            _ => false,
        }
    }
}

impl From<StatusError> for Fault {
    fn from(error: StatusError) -> Self {
        Self::broken(error)
    }
}

/// With an `etag`, the answer has the status 304 if the route still has that tag.
pub fn get_request(route: &str, etag: Option<&str>) -> Result<Request<Bytes>, Fault> {
    let request = etag.into_iter().fold(Request::get(route), |request, etag| request.header("if-none-match", etag));
    request.body(Bytes::new()).map_err(Fault::broken)
}

pub fn json_request(method: Method, route: &str, body: &Value) -> Result<Request<Bytes>, Fault> {
    let request = Request::builder().method(method).uri(route).header(CONTENT_TYPE, "application/json");
    request.body(Bytes::from(body.to_string())).map_err(Fault::broken)
}

/// A body that is not JSON at all is a proxy's or a maintenance page, and so an outage.
pub fn unreadable(error: &serde_json::Error, cause: String) -> Fault {
    if error.is_data() { Fault::Broken(cause) } else { Fault::outage(cause) }
}

pub fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Escapes a name for use in a route. An app's login ends in `[bot]`, and a branch may have a `#`.
pub fn url_encode(name: &str) -> String {
    url::form_urlencoded::byte_serialize(name.as_bytes()).collect()
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub fn number_header(headers: &HeaderMap, name: &str) -> Option<u64> {
    header(headers, name)?.parse().ok()
}

/// `uri` is a route, or a link that repeats the path of `base_url` before the route.
fn route_within<'a>(base_url: &str, uri: &'a http::Uri) -> &'a str {
    let path = uri.path_and_query().map_or("/", |path| path.as_str());
    let base_path = base_url.match_indices('/').nth(2).map_or("", |(start, _)| &base_url[start..]);
    path.strip_prefix(base_path).unwrap_or(path)
}

/// How long the headers ask the client to wait.
fn stated_wait(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let seconds = match number_header(headers, "retry-after") {
        Some(seconds) => seconds,
        None if number_header(headers, "x-ratelimit-remaining") == Some(0) => {
            number_header(headers, "x-ratelimit-reset")?.saturating_sub(now.as_second().unsigned_abs())
        }
        None => return None,
    };
    Some(Duration::from_secs(seconds.max(1)).min(MAX_RATE_LIMIT_WAIT))
}

fn rate_limited(wait: Duration) -> Fault {
    Fault::Outage { cause: "the forge's rate limit is reached".to_owned(), retry_after: Some(wait) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_limit_says_how_long_to_wait() {
        let now = Timestamp::from_second(1000).unwrap();
        let used_up = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1090")];
        for (status, headers, body, seconds) in [
            (403, &[("retry-after", "7")][..], "", Some(7)),
            (403, &used_up, "", Some(90)),
            (403, &[], "You have exceeded a secondary rate limit", Some(60)),
            (429, &[], "", Some(60)),
            (429, &[("retry-after", "18446744073709551615")], "", Some(3600)),
            (403, &[("x-ratelimit-remaining", "9"), ("x-ratelimit-reset", "1090")], "Forbidden", None),
            (200, &used_up, "", None),
        ] {
            let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
            let response =
                Response { call: String::new(), status: status.try_into().unwrap(), headers, body: body.into() };
            let wait = stated_wait(&response.headers, now).unwrap_or(DEFAULT_RATE_LIMIT_WAIT);
            assert_eq!(response.is_rate_limited().then_some(wait.as_secs()), seconds, "{status} {body}");
        }
    }

    #[test]
    fn a_link_gives_a_route_and_never_a_host() {
        for (base_url, uri) in [
            ("https://forge.test/api/v3", "/repos/api/v3?page=2"),
            ("https://forge.test/api/v3", "https://forge.test/api/v3/repos/api/v3?page=2"),
            ("https://forge.test/api/v3", "http://other.test/api/v3/repos/api/v3?page=2"),
            ("https://api.forge.test", "https://other.test/repos/api/v3?page=2"),
        ] {
            assert_eq!(route_within(base_url, &uri.parse().unwrap()), "/repos/api/v3?page=2", "{uri}");
        }
    }
}
