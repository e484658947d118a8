//! The process that stands between the server and an apply, so that the apply outlives the server.

use std::{
    ffi::OsString,
    io::{self, Write},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use super::capture::Capture;

/// Locked for as long as the supervisor or the engine lives.
pub(super) const ALIVE: &str = "apply.alive";
pub(super) const LOG: &str = "apply.log";
/// The engine's exit code. There is none if it was killed, since its work may then be unrecorded.
pub(super) const EXIT: &str = "apply.exit";

/// Made by the server, to have the engine interrupted.
pub(super) const INTERRUPT: &str = "apply.interrupt";

/// Runs `program` in a session of its own, with its output and its exit code in files in `dir`.
pub fn supervise(dir: &Path, program: &OsString, args: &[OsString]) -> io::Result<()> {
    rustix::process::setsid()?;
    // A service manager signals every process. The engine then stops in good order, for which it needs its pipe.
    for signal in [SIGTERM, SIGINT, SIGHUP] {
        signal_hook::flag::register(signal, Arc::default())?;
    }
    let (capture, mut pipe) = Capture::start(&dir.join(LOG))?;
    let started = Command::new(program).args(args).stdout(pipe.try_clone()?).stderr(pipe.try_clone()?).spawn();
    let code = match started {
        Ok(mut engine) => {
            forward_interrupt(dir.join(INTERRUPT), Pid::from_child(&engine));
            engine.wait()?.code()
        }
        Err(error) => writeln!(pipe, "Cannot start {}: {error}", program.display()).map(|()| Some(127))?,
    };
    drop(pipe);
    let logged = capture.finish();
    if let Some(code) = code {
        let mut exit = tempfile::NamedTempFile::new_in(dir)?;
        write!(exit, "{code}")?;
        exit.as_file().sync_all()?;
        exit.persist(dir.join(EXIT))?;
    }
    logged
}

/// Once only: a second interrupt makes the engine drop what it has not saved.
fn forward_interrupt(request: PathBuf, engine: Pid) {
    let watch = move || {
        while !request.exists() {
            std::thread::sleep(Duration::from_millis(200));
        }
        kill_process(engine, Signal::INT)
    };
    // Without the thread the apply cannot be interrupted, which is no reason to abandon it.
    let _ = std::thread::Builder::new().spawn(watch);
}
