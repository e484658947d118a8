//! How a pull request is merged, and why a forge may refuse to.

use serde::{Deserialize, Serialize};

/// What the latest `/apply` has said.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AutomergeChoice {
    #[default]
    AsConfigured,
    #[serde(rename = "by")]
    Method(MergeMethod),
    /// Also once a merge has been tried.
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

/// Why the forge has not merged, in its own words.
#[derive(Clone, Debug, PartialEq)]
pub enum MergeRefusal {
    /// The repository does not take this method, and may take another.
    Method(String),
    /// The same request may succeed in a moment, as when the base has just moved.
    NotNow(String),
    /// Asking again will not help, as when the head has moved.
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
