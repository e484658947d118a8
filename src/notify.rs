//! Telling Slack, or any URL, of an apply or of drift.

use std::{collections::BTreeMap, time::Duration};

use http::{
    StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::{
    domain::{
        base::Digest,
        rules::{Recipient, Subscription},
    },
    fault::Fault,
    render::Notification,
};

const DEADLINE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: u64 = 3600;
/// Slack reports these with the status 200, like the errors that will not pass.
const PASSING_SLACK_ERRORS: [&str; 8] = [
    "fatal_error",
    "internal_error",
    "org_login_required",
    "rate_limited",
    "ratelimited",
    "request_timeout",
    "service_unavailable",
    "team_added_to_org",
];

pub struct Notifier {
    client: reqwest::Client,
    recipients: BTreeMap<Digest, Recipient>,
}

impl Notifier {
    pub fn new(client: reqwest::Client, webhooks: Vec<(Subscription, Recipient)>) -> Self {
        Self {
            client,
            recipients: webhooks
                .into_iter()
                .map(|(subscription, recipient)| (subscription.target, recipient))
                .collect(),
        }
    }

    pub async fn notify(&self, target: &Digest, Notification { payload, text }: Notification) -> Result<(), Fault> {
        match self
            .recipients
            .get(target)
            .ok_or_else(|| Fault::broken("its recipient is no longer among the webhooks"))?
        {
            Recipient::Http { url, headers } => {
                send(self.client.post(url.clone()).headers(headers.clone()), &payload).await.map(drop)
            }
            Recipient::Slack { api, token, channel } => {
                let post = self.client.post(format!("{}/chat.postMessage", api.as_str().trim_end_matches('/')));
                let message = json!({ "channel": channel, "text": text });
                let response = send(post.bearer_auth(token.expose_secret()), &message).await?;
                let retry_after = retry_after(&response);
                let answer = response.bytes().await.map_err(unreachable)?;
                let answer: Value = serde_json::from_slice(&answer).map_err(Fault::outage)?;
                let error = answer["error"].as_str().unwrap_or_default();
                let cause = format!("Slack has not posted in {channel}: {error}");
                match answer["ok"] == true {
                    true => Ok(()),
                    false if PASSING_SLACK_ERRORS.contains(&error) => Err(Fault::Outage { cause, retry_after }),
                    false => Err(Fault::Broken(cause)),
                }
            }
        }
    }
}

async fn send(request: reqwest::RequestBuilder, body: &Value) -> Result<reqwest::Response, Fault> {
    let request = request.header(CONTENT_TYPE, "application/json").body(body.to_string()).timeout(DEADLINE);
    let response = request.send().await.map_err(unreachable)?;
    let (status, cause) = (response.status(), format!("the recipient answered {}", response.status()));
    if status.is_server_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT) {
        return Err(Fault::Outage { cause, retry_after: retry_after(&response) });
    }
    if status.is_success() { Ok(response) } else { Err(Fault::Broken(cause)) }
}

fn retry_after(response: &reqwest::Response) -> Option<Duration> {
    let seconds: u64 = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.clamp(1, LONGEST_PAUSE)))
}

/// The address may be a secret.
fn unreachable(error: reqwest::Error) -> Fault {
    Fault::outage(format!("cannot reach the recipient: {:#}", anyhow::Error::from(error.without_url())))
}
