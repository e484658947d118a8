//! The record of how a run's steps have called the engine, which the shim writes.

use std::{
    fs,
    io::{self, BufReader},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::context::Context;
use crate::engine::Workdir;

/// The folder of the records, inside the run's folder.
pub const CALLS_DIR: &str = "calls";
const EXTENSION: &str = "call";

#[derive(Serialize, Deserialize)]
pub struct EngineCall {
    pub context: Context,
    #[serde(rename = "purpose")]
    pub kind: CallKind,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub enum CallKind {
    Init,
    /// A plan. `file` is the value of `-out`.
    Plan {
        file: Option<PathBuf>,
        args: Vec<String>,
    },
    /// An apply, or another command that writes the state.
    Write,
    /// `output -json`. `file` holds a copy of what the engine printed.
    Outputs {
        file: PathBuf,
    },
}

impl EngineCall {
    /// Writes the record atomically, because the server may be reading the folder.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        fs::write(path, serde_json::to_vec(self)?)?;
        fs::rename(path, path.with_extension(EXTENSION))
    }

    pub fn is_a_plan(&self) -> bool {
        matches!(self.kind, CallKind::Plan { .. })
    }

    pub fn plan_file(&self) -> Option<&Path> {
        if let CallKind::Plan { file, .. } = &self.kind { file.as_deref() } else { None }
    }
}

impl Workdir {
    /// Returns the recorded calls, oldest first.
    pub(in crate::engine) fn engine_calls(&self) -> io::Result<Vec<EngineCall>> {
        let listed = self.sandbox().inside(|| fs::read_dir(self.scratch(CALLS_DIR))?.collect::<io::Result<Vec<_>>>());
        let mut records: Vec<_> = match listed {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            listed => listed?.iter().map(fs::DirEntry::path).collect(),
        };
        records.retain(|path| path.extension().is_some_and(|ending| ending == EXTENSION));
        records.sort();
        // The parser's own message could quote a variable's value.
        let unreadable = |_| io::Error::other("a step has damaged the record of the engine's calls");
        records
            .iter()
            .map(|path| serde_json::from_reader(BufReader::new(self.open(path)?)).map_err(unreadable))
            .collect()
    }

    /// Returns the calls that have saved a plan to `$PLANFILE`.
    pub(in crate::engine) fn calls_for_the_plan_file(&self) -> io::Result<Vec<EngineCall>> {
        let real = self.plan_file().file_name().map(|name| self.saved().canonicalize().map(|dir| dir.join(name)));
        let real = real.transpose()?;
        Ok(self
            .engine_calls()?
            .into_iter()
            .filter(|call| call.is_a_plan() && call.plan_file() == real.as_deref())
            .collect())
    }

    /// Clears the record of calls, so that a second plan in one folder is not taken for a part of the first.
    pub(in crate::engine) fn clear_engine_calls(&self) -> io::Result<()> {
        self.sandbox().inside(|| {
            fs::remove_dir_all(self.scratch(CALLS_DIR)).and_then(|()| fs::create_dir(self.scratch(CALLS_DIR)))
        })
    }
}
