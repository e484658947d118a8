//! Giving the checks of a root's code what they need: the plan's values and code, or else the code that `init` fetches.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Stdio,
};

use super::{CheckRunner, planned_code::PlannedCode, settings};
use crate::{
    domain::{
        rules::Check,
        terraform::{CustomStep, Driver, EngineStep, Step},
    },
    engine::{
        Secrets,
        calls::{
            context::{Context, WORKSPACE},
            replay::{self, SavedContext},
        },
        inputs::{
            root_values::{self, RootValues},
            source,
        },
        secrets,
    },
    fault::Failure,
    hcl::{Block, Expr},
};

impl CheckRunner<'_> {
    /// Loads the values and the secrets of the plan whose artifact is unpacked in `artifact`.
    pub async fn adopt_values(&mut self, artifact: &Path) -> Result<(), Failure> {
        let workdir = self.session.workdir;
        let unpacked = artifact.join(workdir.saved().file_name().unwrap_or_default());
        let take = |name: &str| fs::rename(unpacked.join(name), workdir.saved().join(name));
        match workdir
            .sandbox()
            .inside(|| [root_values::FILE, secrets::FILE, replay::FILE].into_iter().try_for_each(take))
        {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Err(Failure::User(
                    "The plan is from an earlier version of plangate, which kept no values for checks. Comment /plan."
                        .to_owned(),
                ));
            }
            taken => taken?,
        }
        let values = RootValues::load(workdir)?;
        self.session.secrets.extend(Secrets::load(workdir)?);
        self.session.given_values = Some(values.write_arguments(workdir, &workdir.scratch("arguments"))?);
        self.session.variables.extend(values.environment.clone());
        self.planned_values = Some(values);
        self.redactor = self.session.updated_redactor().await?;
        Ok(())
    }

    /// Puts the plan's code into `checkout`, a second checkout of the same commit, where the scanners will read it. So
    /// none of the pull request's code has to run before the scanners, where it could change their input or their
    /// settings.
    pub fn adopt_code(&mut self, artifact: &Path, checkout: PathBuf, checks: &[Check]) -> Result<(), Failure> {
        let workdir = self.session.workdir;
        let markers = settings::blocking_markers(checks);
        workdir.sandbox().inside(|| settings::disable_new_comments(&markers, &self.changed, &self.base, &checkout))?;
        let mut code =
            PlannedCode::restore(workdir, self.session.root, artifact, checkout, &SavedContext::load(workdir)?)?;
        code.disable_new_comments(workdir, &markers, &self.base);
        self.planned_code = Some(code);
        Ok(())
    }

    /// Prepares the checks of a root whose plan has failed, and sets the literal values of the workflow's `env` steps.
    /// The findings are only advice, because the root is checked again once it has a plan that could be applied.
    pub async fn prepare_without_a_plan(&mut self, checks: &[Check]) -> Result<(), Failure> {
        let workdir = self.session.workdir;
        let markers = settings::blocking_markers(checks);
        workdir
            .sandbox()
            .inside(|| settings::disable_new_comments(&markers, &self.changed, &self.base, &workdir.checkout()))?;
        for step in &self.session.root.setup.workflow.plan {
            if let Step::Custom(step @ CustomStep::SetVariable { .. }) = step {
                self.session.custom(step).await?;
            }
        }
        self.redactor = self.session.updated_redactor().await?;
        Ok(())
    }

    /// The folder that [`Self::write_values`] fills.
    pub(super) fn values_dir(&self) -> PathBuf {
        self.session.workdir.scratch("values")
    }

    /// Returns the directory that holds the root module as the engine reads it.
    pub(super) async fn prepare_engine_dir(&mut self) -> Result<PathBuf, Failure> {
        if let Some(code) = &self.planned_code {
            code.write_planned(self.session.workdir)?;
            self.restore_auto_loaded(&code.engine_dir())?;
            return Ok(code.engine_dir());
        }
        if self.has_code_to_fetch() {
            self.initialize().await?;
        }
        Ok(self.initialized_dir.clone().unwrap_or_else(|| self.session.dir()))
    }

    /// Returns the `TF_WORKSPACE` that the plan had, or else the workspace that the steps have chosen.
    pub(super) fn workspace_variable(&self) -> Result<(&'static str, String), Failure> {
        let workspace = match &self.planned_code {
            Some(code) => code.workspace.clone(),
            None => self.session.chosen_workspace()?,
        };
        Ok((WORKSPACE, workspace.to_string()))
    }

    fn restore_auto_loaded(&self, dir: &Path) -> io::Result<()> {
        self.planned_values.as_ref().map_or(Ok(()), |values| values.restore_auto_loaded(self.session.workdir, dir))
    }

    /// Writes all values of the root module in `dir` as files. A later file overrides an earlier file.
    pub(super) fn write_values(&self, dir: &Path) -> io::Result<Vec<PathBuf>> {
        let workdir = self.session.workdir;
        let context = Context { dir: dir.to_owned(), ..self.session.context()? };
        let values = match &self.planned_values {
            Some(values) => values,
            None => &RootValues::of(workdir, &context, &self.session.env.variables())?,
        };
        values.write_all(workdir, &context, &self.values_dir())
    }

    /// Whether a part of the root's code is not in the checkout until `init` has run.
    fn has_code_to_fetch(&self) -> bool {
        let root = self.session.root;
        let workdir = self.session.workdir;
        let is_remote = |call: &Block| {
            let source = call.body.attribute("source").and_then(Expr::as_text);
            !source.is_some_and(|source| source.starts_with("./") || source.starts_with("../"))
        };
        let calls_a_remote_module = |dir: PathBuf| {
            source::module(workdir, &dir).iter().any(|document| document.body.blocks_of("module").any(is_remote))
        };
        root.setup.driver != Driver::Plangate || self.local_dirs().any(calls_a_remote_module)
    }

    /// Runs the plan stage as far as its `init`, but without the backend.
    pub(super) async fn initialize(&mut self) -> Result<(), Failure> {
        if self.initialized_dir.is_none() {
            let initialized = self.run_steps_and_init().await;
            // The secrets are collected again, because the steps may have set variables and `init` has fetched the
            // modules.
            self.redactor = self.session.updated_redactor().await?;
            self.initialized_dir = Some(initialized?);
        }
        Ok(())
    }

    /// Returns the directory in which the engine has run.
    async fn run_steps_and_init(&mut self) -> Result<PathBuf, Failure> {
        let root = self.session.root;
        let session = &mut self.session;
        let steps = &root.setup.workflow.plan;
        session.generate_stack().await?;
        session.fill_provider_cache(session.locked_providers(&session.default_context())).await;
        let before = steps.iter().position(|step| step.is(EngineStep::Init)).unwrap_or_default();
        for step in &steps[..before] {
            if let Step::Custom(step) = step {
                session.custom(step).await?;
            }
        }
        session.variables.extend(self.planned_values.iter().flat_map(|values| values.environment.clone()));
        let session = &self.session;
        // Terragrunt may refuse to generate a file that is already there, so its copy gets the files afterwards.
        if root.setup.driver == Driver::Plangate {
            self.restore_auto_loaded(&session.dir())?;
        }
        let mut init = session.init_command()?;
        init.arg("-backend=false");
        session.workdir.step(init, Stdio::null()).await?;
        let dir = session.context()?.dir;
        self.restore_auto_loaded(&dir)?;
        Ok(dir)
    }
}
