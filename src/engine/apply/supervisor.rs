//! The supervisor: a separate process that runs an apply stage, so that the apply outlives the server.

use std::{
    fs::File,
    io::{self, PipeWriter, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{Arc, mpsc},
    time::Duration,
};

use jiff::Timestamp;
use rustix::process::Pid;
use serde::{Deserialize, Serialize};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::{ending::StageFacts, interrupt};
use crate::{
    artifacts::LogPart,
    domain::terraform::{CustomStep, Variables, expand_variables},
    engine::{
        calls::{
            context::Context,
            record::{CALLS_DIR, CallKind, EngineCall},
        },
        output::{capture::Capture, transcript},
        steps::custom,
    },
    system::disk::until_there_is_room,
};

/// The file that holds the stage's [`ApplySpec`].
pub const SPEC_FILE: &str = "apply.json";
/// This file is locked for as long as the supervisor or a step is running.
pub const ALIVE_FILE: &str = "apply.alive";
pub const LOG_FILE: &str = "apply.log";
/// The file with the last step's exit code. It is missing if the step was killed, because the step's work may then be
/// unrecorded.
pub const EXIT_CODE_FILE: &str = "apply.exit";
/// The server creates this file to have the engine interrupted.
pub const INTERRUPT_FILE: &str = "apply.interrupt";

const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The exit codes that a shell gives to a command that cannot be started, and to a command that was interrupted.
const NOT_STARTED: i32 = 127;
const INTERRUPTED: i32 = 130;

#[derive(Serialize, Deserialize)]
pub struct ApplySpec {
    pub tasks: Vec<Task>,
    /// The stage must not start later than this. If the server has stalled, its lease may have run out, and another
    /// apply may be running.
    pub start_by: Timestamp,
    /// The plan's context. An apply that was started with format 1 has none.
    #[serde(default)]
    pub context: Option<Context>,
    #[serde(default)]
    pub uses_the_shim: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Engine(EngineTask),
    Custom(CustomStep),
}

#[derive(Serialize, Deserialize)]
pub struct EngineTask {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// The workflow's `extra_args`, which follow `args` once their variables are expanded.
    pub extra: Vec<String>,
    /// The arguments that must come after all flags, such as the plan file.
    pub last: Vec<String>,
    pub variables: Variables,
    /// The file that gets the command's stdout. With `None`, stdout goes to the log.
    pub output: Option<PathBuf>,
}

impl EngineTask {
    /// The stored spec has only the command line, whose first word is the subcommand.
    fn runs(&self, subcommand: &str) -> bool {
        self.args.first().is_some_and(|first| first == subcommand)
    }
}

impl ApplySpec {
    pub fn facts(&self, states: usize) -> StageFacts {
        // A step that only sets variables or gets the engine ready changes nothing.
        let engine_comes_first = self.tasks.iter().find_map(|task| match task {
            Task::Engine(call) => (!call.runs("init") && !call.runs("show")).then_some(true),
            Task::Custom(CustomStep::Run(script, _)) => Some(script.runs_only_the_engine()),
            Task::Custom(_) => None,
        });
        StageFacts {
            engine_comes_first: engine_comes_first.unwrap_or_default(),
            has_the_apply_step: self.tasks.iter().any(|task| matches!(task, Task::Engine(call) if call.runs("apply"))),
            states,
        }
    }
}

struct StageRunner<'a> {
    dir: &'a Path,
    log: PipeWriter,
    variables: Variables,
}

/// Runs the apply stage in a new process session. The stage's spec, output and exit code are files in `dir`.
pub fn supervise(dir: &Path) -> io::Result<()> {
    rustix::process::setsid()?;
    // The supervisor ignores these signals. A service manager signals every process, and the engine needs its output
    // pipe to shut down cleanly.
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let ApplySpec { tasks, start_by, context, uses_the_shim } =
        serde_json::from_slice(&std::fs::read(dir.join(SPEC_FILE))?)?;
    let create = |name| until_there_is_room(|| File::create(dir.join(name)));
    let (mut progress, log_file) = (create(transcript::file_name(LogPart::Apply))?, create(LOG_FILE)?);
    if Timestamp::now() > start_by {
        return writeln!(progress, "The server stalled for too long, so the engine was not started.");
    }
    let (capture, log) = Capture::start_watching(log_file, transcript::progress_watcher(progress))?;
    let mut stage = StageRunner { dir, log, variables: Variables::new() };
    let code =
        tasks.iter().map(|task| stage.run(task)).find(|code| !matches!(code, Ok(Some(0)))).unwrap_or(Ok(Some(0)));
    let has_only_scripts = tasks.iter().all(|task| matches!(task, Task::Custom(_)));
    let recorded = match context {
        Some(context) if has_only_scripts && !uses_the_shim => {
            until_there_is_room(|| stage.record_possible_write(context.clone()))
        }
        _ => Ok(()),
    };
    drop(stage);
    let logged = capture.finish_waiting_for_room();
    if let Some(code) = code? {
        // Without this file the apply counts as interrupted. The server waits for as long as the supervisor lives.
        until_there_is_room(|| write_exit_code(dir, code))?;
    }
    logged.and(recorded)
}

fn write_exit_code(dir: &Path, code: i32) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(dir)?;
    file.write_all(code.to_string().as_bytes())?;
    file.as_file().sync_all()?;
    Ok(file.persist(dir.join(EXIT_CODE_FILE)).map(drop)?)
}

impl StageRunner<'_> {
    fn run(&mut self, task: &Task) -> io::Result<Option<i32>> {
        if self.dir.join(INTERRUPT_FILE).exists() {
            return writeln!(self.log, "The apply was cancelled before this step.").map(|()| Some(INTERRUPTED));
        }
        match task {
            Task::Engine(call) => self.run_engine(call),
            Task::Custom(step) => self.run_custom(step),
        }
    }

    /// Records a write if the scripts have recorded no call. A script can bypass the shim by calling the engine by its
    /// path, and the server must then still read the plan's state.
    fn record_possible_write(&self, mut context: Context) -> io::Result<()> {
        let calls = self.dir.join(CALLS_DIR);
        if !context.data_dir().exists() || calls.read_dir()?.next().is_some() {
            return Ok(());
        }
        context.variables.extend(self.variables.clone());
        EngineCall { context, kind: CallKind::Write }.write(&calls.join("script"))
    }

    fn run_engine(&mut self, call: &EngineTask) -> io::Result<Option<i32>> {
        let value =
            |name: &str| Some(self.variables.get(name).cloned().or(std::env::var(name).ok()).unwrap_or_default());
        let mut command = Command::new(&call.program);
        command
            .args(&call.args)
            .args(call.extra.iter().filter_map(|arg| expand_variables(arg, value)))
            .args(&call.last);
        command.envs(&self.variables).envs(&call.variables);
        let output = call
            .output
            .as_ref()
            .map_or_else(|| self.log.try_clone().map(Stdio::from), |path| File::create(path).map(Stdio::from));
        command.stdout(output?).stderr(self.log.try_clone()?);
        self.wait_for(command)
    }

    fn run_custom(&mut self, step: &CustomStep) -> io::Result<Option<i32>> {
        let mut output = String::new();
        let mut code = Some(0);
        if let Some(script) = step.script() {
            let mut command = Command::new(&script.shell);
            command.args(custom::arguments(script)).envs(&self.variables);
            // Unfiltered output goes straight to the log, so that the output so far survives a crash.
            if matches!(step, CustomStep::Run(_, filters) if filters.is_empty()) {
                command.stdout(self.log.try_clone()?).stderr(self.log.try_clone()?);
                code = self.wait_for(command)?;
            } else {
                let (capture, [stdout, stderr]) =
                    custom::StepCapture::start(step, || until_there_is_room(|| tempfile::tempfile_in(self.dir)))?;
                command.stdout(stdout).stderr(stderr);
                code = self.wait_for(command)?;
                output = capture.finish(code, Capture::finish_waiting_for_room)?;
            }
        }
        let (text, code) = match code {
            Some(0) => custom::handle_output(step, &output, &mut self.variables)
                .map_or_else(|why| (why, Some(1)), |text| (text, code)),
            _ => (custom::failure(step, output, code), code),
        };
        // These codes count as killed: a shell reports a child that died of SIGHUP, SIGKILL or SIGPIPE as 128 plus the
        // signal.
        writeln!(self.log, "{text}").map(|()| code.filter(|code| ![129, 137, 141].contains(code)))
    }

    /// Runs `command`, and interrupts it at most once. A second interrupt would make the engine drop the state that it
    /// has not saved.
    fn wait_for(&mut self, mut command: Command) -> io::Result<Option<i32>> {
        let mut child = match command.process_group(0).spawn() {
            Ok(child) => child,
            Err(error) => {
                return writeln!(self.log, "Cannot start {}: {error}", command.get_program().display())
                    .map(|()| Some(NOT_STARTED));
            }
        };
        drop(command);
        let (pid, request, (_running, ended)) =
            (Pid::from_child(&child), self.dir.join(INTERRUPT_FILE), mpsc::channel::<()>());
        let watch = move || {
            while ended.recv_timeout(POLL_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
                if request.exists() {
                    return interrupt::engines_in(pid);
                }
            }
            Ok(())
        };
        // Without the thread the apply cannot be interrupted, which is no reason to abandon it.
        let _ = std::thread::Builder::new().spawn(watch);
        Ok(child.wait()?.code())
    }
}
