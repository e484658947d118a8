//! What a repository's `atlantis.yaml` and the server's rules for it say about its roots.

use std::{collections::BTreeMap, sync::Arc};

use globset::GlobSet;
use serde::{Deserialize, Serialize};

use super::{
    policy::Requirement,
    root::RootId,
    workflow::{Recipe, Workflow},
};

#[derive(Clone, Debug, Default)]
pub struct Manifest {
    /// A project's `dir` may be a glob.
    pub projects: Vec<Project>,
    /// For the roots that are not listed.
    pub recipe: Recipe,
    /// Those that the repository defines.
    pub workflows: BTreeMap<String, Arc<Workflow>>,
    pub discovery: Discovery,
    pub automerge: bool,
}

#[derive(Clone, Debug)]
pub struct Project {
    pub id: RootId,
    pub recipe: Recipe,
    pub autoplan: bool,
    /// In place of what the code shows that it reads.
    pub when_modified: Option<Vec<Pattern>>,
    pub requirements: Requirements,
    pub order: i64,
    pub depends_on: Vec<String>,
}

/// A glob from the top of the repository. The last one that matches a file, or a folder above it, decides.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub glob: globset::Glob,
    pub includes: bool,
}

/// `None` leaves the matter to the server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Requirements {
    pub plan: Option<Vec<Requirement>>,
    pub apply: Option<Vec<Requirement>>,
}

/// Whether to look for roots that are not listed.
#[derive(Clone, Debug, Default)]
pub struct Discovery {
    pub mode: DiscoveryMode,
    pub ignored: GlobSet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
pub enum DiscoveryMode {
    /// Only if none is listed.
    #[default]
    Auto,
    Enabled,
    Disabled,
}

impl Manifest {
    pub fn discovers(&self, root: &RootId) -> bool {
        let Discovery { mode, ignored } = &self.discovery;
        let looks = *mode == DiscoveryMode::Enabled || (*mode == DiscoveryMode::Auto && self.projects.is_empty());
        looks && !ignored.is_match(root.dir.as_str()) && !ignored.is_match(format!("{}/", root.dir))
    }
}
