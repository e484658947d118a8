//! Starting an apply under a supervisor, and learning how it ended, also after a restart.

use std::{
    fs::{File, TryLockError},
    io,
    process::Stdio,
    time::Duration,
};

use tokio::process::{Child, Command};

use super::{
    Session, StepError, Workdir,
    excerpt::Excerpt,
    planning::PlannedEnvironment,
    session::LOCK_FILE,
    supervisor::{ALIVE, EXIT, INTERRUPT, LOG},
};
use crate::{
    domain::{
        args::PlanArgs,
        desk::{ApplyOutcome, Ending},
        plan::Distribution,
    },
    fault::blocking,
};

const POLL: Duration = Duration::from_millis(200);

impl Session<'_> {
    /// Providers are not in the artifact.
    pub async fn install_providers(&self) -> Result<(), StepError> {
        if self.dir().join(LOCK_FILE).exists() {
            let init = ["init", "-input=false", "-no-color", "-backend=false", "-get=false", "-lockfile=readonly"];
            self.step(self.engine(&init), Stdio::null()).await?;
        }
        Ok(())
    }

    /// Returns the supervisor.
    pub fn start_apply(&self, args: &PlanArgs) -> io::Result<Child> {
        // The supervisor and the engine inherit this lock with their standard input, so it lasts as long as they do.
        File::create(self.workdir.scratch(ALIVE))?;
        let alive = File::open(self.workdir.scratch(ALIVE))?;
        alive.lock()?;
        let mut command = self.in_workspace(self.command(this_program()?))?;
        command.arg("supervise").arg(self.workdir.path()).arg("--").arg(&self.engine.program);
        command.args(["apply", "-input=false", "-no-color"]);
        self.repeat_variables(&mut command, args)?;
        command.arg(self.workdir.plan_file()).stdin(alive).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    }

    /// Newer engines read variables again at the apply, and OpenTofu lets them change the plan. So they get what the
    /// plan got.
    fn repeat_variables(&self, command: &mut Command, args: &PlanArgs) -> io::Result<()> {
        let planned: PlannedEnvironment = serde_json::from_slice(&std::fs::read(self.workdir.variables_file())?)?;
        for (name, value) in planned {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let engine = &self.engine.version;
        let since = if engine.distribution == Distribution::OpenTofu { (1, 11) } else { (1, 10) };
        if (engine.version.major, engine.version.minor) >= since {
            command.args(args.variables());
        }
        Ok(())
    }
}

/// On Linux this name holds even after an upgrade has replaced the file.
fn this_program() -> io::Result<std::path::PathBuf> {
    if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() }
}

/// Waits for the apply in `workdir`, whichever server process started it.
pub async fn await_apply(workdir: &Workdir, supervisor: Option<Child>) -> ApplyOutcome {
    if let Some(mut supervisor) = supervisor {
        let _ = supervisor.wait().await;
    }
    while !workdir.scratch(EXIT).exists() && is_alive(workdir) {
        tokio::time::sleep(POLL).await;
    }
    let dir = workdir.clone();
    let text = blocking(move || log_text(&dir)).await.unwrap_or_default();
    let code = tokio::fs::read_to_string(workdir.scratch(EXIT)).await.ok().and_then(|code| code.parse::<i32>().ok());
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
    File::create(workdir.scratch(INTERRUPT)).map(drop)
}

fn is_alive(workdir: &Workdir) -> bool {
    File::open(workdir.scratch(ALIVE)).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

fn log_text(workdir: &Workdir) -> io::Result<String> {
    let secrets: Vec<String> = serde_json::from_slice(&std::fs::read(workdir.secrets_file())?)?;
    Ok(Excerpt::of_file(&workdir.scratch(LOG), &secrets)?.text)
}

/// Only as the engine's first words: later ones could be a provisioner's.
fn refused_as_stale(text: &str) -> bool {
    let first = text.lines().find(|line| !line.is_empty() && !line.contains(" state lock. This may take"));
    matches!(first, Some("Error: Saved plan is stale" | "Error: Saved plan does not match the given state"))
}
