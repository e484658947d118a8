//! Sends notifications of applies and drift to Slack or to an HTTP endpoint.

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

const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RETRY_AFTER_SECS: u64 = 3600;
/// These errors are worth a retry. Slack reports them with the status 200, as it does permanent errors.
const TRANSIENT_SLACK_ERRORS: [&str; 8] = [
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
            .ok_or_else(|| Fault::broken("the notification's recipient is no longer in the server's webhooks"))?
        {
            Recipient::Http { url, headers } => {
                send(self.client.post(url.clone()).headers(headers.clone()), &payload).await.map(drop)
            }
            Recipient::Slack { api, token, channel } => {
                let post = self.client.post(format!("{}/chat.postMessage", api.as_str().trim_end_matches('/')));
                let message = json!({ "channel": channel, "text": text });
                let response = send(post.bearer_auth(token.expose_secret()), &message).await?;
                let retry_after = retry_after(&response);
                let answer = response.bytes().await.map_err(connection_fault)?;
                let answer: Value = serde_json::from_slice(&answer).map_err(Fault::outage)?;
                let error = answer["error"].as_str().unwrap_or_default();
                let cause = format!("Slack has not posted in {channel}: {error}");
                if answer["ok"] == true {
                    Ok(())
                } else if TRANSIENT_SLACK_ERRORS.contains(&error) {
                    Err(Fault::Outage { cause, retry_after })
                } else {
                    Err(Fault::Broken(cause))
                }
            }
        }
    }
}

async fn send(request: reqwest::RequestBuilder, body: &Value) -> Result<reqwest::Response, Fault> {
    let request = request.header(CONTENT_TYPE, "application/json").body(body.to_string()).timeout(TIMEOUT);
    let response = request.send().await.map_err(connection_fault)?;
    let status = response.status();
    let cause = format!("the recipient answered {status}");
    if status.is_server_error() || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT) {
        return Err(Fault::Outage { cause, retry_after: retry_after(&response) });
    }
    if status.is_success() { Ok(response) } else { Err(Fault::Broken(cause)) }
}

fn retry_after(response: &reqwest::Response) -> Option<Duration> {
    let seconds: u64 = response.headers().get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds.clamp(1, MAX_RETRY_AFTER_SECS)))
}

/// Leaves the URL out of the error, because the URL may be a secret.
fn connection_fault(error: reqwest::Error) -> Fault {
    Fault::outage(format!("cannot reach the recipient: {:#}", anyhow::Error::from(error.without_url())))
}
