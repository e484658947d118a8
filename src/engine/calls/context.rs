//! The one place from which an engine command gets its directory, variables, data directory and workspace.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    process::Stdio,
};

use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::backend;
use crate::{
    domain::terraform::{Backend, Distribution, EngineVersion, Variables, Workspace},
    engine::{Workdir, inputs::values::ENV_PREFIX, install::versions::Engine},
    fault::Failure,
};

pub const LOCK_FILE: &str = ".terraform.lock.hcl";
/// The file in which the engine leaves a state that it could not write to the backend.
pub const UNSAVED_STATE: &str = "errored.tfstate";
pub const WORKSPACE: &str = "TF_WORKSPACE";
pub const DATA_DIR: &str = "TF_DATA_DIR";

/// What all engine commands for one state have in common.
#[derive(Clone, Serialize, Deserialize)]
pub struct Context {
    pub engine: Engine,
    /// The engine's working directory. Under Terragrunt this is a copy of the unit.
    pub dir: PathBuf,
    /// The engine's whole environment.
    pub variables: Variables,
    /// The `-var` and `-var-file` arguments.
    pub values: Vec<String>,
}

/// The engine's commands that plangate runs by itself.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subcommand {
    Init,
    Fmt,
    Validate,
    Test,
    ShowJson,
    ApplySavedPlan,
    Import,
    StatePull,
    StateList,
    StateMv,
    StateRm,
    WorkspaceList,
    WorkspaceNew,
    ForceUnlock,
}

impl Subcommand {
    pub fn words(self) -> &'static [&'static str] {
        match self {
            Self::Init => &["init", "-input=false", "-no-color"],
            Self::Fmt => &["fmt", "-check", "-no-color"],
            Self::Test => &["test", "-json"],
            Self::Validate => &["validate", "-json"],
            Self::ShowJson => &["show", "-json", "-no-color"],
            Self::ApplySavedPlan => &["apply", "-input=false", "-no-color"],
            Self::Import => &["import", "-input=false", "-no-color"],
            Self::StatePull => &["state", "pull"],
            Self::StateList => &["state", "list", "-no-color"],
            Self::StateMv => &["state", "mv", "-no-color"],
            Self::StateRm => &["state", "rm", "-no-color"],
            Self::WorkspaceList => &["workspace", "list", "-no-color"],
            Self::WorkspaceNew => &["workspace", "new", "-no-color"],
            Self::ForceUnlock => &["force-unlock", "-no-color", "-force"],
        }
    }

    /// Returns `values` if this command accepts `-var` and `-var-file` in the version `engine`, and otherwise nothing.
    /// OpenTofu reads variables in backends, module sources and encryption from 1.8 on, and Terraform in module sources
    /// from 1.15 on.
    pub fn accepted<'a>(self, values: &'a [String], engine: &EngineVersion) -> &'a [String] {
        let since = match (self, engine.distribution) {
            (Self::Fmt, _) => None,
            (Self::Test, _) => Some((1, 6)),
            (Self::Import, _) => Some((0, 0)),
            (Self::ApplySavedPlan, Distribution::OpenTofu) => Some((1, 11)),
            (Self::ApplySavedPlan, Distribution::Terraform) => Some((1, 10)),
            (_, Distribution::OpenTofu) => Some((1, 8)),
            (Self::Init | Self::Validate | Self::ShowJson | Self::StatePull | Self::StateMv | Self::StateRm, _) => {
                Some((1, 15))
            }
            (Self::StateList | Self::WorkspaceList | Self::WorkspaceNew | Self::ForceUnlock, _) => None,
        };
        if since.is_some_and(|(major, minor)| engine.is_at_least(major, minor)) { values } else { &[] }
    }

    /// Returns the command's words, followed by the values that it accepts.
    pub fn with_values(self, values: &[String], engine: &EngineVersion) -> Vec<String> {
        self.words().iter().map(ToString::to_string).chain(self.accepted(values, engine).iter().cloned()).collect()
    }
}

impl Context {
    /// Builds a command that calls the engine directly, so that no hook of Terragrunt runs and nothing else prints.
    pub fn command(&self, subcommand: Subcommand) -> Command {
        let mut command = self.bare_command(&self.engine.program);
        command.args(subcommand.with_values(&self.values, &self.engine.version));
        command
    }

    /// Builds a command with no arguments, which runs `program` in the engine's directory and environment.
    pub fn bare_command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).env_clear().envs(&self.variables).env("PWD", &self.dir).stdin(Stdio::null());
        // The values in `TF_CLI_ARGS` are already in `self.values`, and not every command accepts its other flags.
        command.env_remove("TF_CLI_ARGS");
        command
    }

    /// Runs a command that must succeed, and returns what it has printed.
    pub async fn query(&self, workdir: &Workdir, subcommand: Subcommand, args: &[String]) -> Result<File, Failure> {
        let mut command = self.command(subcommand);
        command.args(args);
        workdir.output_of(command).await
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir.join(self.variable(DATA_DIR).unwrap_or(".terraform"))
    }

    /// The file in which `init` records the backend's settings. Despite its name, it holds no state.
    pub fn backend_file(&self) -> PathBuf {
        self.data_dir().join("terraform.tfstate")
    }

    pub fn backend(&self, workdir: &Workdir) -> io::Result<Backend> {
        backend::recorded(workdir, &self.backend_file())
    }

    pub fn lock_file(&self, workdir: &Workdir) -> Vec<u8> {
        workdir.read(&self.dir.join(LOCK_FILE)).unwrap_or_default()
    }

    /// The file in which the engine records the selected workspace.
    pub fn selection_file(&self) -> PathBuf {
        self.data_dir().join("environment")
    }

    /// Returns the workspace that the engine uses: `TF_WORKSPACE`, or else the selected workspace, or else `default`.
    pub fn workspace(&self, workdir: &Workdir) -> Result<Workspace, Failure> {
        let selected = || workdir.open(&self.selection_file()).and_then(io::read_to_string).ok();
        let name = self.variable(WORKSPACE).map(str::to_owned).or_else(selected).unwrap_or_default();
        if name.trim().is_empty() { Ok(Workspace::default()) } else { parse_workspace(name.trim()) }
    }

    /// Returns the `TF_WORKSPACE` that keeps a command in `workspace`, whichever workspace is selected. HCP Terraform
    /// has no `default`, so there the result is `None`, which leaves the choice to the backend's settings.
    pub fn workspace_variable_for(&self, workdir: &Workdir, workspace: &Workspace) -> io::Result<Option<String>> {
        let chooses_itself =
            workspace.is_default() && matches!(self.backend(workdir)?.kind.as_str(), "cloud" | "remote");
        Ok((!chooses_itself).then(|| workspace.to_string()))
    }

    /// Whether both contexts are for the same state, and give its code the same values.
    pub fn has_the_values_of(&self, other: &Self) -> bool {
        let counts = |(name, _): &(&String, &String)| name.starts_with(ENV_PREFIX) || *name == WORKSPACE;
        (&self.dir, &self.values) == (&other.dir, &other.values)
            && self.variables.iter().filter(counts).eq(other.variables.iter().filter(counts))
    }

    /// Sets the variable `name`, or removes it if `value` is `None`.
    pub fn with_variable(mut self, name: &str, value: Option<String>) -> Self {
        match value {
            Some(value) => self.variables.insert(name.to_owned(), value),
            None => self.variables.remove(name),
        };
        self
    }

    /// Returns `None` for an empty variable too, because the engines treat it as not set.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }
}

pub fn parse_workspace(name: &str) -> Result<Workspace, Failure> {
    let unusable = |_| Failure::User(format!("{name:?} cannot be a workspace's name. Correct {WORKSPACE}."));
    name.parse().map_err(unusable)
}
