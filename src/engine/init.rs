//! `init`, workspaces, and where the state turns out to be.

use std::{path::Path, process::Stdio};

use super::{Session, StepError, backend};
use crate::domain::{
    command::LockId,
    plan::Digest,
    root::Workspace,
    state::{StateHome, StateKey},
    workflow::{EngineStep, Step},
};

impl Session<'_> {
    pub(super) async fn init(&self, extra: &[String]) -> Result<(), StepError> {
        let mut init = self.driven(&["init", "-input=false", "-no-color"])?;
        init.args(self.expand(extra)).envs(&self.module_login);
        self.step(init, self.workdir.transcript()?).await
    }

    pub(super) async fn select_workspace(&self) -> Result<(), StepError> {
        let name = &self.root.id.workspace;
        if name.is_default() {
            return Ok(());
        }
        let workspace = |verb| {
            let mut command = self.engine(&["workspace", verb, "-no-color", name.as_str()]);
            command.env_remove("TF_WORKSPACE");
            command
        };
        match self.step(workspace("select"), Stdio::null()).await {
            Err(StepError::Failed(said)) if said.contains("doesn't exist") => {
                self.step(workspace("new"), Stdio::null()).await
            }
            selected => selected,
        }
    }

    /// A script chooses its workspace itself, whatever the project's is.
    pub(super) fn workspace_in_use(&self) -> Workspace {
        if self.root.recipe.workflow.has_the_plan_step() {
            return self.root.id.workspace.clone();
        }
        let selected = || {
            self.workdir.open(&self.engine_dir().join(".terraform/environment")).and_then(std::io::read_to_string).ok()
        };
        self.variables
            .get("TF_WORKSPACE")
            .cloned()
            .or_else(selected)
            .and_then(|name| name.trim().parse().ok())
            .unwrap_or_default()
    }

    pub(super) fn state_home(&self, workspace: &Workspace) -> Result<StateHome, StepError> {
        let dir = self.engine_dir();
        let is_our_init = |step: &Step| matches!(step, Step::Engine(EngineStep::Init | EngineStep::Plan, _));
        let has_run_here = dir.join(".terraform").exists() || self.dir().join(".terragrunt-cache").exists();
        if !has_run_here && !self.root.recipe.workflow.plan.iter().any(is_our_init) {
            // A script has run the engine elsewhere or not at all. Then the root stands for its state.
            let own = || {
                StateHome::Backend(StateKey(Digest::of([
                    "root",
                    self.repo(),
                    self.root.id.dir.as_str(),
                    self.root.id.workspace.as_str(),
                ])))
            };
            return Ok(self.root.state.clone().unwrap_or_else(own));
        }
        let backend = backend::recorded(self.workdir, &dir)?;
        if backend.local_file(workspace).is_some_and(|file| Path::new(&file).starts_with(self.workdir.path())) {
            return Ok(StateHome::Checkout);
        }
        backend.home(workspace, &self.all_variables()).ok_or_else(|| {
            StepError::Failed(format!(
                "The {} backend's settings do not say where the state is. Complete them.",
                backend.kind
            ))
        })
    }

    fn repo(&self) -> &str {
        self.variables.get("BASE_REPO_NAME").map_or("", String::as_str)
    }

    /// Runs the plan stage as far as its `init`, so that the backend is set up as it is for a plan.
    pub async fn force_unlock(&mut self, lock: &LockId) -> Result<(), StepError> {
        let root = self.root;
        let steps = &root.recipe.workflow.plan;
        let init = steps.iter().position(|step| step.is(EngineStep::Init));
        let no_init = || {
            StepError::Failed(
                "The root's workflow has no init step. Remove the lock with the engine itself.".to_owned(),
            )
        };
        self.generate_stack().await?;
        self.run_setup(&steps[..=init.ok_or_else(no_init)?]).await?;
        // The queue has kept other runs off the state that it knows of, and the rules were those of that state.
        if Some(self.state_home(&root.id.workspace)?) != root.state {
            return Err(StepError::Failed(
                "The root's state is not the one on record. Comment /plan first.".to_owned(),
            ));
        }
        let unlock = self.engine(&["force-unlock", "-no-color", "-force", lock.as_str()]);
        self.step(self.in_workspace(unlock, &root.id.workspace)?, Stdio::null()).await
    }
}
