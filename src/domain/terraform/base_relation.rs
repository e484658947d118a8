//! How a root of a pull request relates to the base branch.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::StateLocation;
use crate::domain::base::{BranchPosition, RepoPath, Sha};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct BaseRelation {
    /// The base's tip when the root was described.
    pub tip: Option<Sha>,
    /// How much of the default branch the root's tree contains. `None` if the tree is not built on that branch's tip,
    /// or the inventory could not follow the branch that far.
    pub position: Option<BranchPosition>,
    /// Paths that cover the inputs which the pull request changes. `None` if that was not recorded.
    pub changed_inputs: Option<BTreeSet<RepoPath>>,
    /// True if a run of this root is known to read nothing but what the default branch has.
    pub is_default_branch_code: bool,
    pub state: BaseState,
    /// True if the default branch has protected roots whose states neither their code nor the inventory tells.
    pub has_unlocated_protected_roots: bool,
}

/// Where the root keeps its state without the pull request's change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BaseState {
    /// The pull request adds the root.
    NoSuchRoot,
    /// Only the engine can tell.
    #[default]
    Unknown,
    At(StateLocation),
}

/// A commit of the default branch, with the pull request that has merged it if the server has seen one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MergedChange {
    pub position: BranchPosition,
    pub commit: Sha,
    pub pull: Option<u64>,
}

impl BaseRelation {
    /// Whether the root has come to read a file of the pull request that it did not read at the time of `earlier`.
    pub fn has_more_changed_inputs_than(&self, earlier: &Self) -> bool {
        let (Some(now), Some(then)) = (&self.changed_inputs, &earlier.changed_inputs) else { return false };
        now.iter().any(|path| !then.iter().any(|known| path.is_within(known)))
    }
}
