//! The process that stands between the server and an apply, so that the apply outlives the server.

use std::{
    ffi::OsString,
    io::{self, Write},
    path::Path,
    process::Command,
};

use super::capture::Capture;

/// Locked for as long as the supervisor or the engine lives.
pub(super) const ALIVE: &str = "apply.alive";
pub(super) const LOG: &str = "apply.log";
/// The engine's exit code. There is none if it was killed, since its work may then be unrecorded.
pub(super) const EXIT: &str = "apply.exit";

/// Runs `program` in a session of its own, with its output and its exit code in files in `dir`.
pub fn supervise(dir: &Path, program: &OsString, args: &[OsString]) -> io::Result<()> {
    rustix::process::setsid()?;
    let (capture, mut pipe) = Capture::start(&dir.join(LOG))?;
    let started = Command::new(program).args(args).stdout(pipe.try_clone()?).stderr(pipe.try_clone()?).spawn();
    let code = match started {
        Ok(mut engine) => engine.wait()?.code(),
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
