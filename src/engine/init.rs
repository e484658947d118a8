//! `init`, and what needs no more than that.

use std::process::Stdio;

use super::{Session, StepError, backend};
use crate::domain::{command::LockId, state::StateHome};

impl Session<'_> {
    /// Returns where the state really is.
    pub(super) async fn init(&self) -> Result<StateHome, StepError> {
        self.step(self.engine(&["init", "-input=false", "-no-color"]), Stdio::null()).await?;
        self.select_workspace().await?;
        let backend = backend::recorded(&self.dir())?;
        backend.home(&self.root.id.workspace, &self.engine.env.variables()).ok_or_else(|| {
            StepError::Failed(format!(
                "The {} backend's settings do not say where the state is. Complete them.",
                backend.kind
            ))
        })
    }

    async fn select_workspace(&self) -> Result<(), StepError> {
        let name = &self.root.id.workspace;
        if name.is_default() {
            return Ok(());
        }
        let workspace = |verb| self.engine(&["workspace", verb, "-no-color", name.as_str()]);
        match self.step(workspace("select"), Stdio::null()).await {
            Err(StepError::Failed(said)) if said.contains("doesn't exist") => {
                self.step(workspace("new"), Stdio::null()).await
            }
            selected => selected,
        }
    }

    pub async fn force_unlock(&self, lock: &LockId) -> Result<(), StepError> {
        // The queue has kept other runs off the state that it knows of, and the rules were those of that state.
        if Some(self.init().await?) != self.root.state {
            return Err(StepError::Failed(
                "The root's state is not the one on record. Comment /plan first.".to_owned(),
            ));
        }
        let unlock = self.engine(&["force-unlock", "-no-color", "-force", lock.as_str()]);
        self.step(self.in_workspace(unlock)?, Stdio::null()).await
    }
}
