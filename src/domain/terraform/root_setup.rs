//! How one root is run: its workflow, its engine, and whether Terragrunt drives it.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{EngineRequirement, MockPath, Workflow};
use crate::domain::base::RepoPath;

/// How a root is planned and applied.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RootSetup {
    pub workflow: Arc<Workflow>,
    /// The workflow's name, if the repository defines it and not the server.
    pub own_workflow: Option<String>,
    pub engine: EngineRequirement,
    /// True if pre-workflow hooks generate files in the repository, so that they must run in each checkout.
    pub needs_hooks: bool,
    pub driver: Driver,
    /// The symlinks that the root reads through. None may lead out of the checkout.
    pub links: Vec<RepoPath>,
    /// The local modules that the root calls, at any depth.
    pub modules: Vec<RepoPath>,
    #[serde(rename = "policing")]
    pub policy_check: PolicyCheckSettings,
}

impl RootSetup {
    /// Whether a script or Terragrunt runs, and not only the engine.
    pub fn is_scripted(&self) -> bool {
        self.workflow.has_scripts() || self.driver != Driver::Plangate
    }
}

/// What runs the engine for the built-in steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Driver {
    #[default]
    Plangate,
    Terragrunt {
        /// For each dependency, the outputs and parts of outputs that the unit takes from it and has mocks for.
        mocked: BTreeMap<RepoPath, BTreeSet<MockPath>>,
        /// The mocked outputs of the dependencies whose directory the code does not show.
        #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
        mocked_elsewhere: BTreeSet<MockPath>,
        /// The directory of the stack that generates the unit, if one does.
        stack: Option<RepoPath>,
    },
}

/// The `policy_check` and `custom_policy_check` keys of a project or a `repos.yaml` entry. `None` inherits the value
/// from the entry or the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PolicyCheckSettings {
    pub is_on: Option<bool>,
    /// If true, the workflow's scripts decide whether the policies pass.
    pub is_custom: Option<bool>,
}
