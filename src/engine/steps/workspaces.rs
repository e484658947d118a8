//! Choosing the workspace, and asking the backend which workspaces it has.

use std::{fs, io};

use crate::{
    domain::terraform::{RootCondition, Workspace},
    engine::{
        Session,
        calls::context::{Context, Subcommand, WORKSPACE, parse_workspace},
        output::errors,
    },
    fault::Failure,
};

impl Session<'_> {
    /// Returns the workspace for the built-in steps: the `TF_WORKSPACE` that an `env` step has set, or else the root's
    /// workspace.
    pub(in crate::engine) fn chosen_workspace(&self) -> Result<Workspace, Failure> {
        let set = self.variables.get(WORKSPACE).filter(|name| !name.is_empty());
        set.map_or_else(|| Ok(self.root.id.workspace.clone()), |name| parse_workspace(name))
    }

    /// Returns the context for a built-in step. It sets `TF_WORKSPACE`, which overrides whatever a script has selected.
    pub(in crate::engine) fn context_in_the_workspace(&self) -> Result<Context, Failure> {
        let context = self.context()?;
        let workspace = self.chosen_workspace()?;
        let name = context.workspace_variable_for(self.workdir, &workspace)?;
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

    /// Whether the root really exists. Only the backend can decide that if a values file merely suggests a workspace.
    pub(in crate::engine) async fn uses_its_workspace(&self, context: &Context) -> Result<bool, Failure> {
        Ok(match &self.root.condition {
            RootCondition::Always | RootCondition::WhileFilesExist(_) | RootCondition::WhileStackHasIt(_) => true,
            RootCondition::IfWorkspaceExists { .. } => {
                self.other_workspaces(context).await?.contains(&self.root.id.workspace)
            }
            RootCondition::WhileWorkspaceExists => {
                // A role may not be allowed to list the workspaces, and the root is then planned.
                let (chosen, listed) = (self.chosen_workspace()?, self.other_workspaces(context).await);
                chosen.is_default() || listed.ok().is_none_or(|listed| listed.contains(&chosen))
            }
            RootCondition::UnlessEmptyAndOneExists(others) => {
                let found = self.other_workspaces(context).await?;
                !found.iter().any(|workspace| others.contains(workspace)) || self.has_resources(context).await?
            }
        })
    }

    /// Lists the backend's workspaces other than `default`.
    pub(in crate::engine) async fn other_workspaces(&self, context: &Context) -> Result<Vec<Workspace>, Failure> {
        let backend = context.backend(self.workdir)?;
        // Starting the engine takes most of a small plan's time, so the engine is asked only if other workspaces can
        // exist.
        let has_none =
            backend.kind == "http" || backend.local_workspaces().is_some_and(|dir| !context.dir.join(dir).exists());
        if has_none {
            return Ok(Vec::new());
        }
        let context = context.clone().with_variable(WORKSPACE, None);
        match context.query(self.workdir, Subcommand::WorkspaceList, &[]).await {
            Err(Failure::User(stderr)) if errors::backend_has_no_workspaces(&stderr) => Ok(Vec::new()),
            listed => {
                let listed = io::read_to_string(listed?)?;
                let names =
                    listed.lines().filter_map(|line| line.trim_start_matches('*').trim().parse::<Workspace>().ok());
                Ok(names.filter(|name| !name.is_default()).collect())
            }
        }
    }

    pub(super) async fn has_resources(&self, context: &Context) -> Result<bool, Failure> {
        match context.query(self.workdir, Subcommand::StateList, &[]).await {
            Err(Failure::User(stderr)) if errors::state_is_missing(&stderr) => Ok(false),
            listed => Ok(!io::read_to_string(listed?)?.trim().is_empty()),
        }
    }
}
