//! Running `init` and the steps that lead up to it, and removing a state lock.

use tokio::process::Command;

use crate::{
    domain::{
        command::LockId,
        terraform::{Driver, EngineStep, Step},
    },
    engine::{
        Session,
        calls::context::{Context, Subcommand, WORKSPACE},
        inputs::{source, values},
        output::errors,
        session::encrypted_step_failure,
    },
    fault::Failure,
};

impl Session<'_> {
    /// Runs `init` in the root's workspace, and creates the workspace if necessary. HCP Terraform needs the workspace
    /// already for `init`, and most backends refuse a workspace that does not exist yet.
    pub(in crate::engine) async fn init(&self, extra: &[String]) -> Result<(), Failure> {
        let workspace = self.chosen_workspace()?;
        if workspace.is_default() {
            return self.init_in(self.variables.get(WORKSPACE).map(String::as_str), extra).await;
        }
        let name = Some(workspace.as_str());
        // Some backends create the workspace that `init` is given, and this root may turn out not to exist.
        let may_create = !self.root.condition.depends_on_the_backend();
        let refusal = match self.init_in(if may_create { name } else { None }, extra).await {
            Err(Failure::User(stderr)) if errors::is_about_a_workspace(&stderr) => stderr,
            ended => return ended,
        };
        if may_create {
            // With a workspace `prefix` this `init` fails too, but it still sets the backend up.
            _ = self.init_in(None, extra).await;
            let context = self.context()?.with_variable(WORKSPACE, None);
            if context.query(self.workdir, Subcommand::WorkspaceNew, &[workspace.to_string()]).await.is_err() {
                return Err(Failure::User(refusal));
            }
        }
        self.init_in(name, extra).await
    }

    async fn init_in(&self, workspace: Option<&str>, extra: &[String]) -> Result<(), Failure> {
        let mut init = self.init_command()?;
        init.args(self.expand(extra)).env_remove(WORKSPACE).envs(workspace.map(|name| (WORKSPACE, name)));
        self.workdir.step(init, self.workdir.setup_log()?).await
    }

    pub(in crate::engine) fn init_command(&self) -> Result<Command, Failure> {
        let mut init = match self.root.setup.driver {
            // This bypasses the shim, which would record the token for modules where the plan's code could read it.
            Driver::Plangate => self.command(&self.engine.program),
            Driver::Terragrunt { .. } => self.driver_command()?,
        };
        // A values file that does not parse is left out, because a later step may still decrypt it in place. If no step
        // does, the plan reports the error.
        let is_readable =
            |file: &str| source::values(self.workdir, &self.dir().join(file)).is_ok_and(|(_, read)| read.is_complete);
        let mut values = self.values();
        values.retain(|value| values::file_of(value).is_none_or(is_readable));
        init.args(Subcommand::Init.with_values(&values, &self.engine.version)).envs(&self.module_login);
        Ok(init)
    }

    /// Runs steps that change no state, and returns the context that they have set up.
    pub(in crate::engine) async fn run_setup(&mut self, steps: &[Step]) -> Result<Context, Failure> {
        for step in steps {
            match step {
                Step::Engine(EngineStep::Init, extra) => self.init(extra).await?,
                Step::Encrypted(_) => return Err(encrypted_step_failure()),
                Step::Engine(..) => {}
                Step::Custom(step) => _ = self.custom(step).await?,
            }
        }
        let context = self.context_in_the_workspace()?;
        self.select_workspace(&context)?;
        Ok(context)
    }

    /// Removes a state lock. The plan stage runs first as far as its `init`, so that the backend is set up as for a
    /// plan.
    pub async fn force_unlock(&mut self, lock: &LockId) -> Result<(), Failure> {
        self.generate_stack().await?;
        let unlocked = self.remove_lock(lock).await;
        self.redact_failure(unlocked).await
    }

    async fn remove_lock(&mut self, lock: &LockId) -> Result<(), Failure> {
        let root = self.root;
        let no_init = || {
            Failure::User("The root's workflow has no init step. Remove the lock with the engine itself.".to_owned())
        };
        let context = self.run_setup(root.setup.workflow.steps_to_set_up_backend().ok_or_else(no_init)?).await?;
        // The queue has kept other runs away from the recorded state only, and the command was checked against that
        // state's rules.
        if Some(self.state_location(&context).await?) != root.state {
            return Err(Failure::User(
                "The root now uses another state than the one that plangate has recorded. Comment /plan first."
                    .to_owned(),
            ));
        }
        context.query(self.workdir, Subcommand::ForceUnlock, &[lock.as_str().to_owned()]).await.map(drop)
    }
}
