//! Work that belongs to no run and no subject's events, such as notifications. Each job is stored with what causes it,
//! and runs in the background so that it delays no comment.

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::DriftMonitor;
use crate::domain::{
    base::{Branch, Digest, Login, Repo},
    command::Invocation,
    pull::PullRequest,
    rules::{NotificationTopic, Subscription},
    terraform::{RootId, Source},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum BackgroundJob {
    Notify {
        target: Digest,
        notice: ApplyNotice,
    },
    PostHooks(PostHookInput),
    /// A webhook says that the branch has new commits.
    FollowBranch(BranchPush),
    /// Fills the inventory from what a release without one has stored.
    FillInventory,
    NotifyOfDrift {
        target: Digest,
        pull: PullRequest,
        #[serde(rename = "watch")]
        monitor: Box<DriftMonitor>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BranchPush {
    pub repo: Repo,
    pub branch: Branch,
    pub is_default: bool,
}

/// What a notification says when an apply has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ApplyNotice {
    pub pull: PullRequest,
    pub root: RootId,
    pub by: Option<Login>,
    pub succeeded: bool,
    /// The reason, if this was an emergency apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emergency: Option<String>,
}

/// What the post-workflow hooks are told when the last run of a command has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PostHookInput {
    pub pull: PullRequest,
    pub source: Source,
    pub invocation: Invocation,
    pub has_errors: bool,
}

impl BackgroundJob {
    pub fn repo(&self) -> Option<&Repo> {
        match self {
            Self::Notify { notice: ApplyNotice { pull, .. }, .. }
            | Self::PostHooks(PostHookInput { pull, .. })
            | Self::NotifyOfDrift { pull, .. } => Some(&pull.id.repo),
            Self::FollowBranch(push) => Some(&push.repo),
            Self::FillInventory => None,
        }
    }
}

impl ApplyNotice {
    pub fn is_for(&self, subscription: &Subscription) -> bool {
        let fits = |regex: &Option<Regex>, name| regex.as_ref().is_none_or(|regex| regex.is_match(name));
        let is_wanted = match subscription.topic {
            NotificationTopic::Apply => true,
            NotificationTopic::Emergency => self.emergency.is_some(),
            NotificationTopic::Drift => false,
        };
        is_wanted
            && fits(&subscription.workspaces, self.root.workspace.as_str())
            && fits(&subscription.branches, self.pull.base.as_str())
    }
}
