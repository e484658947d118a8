//! What a repository's `atlantis.yaml` and the server's rules for it say about its roots.

use std::{collections::BTreeMap, sync::Arc};

use globset::GlobSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Requirements, RootId, RootSetup, Workflow};
use crate::domain::{base::RepoPath, pull::BranchAfterMerge};

#[derive(Clone, Debug, Default)]
pub struct AtlantisYaml {
    /// A project's `dir` may be a glob.
    pub projects: Vec<Project>,
    /// The setup of the roots that `projects` does not list.
    pub setup: RootSetup,
    /// The workflows that the repository defines.
    pub workflows: BTreeMap<String, Arc<Workflow>>,
    pub discovery: Autodiscover,
    pub preferences: Preferences,
    /// If true, a change to a module affects each project that calls it, whatever the project's `when_modified` says.
    pub follows_modules: bool,
}

/// The settings that apply to a whole pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preferences {
    pub automerge: bool,
    pub merged_branch: BranchAfterMerge,
    pub plans: Concurrency,
    pub applies: Concurrency,
    pub regexp_prefixes: Vec<String>,
}

/// Whether the runs of one request may overlap. Their queues can still make them wait.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Concurrency {
    #[serde(rename = "one_by_one")]
    Sequential,
    #[serde(rename = "side_by_side")]
    Parallel,
}

impl Default for Preferences {
    fn default() -> Self {
        Self {
            automerge: false,
            merged_branch: BranchAfterMerge::Keep,
            plans: Concurrency::Parallel,
            applies: Concurrency::Sequential,
            regexp_prefixes: Vec::new(),
        }
    }
}

impl Concurrency {
    pub fn parallel_if(is_parallel: bool) -> Self {
        if is_parallel { Self::Parallel } else { Self::Sequential }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Project {
    pub id: RootId,
    pub setup: RootSetup,
    pub autoplan: bool,
    /// If set, these patterns decide which files affect the project, instead of the analysis of its code.
    pub when_modified: Option<Vec<PathPattern>>,
    pub requirements: Requirements,
    pub order: i64,
    pub depends_on: Vec<String>,
}

/// One pattern of `when_modified`, relative to the top of the repository. The last pattern that matches a file, or a
/// folder above it, decides.
#[derive(Clone, Debug, PartialEq)]
pub struct PathPattern {
    pub glob: globset::Glob,
    pub includes: bool,
}

/// Whether to look for roots that are not listed.
#[derive(Clone, Debug, Default)]
pub struct Autodiscover {
    pub mode: AutodiscoverMode,
    pub ignored: GlobSet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, strum::EnumString, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
pub enum AutodiscoverMode {
    /// Look for roots only if no project is listed.
    #[default]
    Auto,
    Enabled,
    Disabled,
}

impl Project {
    /// Whether both projects are planned in the same way and for the same changes. Hooks belong to the server, so they
    /// are not compared.
    pub fn equals_ignoring_hooks(&self, other: &Self) -> bool {
        Self { setup: RootSetup { needs_hooks: other.setup.needs_hooks, ..self.setup.clone() }, ..self.clone() }
            == *other
    }
}

impl AtlantisYaml {
    /// Whether the file lies under `ignore_paths`.
    pub fn ignores(&self, file: &RepoPath) -> bool {
        let ignored = &self.discovery.ignored;
        ignored.is_match(file.as_str())
            || file.folders().any(|dir| ignored.is_match(dir) || ignored.is_match(format!("{dir}/")))
    }

    pub fn discovers(&self, root: &RootId) -> bool {
        self.allows_unlisted(&root.dir)
            && (self.discovery.mode == AutodiscoverMode::Enabled || self.projects.is_empty())
    }

    /// Whether a directory that is not listed may be planned at all.
    pub fn allows_unlisted(&self, dir: &RepoPath) -> bool {
        let Autodiscover { mode, ignored } = &self.discovery;
        *mode != AutodiscoverMode::Disabled && !ignored.is_match(dir.as_str()) && !ignored.is_match(format!("{dir}/"))
    }
}
