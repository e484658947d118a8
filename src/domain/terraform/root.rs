//! Roots: a directory and workspace that the engine runs in.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};

use super::{
    BaseRelation, EngineReport, InputScope, Parameters, PartialCheckout, ReportedState, Requirements, RootSetup,
    StateKey, StateLocation, Workflow, is_in_a_cache,
};
use crate::domain::base::{Digest, Repo, RepoPath, Sha, checked_name};

checked_name!(Workspace, "a workspace name", |text| {
    let forbidden = |c: char| c.is_whitespace() || c.is_control() || "/\\$".contains(c);
    let usable = !text.contains(forbidden) && !text.contains("..") && !text.starts_with(['-', '~']);
    (usable && !matches!(text, "" | ".") && text.len() <= 255).then(|| text.to_owned())
});

impl Default for Workspace {
    fn default() -> Self {
        Self("default".into())
    }
}

impl Workspace {
    /// A lower bound for range queries. It is not a valid name, and sorts before every valid one.
    pub fn first() -> Self {
        Self("".into())
    }

    pub fn is_default(&self) -> bool {
        self.as_str() == "default"
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RootId {
    pub dir: RepoPath,
    pub workspace: Workspace,
    pub name: Option<String>,
    /// Set if this stands for a state that a pull request has applied the root to, and has then pointed it away from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub former_state: Option<StateKey>,
}

impl RootId {
    pub fn at(dir: RepoPath) -> Self {
        Self { dir, workspace: Workspace::default(), name: None, former_state: None }
    }
}

impl fmt::Display for RootId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "{name}: ")?;
        }
        write!(f, "{}", self.dir)?;
        if !self.workspace.is_default() {
            write!(f, " ({})", self.workspace)?;
        }
        if let Some(state) = &self.former_state {
            write!(f, " (former state {:.7})", state.0.as_str())?;
        }
        Ok(())
    }
}

/// The names that decide which environment a root is in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RulesRoot {
    #[serde(flatten)]
    pub id: RootId,
    /// The paths that the root's workflow passes as `-var-file`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values_files: Vec<String>,
    /// The workspace that the root's workflow sets instead of the root's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workflow_workspace: Option<Workspace>,
}

impl RulesRoot {
    pub fn of(id: &RootId, workflow: &Workflow) -> Self {
        Self { id: id.clone(), values_files: workflow.values_files(), workflow_workspace: workflow.workspace() }
    }

    /// Whether the root's workflow adds no name to those of its id.
    pub fn is_only_an_id(&self) -> bool {
        self.values_files.is_empty() && self.workflow_workspace.is_none()
    }

    /// The workspace that the root's workflow sets, if any, and the root's own workspace.
    pub fn workspaces(&self) -> impl Iterator<Item = &Workspace> {
        self.workflow_workspace.iter().chain([&self.id.workspace])
    }
}

impl From<RootId> for RulesRoot {
    fn from(id: RootId) -> Self {
        Self { id, values_files: Vec::new(), workflow_workspace: None }
    }
}

/// The code to plan, identified by commits so that any machine can check it out from the forge.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Commit(Sha),
    Merge { head: Sha, base: Sha },
}

/// A root as it is in one tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Root {
    pub id: RootId,
    pub source: Source,
    /// Digest of every file that the root reads. File content, not commits, decides whether a plan is stale.
    pub inputs: Digest,
    #[serde(default)]
    pub input_scope: InputScope,
    #[serde(default, rename = "presence")]
    pub condition: RootCondition,
    #[serde(rename = "fate")]
    pub change: RootChange,
    /// Where the root's state is. At first this comes from the code, if the code shows it. After a plan it comes from
    /// the engine.
    pub state: Option<StateLocation>,
    /// The workspace that the engine used, if a step chose one that the code does not show.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned_workspace: Option<Workspace>,
    /// The protected root on the default branch that has the same state as this root. Its rules then apply to this
    /// root.
    #[serde(rename = "twin")]
    pub protected_alias: Option<RulesRoot>,
    /// The states whose outputs this root reads.
    pub reads: Vec<StateKey>,
    #[serde(default)]
    pub parameters: Parameters,
    /// `None` until the engine has planned the root.
    #[serde(default)]
    pub reported: Option<ReportedState>,
    #[serde(default)]
    pub base: BaseRelation,
    /// The roots that read this root's outputs or parameters, each with the outputs that its code names.
    pub readers: Vec<(RootId, BTreeSet<String>)>,
    /// The roots in the layers below this root, at any depth.
    pub below: BTreeSet<RootId>,
    /// The project's `execution_order_group`.
    pub order: i64,
    /// The Terragrunt units whose outputs this root takes as inputs, or took before the pull request. They are listed
    /// by directory, because the code may not show their states.
    #[serde(rename = "fed_by")]
    pub dependency_units: Vec<RepoPath>,
    #[serde(rename = "recipe")]
    pub setup: RootSetup,
    /// The requirements that the root's project sets instead of the server's.
    pub requirements: Requirements,
    /// Digest of the backend's settings, if `init` depends only on those settings, local modules and the lock file.
    #[serde(rename = "plain_backend")]
    pub init_cache_key: Option<Digest>,
    /// Set only in a record of format 1, which did not always plan in the whole tree.
    #[serde(rename = "confinement")]
    pub partial_checkout: Option<PartialCheckout>,
}

/// What the root's existence depends on, apart from its directory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RootCondition {
    #[default]
    Always,
    /// The root exists while these files do: its values files, and then its backend file.
    WhileFilesExist(Vec<RepoPath>),
    /// The Terragrunt stack in this directory generates the root.
    WhileStackHasIt(RepoPath),
    /// The root is suggested by a values file, or another file that is named after the workspace. It exists only if the
    /// backend has a workspace of that name.
    IfWorkspaceExists {
        values: RepoPath,
        /// True if the pull request changes that file and no other root reads it.
        is_changed: bool,
    },
    /// No file names this workspace. It is a root because it has been applied, for as long as the backend has it.
    WhileWorkspaceExists,
    /// The root is a `default` workspace that lacks the values that it needs. It does not count as a root if its state
    /// is empty and the backend has one of these workspaces, which do have values files.
    #[serde(rename = "unless_empty_beside")]
    UnlessEmptyAndOneExists(Vec<Workspace>),
}

impl RootCondition {
    /// Whether only the engine can tell if the root exists.
    pub fn depends_on_the_backend(&self) -> bool {
        matches!(self, Self::IfWorkspaceExists { .. } | Self::WhileWorkspaceExists | Self::UnlessEmptyAndOneExists(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RootChange {
    Changed,
    /// The pull request does not affect the root, but a command has named it.
    Named,
    /// The pull request changes none of the root's files, but an output or a parameter that it reads.
    ReadsChangedOutput,
    /// The pull request was applied to the root, and no longer changes it.
    #[serde(rename = "lingering")]
    Reverted,
    /// The pull request deletes the root, so its plan destroys everything and uses the code from before the deletion.
    Removed,
}

impl Root {
    /// The root that decides this root's environment: its protected alias if it has one, and otherwise the root itself.
    pub fn rules_root(&self) -> RulesRoot {
        let own = RulesRoot::of(&self.id, &self.setup.workflow);
        let own = RulesRoot { workflow_workspace: self.planned_workspace.clone().or(own.workflow_workspace), ..own };
        self.protected_alias.clone().unwrap_or(own)
    }

    /// This root after the engine has planned it in the whole tree, and has given this `report`.
    pub fn planned_at(&self, report: EngineReport) -> Self {
        let EngineReport { location, workspace, reads, parameters, mut state, .. } = report;
        let is_known = RulesRoot::of(&self.id, &self.setup.workflow).workspaces().any(|known| *known == workspace);
        let new_reads: Vec<_> = reads.into_iter().filter(|read| !self.reads.contains(read)).collect();
        state.is_beyond_code = self.reported.as_ref().is_some_and(|earlier| earlier.is_beyond_code)
            || self.state.as_ref() != Some(&location)
            || !new_reads.is_empty()
            || !self.parameters.includes(&parameters);
        let mut planned = self.clone();
        planned.state = Some(location);
        planned.planned_workspace = (!is_known).then_some(workspace);
        planned.reads.extend(new_reads);
        planned.parameters.extend(&parameters);
        planned.reported = Some(state);
        planned.partial_checkout = None;
        if planned.input_scope == InputScope::Unrecorded {
            planned.input_scope = InputScope::Open;
        }
        planned
    }

    /// Whether the root may read the file at `path`, or anything in the submodule there.
    pub fn may_read(&self, path: &RepoPath) -> bool {
        !is_in_a_cache(path) && self.input_scope.may_include(path)
    }

    /// The states whose outputs this root's plans depend on.
    pub fn upstream_states(&self, repo: &Repo) -> Vec<StateKey> {
        self.reads.iter().cloned().chain(self.dependency_units.iter().map(|dir| StateKey::of_unit(repo, dir))).collect()
    }

    pub fn state_key(&self) -> Option<&StateKey> {
        self.state.as_ref()?.key()
    }
}
