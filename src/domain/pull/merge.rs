//! How a pull request is merged, and why a forge may refuse to.

use serde::{Deserialize, Serialize};

/// The automerge flags of the latest `/apply`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AutomergeChoice {
    #[default]
    AsConfigured,
    #[serde(rename = "by")]
    Method(MergeMethod),
    /// Set by `--auto-merge-disabled`, and also once a merge has been tried, so that it is not tried again.
    #[serde(rename = "not")]
    Disabled,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::EnumString, strum::IntoStaticStr, strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum MergeMethod {
    Merge,
    Rebase,
    Squash,
}

/// Why the forge refused to merge. Each `String` is the forge's own message.
#[derive(Clone, Debug, PartialEq)]
pub enum MergeRefusal {
    /// The repository does not allow this merge method, but may allow another.
    Method(String),
    /// The same request may succeed soon, for example if the base has just moved.
    NotNow(String),
    /// The pipeline is still running, and an event tells of its end.
    PipelineRuns,
    /// A retry will not help, for example because the head has moved.
    Final(String),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BranchAfterMerge {
    #[default]
    Keep,
    Delete,
}

impl BranchAfterMerge {
    pub fn deleted_if(deletes: bool) -> Self {
        if deletes { Self::Delete } else { Self::Keep }
    }
}
