//! Commit statuses, in the form that forges take.

use serde::{Deserialize, Serialize};

use crate::domain::base::Sha;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CommitStatus {
    pub commit: Sha,
    pub context: String,
    #[serde(rename = "signal")]
    pub state: StatusState,
    pub description: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StatusState {
    Pending,
    Success,
    Failure,
    /// Nothing will finish this status. Only a forge whose statuses are jobs of a pipeline gets it.
    Canceled,
}

/// A status that has been sent to the forge.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SentStatus {
    #[serde(flatten)]
    pub status: CommitStatus,
    /// The id of the project's own pipeline, if the status has joined that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<u64>,
    /// True until the forge has answered.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_in_doubt: bool,
}

/// The project's own pipeline for a pull request's head.
#[derive(Clone, Debug, PartialEq)]
pub struct Pipeline {
    pub id: u64,
    /// The head, or the forge's own merge of it into the base.
    pub commit: Sha,
}
