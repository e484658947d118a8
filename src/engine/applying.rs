//! Starting an apply under a supervisor, and learning how it ended, also after a restart.

use std::{fs::TryLockError, io, process::Stdio, time::Duration};

use jiff::Timestamp;
use tokio::process::Child;

use super::{
    Session, StepError, Workdir, edits,
    excerpt::Excerpt,
    replay::Replay,
    supervisor::{ALIVE, EXIT, EngineCall, INTERRUPT, LOG, Orders, TASKS, Task},
};
use crate::{
    domain::{
        args::PlanArgs,
        desk::{ApplyOutcome, Ending},
        workflow::{EngineStep, Step},
    },
    fault::blocking,
};

const POLL: Duration = Duration::from_millis(200);

impl Session<'_> {
    /// Returns the supervisor.
    pub fn start_apply(&self, args: &PlanArgs, start_by: Timestamp) -> Result<Child, StepError> {
        // The supervisor and the engine inherit this lock with their standard input, so it lasts as long as they do.
        self.workdir.create(&self.workdir.scratch(ALIVE))?;
        let alive = self.workdir.open(&self.workdir.scratch(ALIVE))?;
        alive.lock()?;
        let replay = Replay::load(self.workdir)?;
        let tasks =
            self.root.recipe.workflow.steps_to_carry_out(args.edit()).map(|step| self.task(step, args, &replay));
        let orders = Orders { tasks: tasks.collect::<Result<_, _>>()?, start_by };
        self.workdir.write(&self.workdir.scratch(TASKS), &serde_json::to_vec(&orders).map_err(io::Error::from)?)?;
        let mut command = self.command(this_program()?);
        replay.restore_environment(&mut command);
        command.arg("supervise").arg(self.workdir.path());
        let fence = self.workdir.fence_for_apply().showing(this_program()?);
        Ok(crate::child::spawn(command.stdin(alive).stdout(Stdio::null()).stderr(Stdio::null()), &fence)?)
    }

    fn task(&self, step: &Step, given: &PlanArgs, replay: &Replay) -> Result<Task, StepError> {
        let (step, extra) = match step {
            Step::Custom(step) => return Ok(Task::Custom(step.clone())),
            Step::Engine(step, extra) => (step, extra.clone()),
        };
        let words = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>();
        let quietly = |command| words(&[command, "-input=false", "-no-color"]);
        let plan_file = vec![self.workdir.plan_file().display().to_string()];
        let edit = || io::Result::Ok([given.words(), &edits::saved(self.workdir)?.operands()].concat());
        let (args, last) = match step {
            EngineStep::Apply => ([&quietly("apply"), replay.args_for(&self.engine.version)].concat(), plan_file),
            EngineStep::Init => (quietly("init"), Vec::new()),
            EngineStep::Import => ([quietly("import"), self.own_variables()].concat(), edit()?),
            EngineStep::StateRm => (words(&["state", "rm", "-no-color"]), edit()?),
            // No other step is let into these stages.
            EngineStep::Show | EngineStep::Plan | EngineStep::PolicyCheck => (words(&["show", "-json"]), plan_file),
        };
        let (program, mut variables) = self.driver()?;
        variables.extend(self.named(&replay.workspace)?.map(|name| ("TF_WORKSPACE".to_owned(), name)));
        let output = (*step == EngineStep::Show).then(|| self.workdir.show_file());
        let extra = if output.is_some() { Vec::new() } else { extra };
        Ok(Task::Engine(EngineCall { program, args, extra, last, variables, output }))
    }
}

/// On Linux this name holds even after an upgrade has replaced the file.
fn this_program() -> io::Result<std::path::PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Waits for the apply in `workdir`, whichever server process started it.
pub async fn await_apply(workdir: &Workdir, supervisor: Option<Child>, secrets: Vec<String>) -> ApplyOutcome {
    if let Some(mut supervisor) = supervisor {
        let _ = supervisor.wait().await;
    }
    while !workdir.scratch(EXIT).exists() && is_alive(workdir) {
        tokio::time::sleep(POLL).await;
    }
    let dir = workdir.clone();
    let text = blocking(move || log_text(&dir, secrets)).await.unwrap_or_default();
    let code = workdir
        .open(&workdir.scratch(EXIT))
        .and_then(io::read_to_string)
        .ok()
        .and_then(|code| code.parse::<i32>().ok());
    let ending = match code {
        None => Ending::Interrupted,
        Some(0) => Ending::Succeeded,
        Some(_) if refused_as_stale(&text) => Ending::Stale,
        Some(_) => Ending::Failed,
    };
    ApplyOutcome { ending, text, rescued: None }
}

/// However often this is called, the engine gets one SIGINT.
pub fn interrupt_apply(workdir: &Workdir) -> io::Result<()> {
    workdir.create(&workdir.scratch(INTERRUPT)).map(drop)
}

fn is_alive(workdir: &Workdir) -> bool {
    workdir
        .open(&workdir.scratch(ALIVE))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn log_text(workdir: &Workdir, secrets: Vec<String>) -> io::Result<String> {
    Ok(Excerpt::of_file(workdir.open(&workdir.scratch(LOG))?, &[secrets, workdir.secrets()?].concat())?.text)
}

/// Only as the engine's first words: later ones could be a provisioner's.
fn refused_as_stale(text: &str) -> bool {
    let first = text.lines().find(|line| !line.is_empty() && !line.contains(" state lock. This may take"));
    matches!(first, Some("Error: Saved plan is stale" | "Error: Saved plan does not match the given state"))
}
