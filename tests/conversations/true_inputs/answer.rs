//! The output of `plangate affected` for one change.

use std::{fmt, path::Path};

use serde_json::{Value, json};

use super::repository::Root;
use crate::support::{WorkingCopy, plangate};

pub struct Answer {
    affected: Vec<Value>,
    remarks: String,
}

impl Answer {
    /// If the command fails, the answer has no roots, and its remarks say why.
    pub fn of(copy: &WorkingCopy, home: &Path) -> Self {
        let args = ["affected", "--base", "main", "--json"];
        let output = plangate(home).current_dir(&copy.dir).args(args).output().unwrap();
        let affected = if output.status.success() { serde_json::from_slice(&output.stdout).unwrap() } else { vec![] };
        Self { affected, remarks: String::from_utf8(output.stderr).unwrap() }
    }

    pub fn plans(&self, root: &Root) -> bool {
        self.affected.iter().any(|found| found["dir"] == root.dir && found["name"] == json!(root.name))
    }

    /// A warning about a settings file that no root reads always counts. A warning about any other file counts only if
    /// it names the root.
    pub fn warns_of(&self, root: &Root, file: &str) -> bool {
        let says = |start: String| self.remarks.lines().any(|line| line.starts_with(&start));
        says(format!("unclaimed file {file}: no root is known to read it"))
            || (["unclaimed", "shared"].iter().any(|kind| says(format!("{kind} file {file}: ")))
                && says(format!("open root {root}: ")))
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", json!(self.affected), self.remarks)
    }
}
