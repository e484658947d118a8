//! Merging a pull request once all of it is applied.

use serde::{Deserialize, Serialize};

use super::{
    docket::{Docket, Standing},
    policy::Policy,
    pull::{PullRequest, PullState},
    unclaimed::Resolution,
};

/// The server's settings. Whether to merge at all is among a repository's preferences.
#[derive(Clone, Debug, Default)]
pub struct Merging {
    /// With none, the first that the forge takes.
    pub method: Option<MergeMethod>,
    pub no_merge_label: Option<String>,
}

/// What the latest `/apply` has said.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum MergeWish {
    #[default]
    AsConfigured,
    By(MergeMethod),
    /// Also once a merge has been tried.
    Not,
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
pub enum BranchFate {
    #[default]
    Keep,
    Delete,
}

impl BranchFate {
    pub fn deleted_if(deletes: bool) -> Self {
        if deletes { Self::Delete } else { Self::Keep }
    }
}

impl Docket {
    /// Whether `pull`, as it is now, is the very commit that was applied, with nothing left out.
    pub fn is_due_a_merge(&self, pull: &PullRequest, policy: &Policy) -> bool {
        self.cover.preferences.automerge
            && self.cover.merge != MergeWish::Not
            && !pull.has_label(policy.merging.no_merge_label.as_deref())
            && pull.state == PullState::Open
            && self.describes(pull)
            && self.awaited_files().is_empty()
            && !self.cover.resolutions.values().any(|resolution| *resolution == Resolution::Skipped)
            && self.entries.values().all(|entry| entry.is_settled() && entry.standing != Standing::Skipped)
            && self.entries.values().any(|entry| entry.standing == Standing::Applied)
    }

    /// In the order in which to try them.
    pub fn merge_methods(&self, policy: &Policy) -> Vec<MergeMethod> {
        match (self.cover.merge, policy.merging.method) {
            (MergeWish::By(method), _) | (_, Some(method)) => vec![method],
            _ => <MergeMethod as strum::VariantArray>::VARIANTS.to_vec(),
        }
    }
}
