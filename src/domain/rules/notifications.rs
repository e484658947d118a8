//! Who is notified of applies and drift: the `webhooks` of the server's configuration.

use regex::Regex;
use secrecy::SecretString;
use serde::Deserialize;

use crate::domain::base::Digest;

/// An entry of `webhooks`.
#[derive(Clone, Debug)]
pub struct Subscription {
    /// Digest of the channel or URL, because the URL may be a secret.
    pub target: Digest,
    pub topic: NotificationTopic,
    pub workspaces: Option<Regex>,
    pub branches: Option<Regex>,
}

#[derive(Clone)]
pub enum Recipient {
    Slack { api: url::Url, token: SecretString, channel: String },
    Http { url: url::Url, headers: http::HeaderMap },
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NotificationTopic {
    Apply,
    /// Only the applies of `/apply --emergency`.
    Emergency,
    Drift,
}
