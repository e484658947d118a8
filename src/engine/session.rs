//! The engine's commands in one root of one checkout.

use std::{ffi::OsStr, io, path::PathBuf, process::Stdio, sync::Arc};

use tokio::process::Command;

use super::{
    Engines, Workdir, backend, capture::Capture, custom, excerpt::Excerpt, init_records::InitRecords,
    providers::ProviderStore, terragrunt::without_echo, versions::Engine,
};
use crate::{
    child::{ChildEnv, ProcessGroup},
    domain::{
        plan::EngineVersion,
        root::{Root, Workspace},
        state::Variables,
        workflow::{CustomStep, expand},
    },
    fault::{Fault, blocking},
};

pub(super) const LOCK_FILE: &str = ".terraform.lock.hcl";

/// What this server has for running engines.
pub struct Toolbox {
    pub env: ChildEnv,
    pub engines: Engines,
    pub providers: Option<ProviderStore>,
    pub inits: InitRecords,
}

/// What one run is given.
pub struct Brief {
    /// The server's, with the credentials of the run's environment and phase.
    pub env: ChildEnv,
    /// The values in it that no output may show.
    pub secrets: Vec<String>,
    /// Those of the pull request.
    pub variables: Variables,
    /// For git, where the server lends a token to modules.
    pub module_login: Variables,
}

pub struct Session<'a> {
    pub(super) engine: Arc<Engine>,
    pub(super) toolbox: &'a Toolbox,
    pub(super) env: ChildEnv,
    pub(super) secrets: Vec<String>,
    /// Those of the pull request and the root, and then what the steps set.
    pub(super) variables: Variables,
    pub(super) module_login: Variables,
    pub(super) workdir: &'a Workdir,
    pub(super) root: &'a Root,
    /// What a script leaves running, such as a tunnel, serves the later steps and ends with the session.
    scripts: Vec<ProcessGroup>,
}

#[derive(Debug)]
pub enum StepError {
    /// In the engine's words or ours, for the pull request.
    Failed(String),
    Fault(Fault),
}

impl<E: Into<Fault>> From<E> for StepError {
    fn from(error: E) -> Self {
        Self::Fault(error.into())
    }
}

impl<'a> Session<'a> {
    pub async fn new(
        toolbox: &'a Toolbox,
        workdir: &'a Workdir,
        root: &'a Root,
        brief: Brief,
    ) -> Result<Self, StepError> {
        let engine = toolbox
            .engines
            .get(&root.recipe.engine)
            .await
            .map_err(|cause| StepError::Failed(format!("The engine is missing: {cause}.")))?;
        let Brief { env, secrets, variables, module_login } = brief;
        let env = workdir.environment(&env)?;
        let mut session =
            Self { engine, toolbox, env, secrets, variables, module_login, workdir, root, scripts: Vec::new() };
        session.variables.extend(session.of_the_root());
        Ok(session)
    }

    pub fn engine_version(&self) -> &EngineVersion {
        &self.engine.version
    }

    pub(super) fn dir(&self) -> PathBuf {
        self.workdir.root_dir(&self.root.id)
    }

    pub(super) fn engine_dir(&self) -> PathBuf {
        self.workdir.engine_dir(&self.root.id)
    }

    /// `program` in the root's directory, with the environment that the engine needs.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.env.command(program);
        command.current_dir(self.dir()).env("PWD", self.dir());
        command.envs([("TF_IN_AUTOMATION", "true"), ("TF_INPUT", "0"), ("CHECKPOINT_DISABLE", "1")]);
        // Each would make runs share what must be their own.
        for name in ["TF_WORKSPACE", "TF_DATA_DIR", "TG_DOWNLOAD_DIR", "TERRAGRUNT_DOWNLOAD"] {
            command.env_remove(name);
        }
        command.envs(self.provider_store().map(|_| ("TF_PLUGIN_CACHE_DIR", self.workdir.provider_cache())));
        command.envs(self.module_login.iter().filter(|_| self.root.recipe.is_scripted())).envs(&self.variables);
        command
    }

    /// The engine itself, wherever it has been set up.
    pub(super) fn engine(&self, args: &[&str]) -> Command {
        let (mut command, dir) = (self.command(&self.engine.program), self.engine_dir());
        command.args(args).current_dir(&dir).env("PWD", &dir);
        command
    }

    /// The engine, or Terragrunt in a unit.
    pub(super) fn driven(&self, args: &[&str]) -> Result<Command, StepError> {
        let (program, variables) = self.driver()?;
        let mut command = self.command(program);
        command.args(args).envs(variables);
        Ok(command)
    }

    /// Most engines apply a plan to whichever workspace is selected, so it is named on every command.
    pub(super) fn in_workspace(&self, mut command: Command, workspace: &Workspace) -> io::Result<Command> {
        command.envs(self.named(workspace)?.map(|name| ("TF_WORKSPACE", name)));
        Ok(command)
    }

    /// `None` where the backend names the workspace itself.
    pub(super) fn named(&self, workspace: &Workspace) -> io::Result<Option<String>> {
        let names_its_own =
            matches!(backend::recorded(self.workdir, &self.engine_dir())?.kind.as_str(), "cloud" | "remote");
        Ok((!(names_its_own && workspace.is_default())).then(|| workspace.to_string()))
    }

    pub(super) fn all_variables(&self) -> Variables {
        self.env.variables().into_iter().chain(self.variables.clone()).collect()
    }

    pub(super) fn expand(&self, args: &[String]) -> Vec<String> {
        let variables = self.all_variables();
        args.iter()
            .filter_map(|arg| expand(arg, |name| Some(variables.get(name).cloned().unwrap_or_default())))
            .collect()
    }

    /// Returns the step's output, and what the comment shows of it.
    pub(super) async fn custom(&mut self, step: &CustomStep) -> Result<(String, String), StepError> {
        let mut output = String::new();
        if let Some(script) = step.script() {
            let log = self.workdir.scratch("step.log");
            let (capture, pipe) = Capture::start(self.workdir.create(&log)?)?;
            let mut command = self.command(&script.shell);
            command.args(custom::arguments(script)).stdout(pipe.try_clone()?).stderr(pipe);
            let (mut child, group) = ProcessGroup::spawn(command, self.workdir.fence())?;
            self.scripts.push(group);
            let code = child.wait().await?.code();
            let log = self.workdir.open(&log)?;
            output = blocking(move || capture.finish().and_then(|()| custom::read_output(log))).await?;
            if code != Some(0) {
                return Err(StepError::Failed(
                    Excerpt::of(custom::failure(step, output, code).as_bytes(), &self.secrets)?.text,
                ));
            }
        }
        let shown = custom::absorb(step, &output, &mut self.variables).map_err(StepError::Failed)?;
        Ok((output, shown))
    }

    /// Runs to the end. Errors go to their own log, apart from text that could hold a secret or look like one of them.
    pub(super) async fn run(&self, mut command: Command, output: impl Into<Stdio>) -> io::Result<Ended> {
        let log = self.workdir.scratch("errors.log");
        let (capture, pipe) = Capture::start(self.workdir.create(&log)?)?;
        command.stdout(output).stderr(pipe);
        let code = ProcessGroup::run(command, self.workdir.fence()).await?.code();
        let (log, secrets) = (self.workdir.open(&log)?, self.secrets.clone());
        let errors = blocking(move || capture.finish().and_then(|()| Excerpt::of_file(log, &secrets))).await?;
        Ok(Ended { code, errors })
    }

    pub(super) async fn step(&self, command: Command, output: impl Into<Stdio>) -> Result<(), StepError> {
        let ended = self.run(command, output).await?;
        if ended.code == Some(0) { Ok(()) } else { Err(ended.failure()) }
    }
}

pub(super) struct Ended {
    pub code: Option<i32>,
    pub errors: Excerpt,
}

impl Ended {
    pub fn failure(self) -> StepError {
        StepError::Failed(match self.code {
            Some(_) if !self.errors.text.is_empty() => without_echo(&self.errors.text).to_owned(),
            Some(code) => format!("The engine exited with code {code} and gave no reason."),
            None => format!("The engine was killed, perhaps for lack of memory.\n{}", self.errors.text),
        })
    }
}
