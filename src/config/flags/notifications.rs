//! The flags that say who is notified of applies and drift.

use std::collections::BTreeMap;

use anyhow::Context;
use clap::Args;
use http::{HeaderMap, HeaderName, HeaderValue};
use regex::Regex;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use super::{nonempty_secret, web_address};
use crate::{
    config::yaml,
    domain::{
        base::Digest,
        rules::{NotificationTopic, Recipient, Subscription},
    },
};

#[derive(Args)]
#[command(next_help_heading = "Notifications")]
pub struct NotificationFlags {
    /// Who is notified of applies or drift, as in [{"event": "apply", "kind": "slack", "channel": "ops"}]
    #[arg(long, value_name = "JSON")]
    webhooks: Option<SecretString>,
    /// Headers for the webhooks of kind http, as in {"Authorization": "Bearer abc"}
    #[arg(long, value_name = "JSON")]
    webhook_http_headers: Option<SecretString>,
    /// A Slack app's token, with the scope chat:write
    #[arg(long, value_name = "TOKEN")]
    pub(super) slack_token: Option<SecretString>,
    /// The base URL of Slack's API
    #[arg(long, value_name = "URL", default_value = "https://slack.com/api/")]
    slack_url: Url,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Entry {
    event: NotificationTopic,
    kind: Kind,
    channel: Option<String>,
    url: Option<String>,
    workspace_regex: Option<String>,
    branch_regex: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Slack,
    Http,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Values {
    One(String),
    Several(Vec<String>),
}

impl NotificationFlags {
    pub fn resolve(&self) -> anyhow::Result<Vec<(Subscription, Recipient)>> {
        let Some(text) = nonempty_secret(&self.webhooks) else { return Ok(Vec::new()) };
        let entries: Vec<Entry> = yaml::parse("webhooks", text.expose_secret().as_bytes())?;
        let regex = |given: &Option<String>| {
            given.as_deref().map(Regex::new).transpose().context("webhooks has an invalid regex")
        };
        let subscribe = |entry: &Entry| {
            let target = Digest::of([&entry.channel, &entry.url].map(|given| given.as_deref().unwrap_or_default()));
            let subscription = Subscription {
                target,
                topic: entry.event,
                workspaces: regex(&entry.workspace_regex)?,
                branches: regex(&entry.branch_regex)?,
            };
            Ok((subscription, self.recipient(entry)?))
        };
        entries.iter().map(subscribe).collect()
    }

    fn recipient(&self, entry: &Entry) -> anyhow::Result<Recipient> {
        Ok(match entry.kind {
            Kind::Slack => Recipient::Slack {
                api: self.slack_url.clone(),
                token: nonempty_secret(&self.slack_token).context("a webhook of the kind slack needs --slack-token")?,
                channel: entry.channel.clone().context("a webhook of the kind slack needs a channel")?,
            },
            Kind::Http => {
                let url = entry.url.as_deref().and_then(|url| web_address(url).ok());
                Recipient::Http {
                    url: url.context("a webhook of the kind http needs a url that starts with http:// or https://")?,
                    // The parser's own error is dropped, because it could quote a secret.
                    headers: self.headers().context(
                        "--webhook-http-headers must be a JSON object, with a text or a list for each header",
                    )?,
                }
            }
        })
    }

    fn headers(&self) -> Option<HeaderMap> {
        let text = nonempty_secret(&self.webhook_http_headers).unwrap_or_else(|| "{}".into());
        let mut headers = HeaderMap::new();
        for (name, values) in serde_json::from_str::<BTreeMap<String, Values>>(text.expose_secret()).ok()? {
            let values = match values {
                Values::One(value) => vec![value],
                Values::Several(values) => values,
            };
            for value in values {
                headers.try_append(HeaderName::try_from(&name).ok()?, HeaderValue::try_from(value).ok()?).ok()?;
            }
        }
        Some(headers)
    }
}
