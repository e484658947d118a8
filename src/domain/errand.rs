//! What follows a result, apart from comments. It is stored with that result, and holds nothing up.

use regex::Regex;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::{
    command::Invocation,
    drift::Watch,
    names::Login,
    plan::Digest,
    pull::PullRequest,
    root::{RootId, Source},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    Notify { target: Digest, notice: Notice },
    PostHooks(Aftermath),
    NotifyOfDrift { target: Digest, pull: PullRequest, watch: Box<Watch> },
}

/// An apply has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub pull: PullRequest,
    pub root: RootId,
    pub by: Option<Login>,
    pub succeeded: bool,
}

/// The last run of a command has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aftermath {
    pub pull: PullRequest,
    pub source: Source,
    pub invocation: Invocation,
    pub has_errors: bool,
}

/// An entry of `webhooks`.
#[derive(Clone, Debug)]
pub struct Subscription {
    /// Of its address, which may be a secret.
    pub target: Digest,
    pub topic: Topic,
    pub workspaces: Option<Regex>,
    pub branches: Option<Regex>,
}

#[derive(Clone)]
pub enum Recipient {
    Slack { api: url::Url, token: SecretString, channel: String },
    Http { url: url::Url, headers: http::HeaderMap },
}

impl Subscription {
    pub fn covers(&self, notice: &Notice) -> bool {
        let fits = |regex: &Option<Regex>, name| regex.as_ref().is_none_or(|regex| regex.is_match(name));
        self.topic == Topic::Apply
            && fits(&self.workspaces, notice.root.workspace.as_str())
            && fits(&self.branches, notice.pull.base.as_str())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Apply,
    Drift,
}
