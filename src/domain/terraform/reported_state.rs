//! What the engine has reported about a root's state. The code only gives a first guess of this.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Backend, ChangedOutputs, Parameters, Root, RootId, StateKey, StateLocation, Workspace};
use crate::domain::base::Digest;

/// What the engine says about a root when it plans it.
#[derive(Clone, Debug)]
pub struct EngineReport {
    pub location: StateLocation,
    pub backend: Backend,
    /// The workspace that the engine has used, which a step may have chosen.
    pub workspace: Workspace,
    /// The states that the plan has read with `terraform_remote_state`.
    pub reads: BTreeSet<StateKey>,
    pub parameters: Parameters,
    pub state: ReportedState,
}

/// What a plan has shown of the root's state, beside its location.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReportedState {
    /// The state's location in words, without credentials.
    pub address: String,
    pub content: StateContent,
    /// True if the engine has reported a location or a link to another root that the code does not show.
    pub is_beyond_code: bool,
    pub changed_outputs: ChangedOutputs,
    /// Keyed digest of all the values that the plan has read from other roots.
    pub values_read: Option<Digest>,
    pub finding: Option<StateFinding>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateContent {
    /// The engine gave no JSON.
    #[default]
    Unknown,
    Empty,
    HasResources,
}

/// What a comparison with the states of other roots, and of the base branch, has found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateFinding {
    /// The root is deleted, and this directory still uses its state.
    MovedTo(RootId),
    /// The root is deleted, and the engine could not tell whether this directory uses its state.
    MayHaveMovedTo(RootId),
    /// The root is pointed at an empty state, and its resources are in the state at this address. `None` if the engine
    /// could not look at the state that the root had before.
    ResourcesAreAt(Option<String>),
}

/// A root's state as the engine has reported it, with the root's links to other roots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KnownState {
    pub key: StateKey,
    pub address: String,
    pub reads: Vec<StateKey>,
    pub parameters: Parameters,
    /// True if the root's code does not show all of this.
    pub is_beyond_code: bool,
}

/// What the engine has told of each root whose code does not show it.
pub type KnownStates = BTreeMap<RootId, KnownState>;

impl Root {
    /// `None` until the root has been planned, and if its state would lie in the checkout.
    pub fn known_state(&self) -> Option<KnownState> {
        let reported = self.reported.as_ref()?;
        Some(KnownState {
            key: self.state_key()?.clone(),
            address: reported.address.clone(),
            reads: self.reads.clone(),
            parameters: self.parameters.clone(),
            is_beyond_code: reported.is_beyond_code,
        })
    }

    pub fn finding(&self) -> Option<&StateFinding> {
        self.reported.as_ref()?.finding.as_ref()
    }

    /// What the root's latest plan changes of the things that other roots can read, if it changes any.
    pub fn changed_outputs(&self) -> Option<&ChangedOutputs> {
        Some(&self.reported.as_ref()?.changed_outputs).filter(|changed| !changed.is_empty())
    }
}
