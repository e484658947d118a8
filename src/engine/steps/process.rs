//! Running one command of a run to its end. The output that these functions return is not redacted yet.

use std::{
    fs::File,
    io::{self, BufReader, Seek},
    process::Stdio,
};

use tokio::process::Command;

use super::terragrunt::without_echo;
use crate::{
    engine::{
        Workdir,
        output::{capture::Capture, excerpt::Excerpt},
    },
    fault::{Failure, blocking},
    system::child::ProcessGroup,
};

pub struct Finished {
    pub code: Option<i32>,
    pub errors: Excerpt,
}

impl Workdir {
    /// Captures stderr separately, so that text on stdout cannot be mistaken for an error.
    pub(in crate::engine) async fn run(&self, mut command: Command, output: impl Into<Stdio>) -> io::Result<Finished> {
        let mut log = self.unnamed_file()?;
        let (capture, pipe) = Capture::start(log.try_clone()?)?;
        command.stdout(output).stderr(pipe);
        let code = ProcessGroup::run(command, self.sandbox()).await?.code();
        let read = move || {
            capture.finish()?;
            log.rewind()?;
            Excerpt::unredacted(BufReader::new(log))
        };
        Ok(Finished { code, errors: blocking(read).await? })
    }

    /// Runs a command that must succeed.
    pub(in crate::engine) async fn step(&self, command: Command, output: impl Into<Stdio>) -> Result<(), Failure> {
        let ended = self.run(command, output).await?;
        if ended.code == Some(0) { Ok(()) } else { Err(ended.failure()) }
    }

    /// Runs a command that must succeed, and returns what it has printed.
    pub(in crate::engine) async fn output_of(&self, command: Command) -> Result<File, Failure> {
        let mut output = self.unnamed_file()?;
        self.step(command, output.try_clone()?).await?;
        output.rewind()?;
        Ok(output)
    }

    /// Creates a temporary file without a name, so that no step can replace it and concurrent commands do not share it.
    pub(in crate::engine) fn unnamed_file(&self) -> io::Result<File> {
        self.sandbox().inside(|| tempfile::tempfile_in(self.path()))
    }
}

impl Finished {
    pub fn failure(self) -> Failure {
        Failure::User(match self.code {
            Some(_) if !self.errors.text.is_empty() => without_echo(&self.errors.text).to_owned(),
            Some(code) => format!("The engine exited with code {code} and gave no reason."),
            None => format!("The engine was killed, perhaps for lack of memory.\n{}", self.errors.text),
        })
    }
}
