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
}
