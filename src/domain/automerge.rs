//! Merging a pull request once all of it is applied.

use serde::{Deserialize, Serialize};

use super::{
    docket::{Docket, Standing},
    pull::{PullRequest, PullState},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Automerge {
    #[default]
    Off,
    On,
    /// It has been tried or declined for this head, and is not tried again.
    Spent,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum MergeMethod {
    Merge,
    Rebase,
    Squash,
}

impl Docket {
    /// Whether `pull`, as it is now, is the very commit that was applied, with nothing left out.
    pub fn is_due_a_merge(&self, pull: &PullRequest) -> bool {
        let standings = || self.entries.values().map(|entry| &entry.standing);
        self.cover.automerge == Automerge::On
            && pull.state == PullState::Open
            && self.describes(pull)
            && self.entries.values().all(|entry| entry.is_settled() && entry.standing != Standing::Skipped)
            && standings().any(|standing| *standing == Standing::Applied)
    }
}
