//! The engine's commands in one root of one checkout.

use std::{ffi::OsStr, io, path::PathBuf, process::Stdio};

use tokio::process::Command;

use super::{Engine, Workdir, backend, capture::Capture, excerpt::Excerpt};
use crate::{
    child::ProcessGroup,
    domain::root::Root,
    fault::{Fault, blocking},
};

pub(super) const LOCK_FILE: &str = ".terraform.lock.hcl";

pub struct Session<'a> {
    pub(super) engine: &'a Engine,
    pub(super) workdir: &'a Workdir,
    pub(super) root: &'a Root,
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
    /// For a work directory that was opened before.
    pub fn resume(engine: &'a Engine, workdir: &'a Workdir, root: &'a Root) -> Self {
        Self { engine, workdir, root }
    }

    /// For a fresh checkout.
    pub async fn open(engine: &'a Engine, workdir: &'a Workdir, root: &'a Root) -> io::Result<Self> {
        let session = Self::resume(engine, workdir, root);
        tokio::fs::create_dir_all(workdir.saved()).await?;
        // Committed, one could choose the backend, the workspace or the providers, and the other pass for a real loss.
        for path in [session.dir().join(".terraform"), workdir.unsaved_state(&root.id)] {
            match tokio::fs::symlink_metadata(&path).await {
                Ok(found) if found.is_dir() => tokio::fs::remove_dir_all(&path).await?,
                Ok(_) => tokio::fs::remove_file(&path).await?,
                Err(_) => {}
            }
        }
        Ok(session)
    }

    pub(super) fn dir(&self) -> PathBuf {
        self.workdir.root_dir(&self.root.id)
    }

    /// `program` in the root's directory, with the environment that the engine needs.
    pub(super) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = self.engine.env.command(program);
        command.current_dir(self.dir()).env("PWD", self.dir());
        command.envs([("TF_IN_AUTOMATION", "true"), ("TF_INPUT", "0"), ("CHECKPOINT_DISABLE", "1")]);
        command.env_remove("TF_WORKSPACE").env_remove("TF_DATA_DIR");
        command
    }

    pub(super) fn engine(&self, args: &[&str]) -> Command {
        let mut command = self.command(&self.engine.program);
        command.args(args);
        command
    }

    /// Most engines apply a plan to whichever workspace is selected, so it is named on every command.
    pub(super) fn in_workspace(&self, mut command: Command) -> io::Result<Command> {
        let names_its_own = matches!(backend::recorded(&self.dir())?.kind.as_str(), "cloud" | "remote");
        if !(names_its_own && self.root.id.workspace.is_default()) {
            command.env("TF_WORKSPACE", self.root.id.workspace.as_str());
        }
        Ok(command)
    }

    /// Runs to the end. Errors go to their own log, apart from text that could hold a secret or look like one of them.
    pub(super) async fn run(&self, mut command: Command, output: impl Into<Stdio>) -> io::Result<Ended> {
        let log = self.workdir.scratch("errors.log");
        let (capture, pipe) = Capture::start(&log)?;
        command.stdout(output).stderr(pipe);
        let (mut child, group) = ProcessGroup::spawn(command)?;
        let code = child.wait().await?.code();
        drop(group);
        let errors = blocking(move || capture.finish().and_then(|()| Excerpt::of_file(&log, &[]))).await?;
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
            Some(_) if !self.errors.text.is_empty() => self.errors.text,
            Some(code) => format!("The engine exited with code {code} and gave no reason."),
            None => format!("The engine was killed, perhaps for lack of memory.\n{}", self.errors.text),
        })
    }
}
