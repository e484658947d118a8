//! Asking the backend which workspaces it has.

use super::{Session, StepError, backend};
use crate::domain::root::{Presence, Workspace};

impl Session<'_> {
    /// Whether the root is one at all. Its code cannot tell that where a values file only suggests a workspace.
    pub(super) async fn uses_its_workspace(&self) -> Result<bool, StepError> {
        Ok(match &self.root.presence {
            Presence::Always | Presence::WhileFilesExist(_) | Presence::WhileStackHasIt(_) => true,
            Presence::IfWorkspaceExists { .. } => self.other_workspaces().await?.contains(&self.root.id.workspace),
            Presence::UnlessEmptyBeside(others) => {
                let has_others = self.other_workspaces().await?.iter().any(|workspace| others.contains(workspace));
                !has_others || self.has_resources().await?
            }
        })
    }

    /// All that the backend has beside `default`.
    pub(super) async fn other_workspaces(&self) -> Result<Vec<Workspace>, StepError> {
        let recorded = backend::recorded(self.workdir, &self.engine_dir())?;
        // The engine's start is most of the time that a small plan takes, so it is asked only if there can be any.
        let has_none = recorded.kind == "http"
            || recorded.local_workspaces().is_some_and(|dir| !self.engine_dir().join(dir).exists());
        if has_none {
            return Ok(Vec::new());
        }
        match self.printed_by(&["workspace", "list", "-no-color"]).await {
            Err(StepError::Failed(said)) if said.contains("workspaces not supported") => Ok(Vec::new()),
            listed => {
                let listed = listed?;
                let names =
                    listed.lines().filter_map(|line| line.trim_start_matches('*').trim().parse::<Workspace>().ok());
                Ok(names.filter(|name| !name.is_default()).collect())
            }
        }
    }

    async fn has_resources(&self) -> Result<bool, StepError> {
        match self.printed_by(&["state", "list", "-no-color"]).await {
            Err(StepError::Failed(said)) if said.contains("No state file was found") => Ok(false),
            listed => Ok(!listed?.trim().is_empty()),
        }
    }

    async fn printed_by(&self, args: &[&str]) -> Result<String, StepError> {
        let printed = self.workdir.scratch("listed");
        self.step(self.engine(args), self.workdir.create(&printed)?).await?;
        Ok(std::io::read_to_string(self.workdir.open(&printed)?)?)
    }
}
