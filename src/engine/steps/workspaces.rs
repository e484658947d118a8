//! Choosing the workspace, and asking the backend which ones it has.

use std::{fs, io};

use crate::{
    domain::terraform::{RootCondition, Workspace},
    engine::{
        Session,
        calls::context::{Context, Subcommand, WORKSPACE, parse_workspace},
    },
    fault::Failure,
};

impl Session<'_> {
    /// The workspace of the built-in steps: the one that an `env` step has set, or else the root's own.
    pub(in crate::engine) fn chosen_workspace(&self) -> Result<Workspace, Failure> {
        let set = self.variables.get(WORKSPACE).filter(|name| !name.is_empty());
        set.map_or_else(|| Ok(self.root.id.workspace.clone()), |name| parse_workspace(name))
    }

    /// The context for a built-in step, which names the workspace whatever a script has selected.
    pub(in crate::engine) fn context_in_the_workspace(&self) -> Result<Context, Failure> {
        let (context, workspace) = (self.context()?, self.chosen_workspace()?);
        let name = context.name_for(self.workdir, &workspace)?;
        Ok(context.with_variable(WORKSPACE, name))
    }

    /// Does what `workspace select` would, for the scripts that follow. The engine creates the workspace as it plans.
    pub(in crate::engine) fn select_workspace(&self, context: &Context) -> Result<(), Failure> {
        let workspace = self.chosen_workspace()?;
        if !workspace.is_default() {
            self.workdir.sandbox().inside(|| {
                fs::create_dir_all(context.data_dir())?;
                _ = fs::remove_file(context.selection_file());
                fs::write(context.selection_file(), workspace.as_str())
            })?;
        }
        Ok(())
    }

    /// Whether the root is one at all. Its code cannot tell that where a values file only suggests a workspace.
    pub(in crate::engine) async fn uses_its_workspace(&self, context: &Context) -> Result<bool, Failure> {
        Ok(match &self.root.condition {
            RootCondition::Always | RootCondition::WhileFilesExist(_) | RootCondition::WhileStackHasIt(_) => true,
            RootCondition::IfWorkspaceExists { .. } => {
                self.other_workspaces(context).await?.contains(&self.root.id.workspace)
            }
            RootCondition::UnlessEmptyBeside(others) => {
                let found = self.other_workspaces(context).await?;
                !found.iter().any(|workspace| others.contains(workspace)) || self.has_resources(context).await?
            }
        })
    }

    /// All that the backend has beside `default`.
    pub(in crate::engine) async fn other_workspaces(&self, context: &Context) -> Result<Vec<Workspace>, Failure> {
        let backend = context.backend(self.workdir)?;
        // The engine's start is most of the time that a small plan takes, so it is asked only if there can be any.
        let has_none =
            backend.kind == "http" || backend.local_workspaces().is_some_and(|dir| !context.dir.join(dir).exists());
        if has_none {
            return Ok(Vec::new());
        }
        let context = context.clone().with_variable(WORKSPACE, None);
        match context.ask(self.workdir, Subcommand::WorkspaceList, &[]).await {
            Err(Failure::User(said)) if said.contains("workspaces not supported") => Ok(Vec::new()),
            listed => {
                let listed = io::read_to_string(listed?)?;
                let names =
                    listed.lines().filter_map(|line| line.trim_start_matches('*').trim().parse::<Workspace>().ok());
                Ok(names.filter(|name| !name.is_default()).collect())
            }
        }
    }

    async fn has_resources(&self, context: &Context) -> Result<bool, Failure> {
        match context.ask(self.workdir, Subcommand::StateList, &[]).await {
            Err(Failure::User(said)) if said.contains("No state file was found") => Ok(false),
            listed => Ok(!io::read_to_string(listed?)?.trim().is_empty()),
        }
    }
}
