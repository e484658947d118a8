//! A pull request as the forge describes it at one moment.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::base::{Branch, Login, Sha, SubjectId};

/// API requests and drift monitors describe their code with this type too, because checkouts and scripts take it. For
/// them, `labels` and the title are empty, and `state` only says whether the code is the base branch's own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PullRequest {
    pub id: SubjectId,
    pub author: Login,
    pub state: PullState,
    pub origin: PullOrigin,
    pub head: Sha,
    pub base: Branch,
    pub default_branch: Branch,
    pub labels: Vec<String>,
    pub details: PullDetails,
    /// Where the head of a merged pull request had branched off. After a fast-forward merge, git cannot tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub merge_base: Option<Sha>,
    /// The id of the project's own pipeline for the head, on a forge whose statuses are jobs in it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<u64>,
    /// When the pull request last changed in any way, by the forge's clock. It is not stored, because each comment
    /// changes it.
    #[serde(skip)]
    pub updated_at: Option<Timestamp>,
}

/// Facts that no decision depends on. Only scripts and notifications get them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PullDetails {
    /// The pull request's number. For an API request, this is the pull request that the caller named, if any.
    pub number: Option<u64>,
    pub url: String,
    pub title: String,
    pub head_repo: String,
    pub head_branch: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullState {
    Draft,
    Open,
    Merged { commit: Option<Sha> },
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PullOrigin {
    SameRepo,
    Fork,
}

impl PullRequest {
    pub fn is_merged(&self) -> bool {
        matches!(self.state, PullState::Merged { .. })
    }

    /// Whether the pull request is merged or closed.
    pub fn has_ended(&self) -> bool {
        self.is_merged() || self.state == PullState::Closed
    }

    pub fn has_label(&self, label: Option<&str>) -> bool {
        label.is_some_and(|label| self.labels.iter().any(|own| own.eq_ignore_ascii_case(label)))
    }

    /// The pull request as it comes back from the store, which is the form to compare with a stored one.
    pub fn as_stored(&self) -> Self {
        Self { updated_at: None, ..self.clone() }
    }

    /// Whether plans that were made for the `earlier` version of this pull request are still valid for this version.
    pub fn continues(&self, earlier: &Self) -> bool {
        self.head == earlier.head && self.base == earlier.base && self.state != PullState::Closed
    }
}

/// A pull request in the forge's list of those that were updated last.
#[derive(Clone, Debug)]
pub struct ListedPull {
    pub pull: PullRequest,
    pub updated_at: Timestamp,
    pub closed_at: Option<Timestamp>,
}
