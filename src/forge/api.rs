//! JSON over HTTP through octocrab, with a deadline, no retries, and every failure sorted into a [`Fault`].

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::Context;
use futures_util::{FutureExt, future::BoxFuture};
use http::{HeaderMap, HeaderValue, Method, StatusCode, header::AUTHORIZATION};
use jiff::Timestamp;
use octocrab::Octocrab;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::{sync::Mutex, time::Instant};

use super::github::{AppKey, Installation};
use crate::{domain::pull::ForgeCredential, fault::Fault};

const DEADLINE: Duration = Duration::from_secs(30);
const LONGEST_RATE_LIMIT: Duration = Duration::from_secs(3600);
const UNEXPLAINED_RATE_LIMIT: Duration = Duration::from_secs(60);
pub const MOST_PAGES: usize = 1000;

pub struct Api {
    client: Octocrab,
    signer: Signer,
    /// How many calls the forge last said that it has left.
    calls_left: std::sync::Mutex<Option<u64>>,
    /// A rate limit is on the account, so it stops every call and not only the one that met it.
    quiet_until: Mutex<Instant>,
}

/// Where each call's token comes from.
#[derive(Clone)]
pub enum Signer {
    Token(SecretString),
    TokenFile(PathBuf),
    App(Arc<AppKey>),
    Installation(Arc<Installation>),
}

impl Signer {
    pub fn of(credential: &ForgeCredential) -> anyhow::Result<Self> {
        Ok(match credential {
            ForgeCredential::Token(token) => Self::Token(token.clone()),
            ForgeCredential::TokenFile(path) => Self::TokenFile(path.clone()),
            ForgeCredential::App(app) => Self::App(AppKey::new(app)?.into()),
        })
    }

    pub async fn token(&self) -> Result<SecretString, Fault> {
        match self {
            Self::Token(token) => Ok(token.clone()),
            Self::TokenFile(path) => match tokio::fs::read_to_string(path).await {
                Ok(text) => Ok(text.trim().into()),
                Err(error) => Err(Fault::outage(format!("cannot read the bot's token file: {error}"))),
            },
            Self::App(key) => key.token(),
            Self::Installation(installation) => installation.token().await,
        }
    }
}

/// An answer that was not an outage.
pub struct Answer {
    call: String,
    pub status: StatusCode,
    headers: HeaderMap,
    body: String,
}

impl Api {
    pub fn new(base: &str, signer: Signer, client: &reqwest::Client) -> anyhow::Result<Self> {
        let client = Octocrab::builder()
            .base_uri(base)?
            .build_with_reqwest(client.clone())
            .context("cannot set up the forge's client")?;
        Ok(Self { client, signer, calls_left: Default::default(), quiet_until: Mutex::new(Instant::now()) })
    }

    /// Boxed, since minting a token takes a call, which takes a token.
    pub fn token(&self) -> BoxFuture<'_, Result<SecretString, Fault>> {
        self.signer.token().boxed()
    }

    pub fn calls_left(&self) -> Option<u64> {
        *self.calls_left.lock().ok()?
    }

    /// The same forge, as the person whose token this is.
    pub fn on_behalf_of(&self, token: &SecretString) -> Self {
        Self {
            client: self.client.clone(),
            signer: Signer::Token(token.clone()),
            calls_left: Default::default(),
            quiet_until: Mutex::new(Instant::now()),
        }
    }

    pub async fn get(&self, route: &str) -> Result<Answer, Fault> {
        self.send(Method::GET, route, None).await
    }

    /// Reads pages until the forge's headers say that there are no more.
    pub async fn list<T: DeserializeOwned>(&self, route: &str) -> Result<Vec<T>, Fault> {
        self.list_from(route, self.get_page(route, 1).await?).await
    }

    /// Like `list`, but empty if the forge has no such list or does not show it to the bot.
    pub async fn list_if_visible<T: DeserializeOwned>(&self, route: &str) -> Result<Vec<T>, Fault> {
        let first = self.get_page(route, 1).await?;
        match first.status {
            StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => Ok(Vec::new()),
            _ => self.list_from(route, first).await,
        }
    }

    async fn get_page(&self, route: &str, page: usize) -> Result<Answer, Fault> {
        self.get(&format!("{route}?per_page=100&limit=50&page={page}")).await
    }

    async fn list_from<T: DeserializeOwned>(&self, route: &str, mut answer: Answer) -> Result<Vec<T>, Fault> {
        let mut all = Vec::new();
        for next_page in 2..=MOST_PAGES {
            let items: Vec<T> = answer.json()?;
            let was_empty = items.is_empty();
            all.extend(items);
            let has_next = header(&answer.headers, "link").is_some_and(|links| links.contains("rel=\"next\""));
            let lacks_some = number(&answer.headers, "x-total-count").is_some_and(|total| total > all.len() as u64);
            if was_empty || !(has_next || lacks_some) {
                return Ok(all);
            }
            answer = self.get_page(route, next_page).await?;
        }
        Err(Fault::Broken(format!("the forge lists more than {MOST_PAGES} pages at {route}")))
    }

    pub async fn send(&self, method: Method, route: &str, body: Option<&Value>) -> Result<Answer, Fault> {
        let call = format!("{method} {route}");
        let quiet = self.quiet_until.lock().await.saturating_duration_since(Instant::now());
        if !quiet.is_zero() {
            return Err(rate_limited(quiet));
        }
        let mut login =
            HeaderValue::try_from(format!("Bearer {}", self.token().await?.expose_secret())).map_err(Fault::outage)?;
        login.set_sensitive(true);
        let request = http::Request::builder().method(method).uri(route).header(AUTHORIZATION, login);
        let exchange = async {
            let request = self.client.build_request(request, body)?;
            let response = self.client.execute(request).await?;
            let (status, headers) = (response.status(), response.headers().clone());
            Ok(Answer { call: call.clone(), status, headers, body: self.client.body_to_string(response).await? })
        };
        let answer = match tokio::time::timeout(DEADLINE, exchange).await {
            Ok(Ok(answer)) => answer,
            Ok(Err(error)) => {
                return Err(Fault::outage(format!("cannot reach the forge for {call}: {}", root_cause(&error))));
            }
            Err(_) => return Err(Fault::outage(format!("the forge did not answer {call} in {DEADLINE:?}"))),
        };
        if let (Some(left), Ok(mut known)) = (number(&answer.headers, "x-ratelimit-remaining"), self.calls_left.lock())
        {
            *known = Some(left);
        }
        if let (StatusCode::UNAUTHORIZED, Signer::Installation(installation)) = (answer.status, &self.signer) {
            installation.forget_token().await;
        }
        if answer.is_rate_limited() {
            return Err(self.pause_for_rate_limit(&answer).await);
        }
        // A refused token is for the operator to mend, and no event should be lost over it.
        if answer.status.is_server_error() || matches!(answer.status.as_u16(), 401 | 408) {
            return Err(Fault::outage(answer.complaint()));
        }
        Ok(answer)
    }

    /// Makes no further call until the rate limit that `answer` reports has ended.
    pub async fn pause_for_rate_limit(&self, answer: &Answer) -> Fault {
        let wait = answer.stated_wait(Timestamp::now()).unwrap_or(UNEXPLAINED_RATE_LIMIT);
        *self.quiet_until.lock().await = Instant::now() + wait;
        rate_limited(wait)
    }
}

impl Answer {
    pub fn success(&self) -> Result<(), Fault> {
        if self.status.is_success() { Ok(()) } else { Err(Fault::Broken(self.complaint())) }
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Fault> {
        self.success()?;
        serde_json::from_str(&self.body).map_err(|error| {
            let cause = format!("the forge's answer to {} cannot be read: {error}", self.call);
            // What is not JSON at all is a proxy's or a maintenance page.
            if error.is_data() { Fault::Broken(cause) } else { Fault::outage(cause) }
        })
    }

    /// `None` if the thing does not exist.
    pub fn found<T: DeserializeOwned>(&self) -> Result<Option<T>, Fault> {
        if self.status == StatusCode::NOT_FOUND { Ok(None) } else { self.json().map(Some) }
    }

    fn complaint(&self) -> String {
        #[derive(Default, Deserialize)]
        struct Problem {
            message: String,
        }
        let Problem { message } = serde_json::from_str(&self.body).unwrap_or_default();
        format!("the forge answered {} to {}: {message:.300}", self.status, self.call)
    }

    fn is_rate_limited(&self) -> bool {
        match self.status.as_u16() {
            429 => true,
            403 | 503 => self.stated_wait(Timestamp::now()).is_some() || self.body.contains("rate limit"),
            _ => false,
        }
    }

    /// How long the headers ask the client to wait.
    fn stated_wait(&self, now: Timestamp) -> Option<Duration> {
        let used_up = number(&self.headers, "x-ratelimit-remaining") == Some(0);
        let reset = number(&self.headers, "x-ratelimit-reset").filter(|_| used_up);
        let seconds = number(&self.headers, "retry-after")
            .or(reset.map(|at| at.saturating_sub(now.as_second().unsigned_abs())))?;
        Some(Duration::from_secs(seconds.max(1)).min(LONGEST_RATE_LIMIT))
    }
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn number(headers: &HeaderMap, name: &str) -> Option<u64> {
    header(headers, name)?.parse().ok()
}

fn rate_limited(wait: Duration) -> Fault {
    Fault::Outage { cause: "the forge's rate limit is reached".to_owned(), retry_after: Some(wait) }
}

/// octocrab's own messages carry a backtrace.
fn root_cause(error: &octocrab::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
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
            let answer = Answer { call: String::new(), status: status.try_into().unwrap(), headers, body: body.into() };
            let wait = answer.is_rate_limited().then(|| answer.stated_wait(now).unwrap_or(UNEXPLAINED_RATE_LIMIT));
            assert_eq!(wait, seconds.map(Duration::from_secs), "{status} {body}");
        }
    }
}
