//! [`Session`], which runs the steps of one root's workflow in one checkout.

use std::{collections::BTreeMap, ffi::OsStr, io, path::PathBuf, sync::Arc};

use tokio::process::Command;

use super::{
    Engines, Secrets, Workdir,
    calls::{
        context::{Context, DATA_DIR, Subcommand, WORKSPACE},
        record::{CallKind, EngineCall},
        replay::SavedContext,
    },
    inputs::values,
    install::{providers::ProviderStore, versions::Engine},
    output::capture::Capture,
    secrets::RemoteState,
    steps::{
        custom::{self, StepCapture},
        init_cache::InitCache,
        terragrunt::is_in_unit,
    },
};
use crate::{
    domain::{
        base::{Repo, RunId},
        terraform::{CustomStep, EngineStep, EngineVersion, Root, Step, Variables, expand_variables},
    },
    fault::{Failure, blocking},
    forge::Forges,
    system::child::{ChildEnv, ProcessGroup},
};

/// What all runs on this server share to run engines.
pub struct EngineTools {
    pub env: ChildEnv,
    pub engines: Engines,
    pub providers: Option<ProviderStore>,
    pub init_cache: InitCache,
}

/// What one run is given.
pub struct SessionInput {
    pub run: RunId,
    /// The repository's stored name, which a rename does not change.
    pub repo: Repo,
    /// The server's environment, with the credentials for the run's environment and stage.
    pub env: ChildEnv,
    /// The values in `env` that no output may show.
    pub secrets: Secrets,
    /// The variables that describe the pull request.
    pub variables: Variables,
    /// The variables that let git fetch private modules with the server's token, if the server shares its token.
    pub module_login: Variables,
    /// A forge that stores states knows which addresses lead to the same one.
    pub forges: Arc<Forges>,
}

/// Runs one root's workflow. Within `engine`, a step's output is not redacted. Each public method redacts what it
/// returns.
pub struct Session<'a> {
    pub(super) run: RunId,
    pub(super) repo: Repo,
    pub(super) engine: Engine,
    /// The engines that a step can call, by name.
    pub(super) callable: BTreeMap<String, Engine>,
    pub(super) engine_tools: &'a EngineTools,
    pub(super) env: ChildEnv,
    /// The secrets that are known so far.
    pub(super) secrets: Secrets,
    /// The remote states that the plan has read. Their sensitive outputs are in `secrets`.
    pub(super) lower_layers: Vec<RemoteState>,
    /// The variables that describe the pull request and the root, and the variables that steps have set.
    pub(super) variables: Variables,
    pub(super) module_login: Variables,
    pub(super) forges: Arc<Forges>,
    /// The arguments of the comment that has asked for the plan.
    pub(super) comment_args: Vec<String>,
    /// The plan's values as `-var-file` arguments, while a planned root's code is checked. They replace the workflow's
    /// values.
    pub(super) given_values: Option<Vec<String>>,
    /// The saved context of a stored plan, once that plan is restored.
    pub(super) replay: Option<SavedContext>,
    pub(super) workdir: &'a Workdir,
    pub(super) root: &'a Root,
    /// The process groups of scripts. What a script leaves running, such as a tunnel, serves the later steps and ends
    /// with the session.
    scripts: Vec<ProcessGroup>,
}

impl<'a> Session<'a> {
    pub async fn new(
        engine_tools: &'a EngineTools,
        workdir: &'a Workdir,
        root: &'a Root,
        input: SessionInput,
    ) -> Result<Self, Failure> {
        if root.setup.workflow.is_encrypted() {
            return Err(encrypted_step_failure());
        }
        let engine = engine_tools
            .engines
            .get(&root.setup.engine)
            .await
            .map_err(|cause| Failure::User(format!("The engine is missing: {cause}.")))?;
        let SessionInput { run, repo, env, secrets, variables, module_login, forges } = input;
        let env = workdir.environment(&env)?;
        let callable = engine_tools.engines.callable_engines(&engine, &root.setup.workflow).await;
        let mut session = Self {
            run,
            repo,
            forges,
            engine,
            callable,
            engine_tools,
            env,
            secrets,
            lower_layers: Vec::new(),
            variables,
            module_login,
            comment_args: Vec::new(),
            given_values: None,
            replay: None,
            workdir,
            root,
            scripts: Vec::new(),
        };
        session.variables.extend(session.root_variables());
        Ok(session)
    }

    pub fn engine_version(&self) -> &EngineVersion {
        &self.engine.version
    }

    pub(super) fn dir(&self) -> PathBuf {
        self.workdir.root_dir(&self.root.id)
    }

    /// The environment of the next step.
    fn environment(&self) -> ChildEnv {
        let dir = self.dir();
        let cache = self.workdir.provider_cache();
        let fixed = [("TF_IN_AUTOMATION", "true"), ("TF_INPUT", "0"), ("CHECKPOINT_DISABLE", "1")];
        // These are not inherited from the server, because they would make runs share a workspace or a directory.
        let removed = [WORKSPACE, DATA_DIR, "TG_DOWNLOAD_DIR", "TERRAGRUNT_DOWNLOAD"].map(|name| (name, None));
        let cache = self.provider_store().map(|_| ("TF_PLUGIN_CACHE_DIR", cache.to_str()));
        // Providers write thousands of log lines at their start, which the engine parses even if nobody wants a log.
        let wants_a_log =
            self.env.variables().keys().chain(self.variables.keys()).any(|name| name.starts_with("TF_LOG"));
        let fixed = fixed.into_iter().chain((!wants_a_log).then_some(("TF_LOG_SDK", "off")));
        let login = self.root.setup.is_scripted().then_some(&self.module_login).into_iter().flatten();
        let set = login.chain(&self.variables).map(|(name, value)| (name.as_str(), value.as_str()));
        let set = fixed.chain(set).map(|(name, value)| (name, Some(value)));
        self.env.changed(removed.into_iter().chain(cache).chain([("PWD", dir.to_str())]).chain(set))
    }

    pub(super) fn all_variables(&self) -> Variables {
        self.environment().variables()
    }

    /// Builds a command that runs `program` as a step, in the root's directory.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.environment().command(program);
        command.current_dir(self.dir());
        command
    }

    /// Returns the context in which the steps so far have called the engine. The engine commands that plangate adds use
    /// the same context.
    pub(super) fn context(&self) -> io::Result<Context> {
        if let Some(replay) = &self.replay {
            return Ok(replay.restore(self.default_context()));
        }
        if let Some(call) = self.workdir.calls_for_the_plan_file()?.pop() {
            return Ok(call.context);
        }
        let is_for_the_root = |call: &EngineCall| {
            (call.is_a_plan() || call.kind == CallKind::Init) && is_in_unit(&call.context.dir, &self.dir())
        };
        Ok(match self.workdir.engine_calls()?.into_iter().rfind(is_for_the_root) {
            Some(EngineCall { mut context, kind: CallKind::Init }) => {
                context.variables.extend(self.variables.clone());
                context.values.extend(self.values());
                context
            }
            Some(plan) => plan.context,
            None => self.default_context(),
        })
    }

    /// Returns the context that the engine has if no script and no Terragrunt changes it.
    pub(super) fn default_context(&self) -> Context {
        let dir = self.workdir.engine_dir(&self.root.id);
        let variables = self.all_variables();
        Context { engine: self.engine.clone(), dir, variables, values: self.values() }
    }

    /// Returns the root's `-var` and `-var-file` arguments that are available so far. A later step may still set a
    /// variable or create a file.
    pub(super) fn values(&self) -> Vec<String> {
        if let Some(given) = &self.given_values {
            return given.clone();
        }
        let variables = self.all_variables();
        let extra = self
            .extra_args_of(EngineStep::Plan)
            .filter_map(|arg| expand_variables(arg, |name| variables.get(name).cloned()));
        let implied = values::implied_args("plan", &variables);
        let extra = extra.collect();
        let mut found =
            values::in_args(&[implied, self.values_before_the_plan_step(), extra, self.comment_args.clone()].concat());
        found.retain(|value| values::file_of(value).is_none_or(|file| self.dir().join(file).is_file()));
        found
    }

    /// Returns the values that Atlantis adds to a plan, and the values of the `init` step if the engine accepts them
    /// there.
    pub(super) fn values_before_the_plan_step(&self) -> Vec<String> {
        let of_init = values::in_args(&self.expand(&self.extra_args_of(EngineStep::Init).cloned().collect::<Vec<_>>()));
        [&self.atlantis_values(), Subcommand::Init.accepted(&of_init, &self.engine.version)].concat()
    }

    fn extra_args_of(&self, wanted: EngineStep) -> impl Iterator<Item = &String> {
        let args = self.root.setup.workflow.plan.iter().rev().find_map(|step| match step {
            Step::Engine(step, args) if *step == wanted => Some(args),
            _ => None,
        });
        args.into_iter().flatten()
    }

    pub(super) fn expand(&self, args: &[String]) -> Vec<String> {
        let variables = self.all_variables();
        args.iter()
            .filter_map(|arg| expand_variables(arg, |name| Some(variables.get(name).cloned().unwrap_or_default())))
            .collect()
    }

    /// Runs a custom step. Returns its whole output, and the text for the comment.
    pub(super) async fn custom(&mut self, step: &CustomStep) -> Result<(String, String), Failure> {
        let mut output = String::new();
        if let Some(script) = step.script() {
            let (capture, [stdout, stderr]) = StepCapture::start(step, || self.workdir.unnamed_file())?;
            let mut command = self.command(&script.shell);
            command.args(custom::arguments(script)).stdout(stdout).stderr(stderr);
            let (mut child, group) = ProcessGroup::spawn(command, self.workdir.sandbox())?;
            self.scripts.push(group);
            let code = child.wait().await?.code();
            output = blocking(move || capture.finish(code, Capture::finish)).await?;
            if code != Some(0) {
                return Err(Failure::User(custom::failure(step, output, code)));
            }
        }
        let shown = custom::handle_output(step, &output, &mut self.variables).map_err(Failure::User)?;
        Ok((output, shown))
    }
}

pub(super) fn encrypted_step_failure() -> Failure {
    Failure::User(
        "The root's workflow was stored with an artifact key that this server does not have. Comment /plan.".to_owned(),
    )
}
