//! Starting an apply under a supervisor, and waiting for its end, also after a restart.

use std::{fs::TryLockError, io, process::Stdio, time::Duration};

use jiff::Timestamp;
use tokio::process::Child;

use super::{
    outcome,
    supervisor::{ALIVE_FILE, ApplySpec, EXIT_CODE_FILE, EngineTask, INTERRUPT_FILE, SPEC_FILE, Task},
};
use crate::{
    domain::{
        base::RunId,
        decide::ApplyOutcome,
        terraform::{EngineStep, PlanArgs, StateEdit, Step},
    },
    engine::{
        Secrets, Session, Workdir,
        calls::{
            context::{Context, DATA_DIR, Subcommand, WORKSPACE},
            replay::SavedContext,
            shim::SavedPlan,
        },
        inputs::modules,
        session::encrypted_step_failure,
        steps::state_edits,
    },
    fault::{Failure, blocking},
};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

impl Session<'_> {
    /// Starts the apply stage under a supervisor, and returns the supervisor's process.
    pub async fn start_apply(&mut self, args: &PlanArgs, start_by: Timestamp) -> Result<Child, Failure> {
        // The supervisor and the engine inherit this lock with their standard input, so it lasts as long as they do.
        self.workdir.create(&self.workdir.scratch(ALIVE_FILE))?;
        let alive = self.workdir.open(&self.workdir.scratch(ALIVE_FILE))?;
        alive.lock()?;
        let replay = self.load_replay()?;
        self.workdir.clear_engine_calls()?;
        let context = self.context()?;
        self.install_shims(Some(self.saved_plan(&context, replay.clone()).await?))?;
        let steps = self.root.setup.workflow.steps_to_apply(args.edit());
        let tasks = steps.map(|step| self.task(step, args, &replay, &context)).collect::<Result<_, _>>()?;
        let mut command = self.command(this_program()?);
        for (name, value) in replay.environment.iter().chain([(&DATA_DIR.to_owned(), &replay.data_dir)]) {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let spec = ApplySpec { tasks, start_by, context: Some(context), uses_the_shim: replay.uses_the_shim };
        self.workdir.write_json(&self.workdir.scratch(SPEC_FILE), &spec)?;
        command.env("TG_NO_AUTO_RETRY", "true").arg("supervise").arg(self.workdir.path());
        let sandbox = self.workdir.sandbox_for_apply().with_readable(this_program()?);
        Ok(crate::system::child::spawn(command.stdin(alive).stdout(Stdio::null()).stderr(Stdio::null()), &sandbox)?)
    }

    async fn saved_plan(&self, context: &Context, replay: SavedContext) -> io::Result<SavedPlan> {
        let file = self.workdir.plan_file();
        let digest = if file.is_file() { Some(self.workdir.digest_of_plan().await?) } else { None };
        let has_other_steps = self.root.setup.workflow.apply.iter().any(|step| !step.is(EngineStep::Apply));
        let sandbox = self.workdir.sandbox().clone();
        let context = context.clone();
        let hash =
            move || if has_other_steps { sandbox.inside(|| modules::digest_of_installed(&context)) } else { Ok(None) };
        Ok(SavedPlan { file, digest, modules: blocking(hash).await?, replay })
    }

    /// Returns the `-backup` flag that `state rm` and `state mv` need in a named workspace of a local backend. Without
    /// the flag, the engine puts its backup in the default `workspace_dir`, and fails if that folder is missing.
    fn backup_flag(&self, context: &Context) -> Result<Vec<String>, Failure> {
        let workspace = context.workspace(self.workdir)?;
        Ok(match context.backend(self.workdir)?.local_file(&workspace) {
            Some(file) if !workspace.is_default() => vec![format!("-backup={file}.backup")],
            _ => Vec::new(),
        })
    }

    fn task(&self, step: &Step, given: &PlanArgs, replay: &SavedContext, context: &Context) -> Result<Task, Failure> {
        let (step, extra) = match step {
            Step::Custom(step) => return Ok(Task::Custom(step.clone())),
            Step::Encrypted(_) => return Err(encrypted_step_failure()),
            Step::Engine(step, extra) => (step, extra.clone()),
        };
        let with_values = |subcommand: Subcommand| subcommand.with_values(&context.values, &self.engine.version);
        let plan_file = vec![self.workdir.plan_file().display().to_string()];
        let edit = || io::Result::Ok([given.words(), &state_edits::saved(self.workdir)?.operands()].concat());
        let (args, last) = match step {
            // The shim adds the plan's values, so that a script which applies the plan gets them too.
            EngineStep::Apply => (Subcommand::ApplySavedPlan.with_values(&[], &self.engine.version), plan_file),
            EngineStep::Init => (with_values(Subcommand::Init), Vec::new()),
            EngineStep::Import => (with_values(Subcommand::Import), edit()?),
            EngineStep::StateRm => {
                let subcommand = if let Some(StateEdit::Move { .. }) = given.edit() {
                    Subcommand::StateMv
                } else {
                    Subcommand::StateRm
                };
                ([with_values(subcommand), self.backup_flag(context)?].concat(), edit()?)
            }
            // The workflow's parser allows neither `plan` nor `policy_check` in a stage that writes.
            EngineStep::Show | EngineStep::Plan | EngineStep::PolicyCheck => {
                (with_values(Subcommand::ShowJson), plan_file)
            }
        };
        let (program, mut variables) = self.driver()?;
        // The plan's variables win over those that the apply stage's steps set, which must not change what was
        // reviewed.
        let reviewed = replay.environment.keys().map(String::as_str).chain([WORKSPACE, DATA_DIR]);
        let of_the_plan = |name: &str| replay.environment.get(name).map_or(context.variable(name), Option::as_deref);
        variables.extend(reviewed.filter_map(|name| Some((name.to_owned(), of_the_plan(name)?.to_owned()))));
        let output = (*step == EngineStep::Show).then(|| self.workdir.show_file());
        let extra = if output.is_some() { Vec::new() } else { extra };
        Ok(Task::Engine(EngineTask { program, args, extra, last, variables, output }))
    }
}

/// Returns the path of plangate itself. On Linux the path stays valid after an upgrade has replaced the file.
fn this_program() -> io::Result<std::path::PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Waits for the apply in `workdir`, whichever server process started it. `secrets` holds the apply's credentials.
pub async fn await_apply(workdir: &Workdir, supervisor: Option<Child>, secrets: Secrets, run: RunId) -> ApplyOutcome {
    if let Some(mut supervisor) = supervisor {
        let _ = supervisor.wait().await;
    }
    while !workdir.scratch(EXIT_CODE_FILE).exists() && is_alive(workdir) {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    outcome::read(workdir, secrets, run).await
}

/// Asks the supervisor to interrupt the apply. However often this is called, the engine gets one SIGINT.
pub fn interrupt_apply(workdir: &Workdir) -> io::Result<()> {
    workdir.create(&workdir.scratch(INTERRUPT_FILE)).map(drop)
}

fn is_alive(workdir: &Workdir) -> bool {
    workdir
        .open(&workdir.scratch(ALIVE_FILE))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
