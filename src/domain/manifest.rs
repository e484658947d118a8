//! What a repository's `atlantis.yaml` and the server's rules for it say about its roots.

use std::{collections::BTreeMap, sync::Arc};

use globset::GlobSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    automerge::BranchFate,
    path::RepoPath,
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
    pub preferences: Preferences,
    /// A change to a module that a project calls affects it, whatever its `when_modified` says.
    pub follows_modules: bool,
}

/// What holds for a whole pull request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preferences {
    pub automerge: bool,
    pub merged_branch: BranchFate,
    pub plans: Pace,
    pub applies: Pace,
    pub regexp_prefixes: Vec<String>,
}

/// How the runs of one request go, as far as their queues let them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pace {
    OneByOne,
    SideBySide,
}

impl Default for Preferences {
    fn default() -> Self {
        Self {
            automerge: false,
            merged_branch: BranchFate::Keep,
            plans: Pace::SideBySide,
            applies: Pace::OneByOne,
            regexp_prefixes: Vec::new(),
        }
    }
}

impl Pace {
    pub fn parallel_if(is_parallel: bool) -> Self {
        if is_parallel { Self::SideBySide } else { Self::OneByOne }
    }
}

#[derive(Clone, Debug, PartialEq)]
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
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    pub glob: globset::Glob,
    pub includes: bool,
}

/// `None` leaves the matter to the server.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Requirements {
    pub plan: Option<Vec<Requirement>>,
    pub apply: Option<Vec<Requirement>>,
    pub import: Option<Vec<Requirement>>,
}

/// Whether to look for roots that are not listed.
#[derive(Clone, Debug, Default)]
pub struct Discovery {
    pub mode: DiscoveryMode,
    pub ignored: GlobSet,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, strum::EnumString, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
pub enum DiscoveryMode {
    /// Only if none is listed.
    #[default]
    Auto,
    Enabled,
    Disabled,
}

impl Requirements {
    /// All that either asks for.
    pub fn and(self, other: &Self) -> Self {
        let both = |own: Option<Vec<Requirement>>, other: &Option<Vec<Requirement>>| {
            let Some(other) = other else { return own };
            Some(own.into_iter().flatten().filter(|one| !other.contains(one)).chain(other.iter().copied()).collect())
        };
        Self {
            plan: both(self.plan, &other.plan),
            apply: both(self.apply, &other.apply),
            import: both(self.import, &other.import),
        }
    }
}

impl Project {
    /// Whether it would be planned in the same way and at the same times. Hooks are no part of a project.
    pub fn is_like(&self, other: &Self) -> bool {
        Self { recipe: Recipe { needs_hooks: other.recipe.needs_hooks, ..self.recipe.clone() }, ..self.clone() }
            == *other
    }
}

impl Manifest {
    /// Whether the file lies under `ignore_paths`.
    pub fn ignores(&self, file: &RepoPath) -> bool {
        let ignored = &self.discovery.ignored;
        ignored.is_match(file.as_str())
            || file.folders().any(|dir| ignored.is_match(dir) || ignored.is_match(format!("{dir}/")))
    }

    pub fn discovers(&self, root: &RootId) -> bool {
        self.admits_unlisted(&root.dir) && (self.discovery.mode == DiscoveryMode::Enabled || self.projects.is_empty())
    }

    /// Whether a directory that is not listed may be planned at all.
    pub fn admits_unlisted(&self, dir: &RepoPath) -> bool {
        let Discovery { mode, ignored } = &self.discovery;
        *mode != DiscoveryMode::Disabled && !ignored.is_match(dir.as_str()) && !ignored.is_match(format!("{dir}/"))
    }
}
