//! What an apply must be given again. Newer engines read variables at the apply too, and OpenTofu lets them change
//! the plan, so they get what the plan got.

use std::{collections::BTreeMap, io};

use serde::{Deserialize, Serialize};
use tokio::process::Command;

use super::{Session, Workdir};
use crate::domain::{
    plan::{Distribution, EngineVersion},
    root::Workspace,
    state::Variables,
    workflow::flag_value,
};

#[derive(Serialize, Deserialize)]
pub(super) struct Replay {
    pub workspace: Workspace,
    /// The `TF_VAR_*` of each variable in the plan, as it was then: set or not.
    environment: BTreeMap<String, Option<String>>,
    /// The plan's `-var` and `-var-file`.
    args: Vec<String>,
}

impl Replay {
    pub fn new(workspace: Workspace, plan_args: &[String]) -> Self {
        let (mut words, mut args) = (plan_args.iter(), Vec::new());
        while let Some(word) = words.next() {
            if word.trim_start_matches('-').starts_with("var") && word.starts_with('-') {
                args.push(word.clone());
                args.extend((!word.contains('=')).then(|| words.next()).flatten().cloned());
            }
        }
        Self { workspace, environment: BTreeMap::new(), args }
    }

    pub fn remember<'a>(&mut self, names: impl Iterator<Item = &'a str>, variables: &Variables) {
        let names = names.map(|name| format!("TF_VAR_{name}"));
        self.environment.extend(names.map(|name| (name.clone(), variables.get(&name).cloned())));
    }

    /// `secrets` are masked in the apply's output.
    pub fn save(&self, workdir: &Workdir, secrets: &[String]) -> io::Result<()> {
        workdir.write(&workdir.secrets_file(), &serde_json::to_vec(secrets)?)?;
        workdir.write(&workdir.variables_file(), &serde_json::to_vec(self)?)
    }

    pub fn load(workdir: &Workdir) -> io::Result<Self> {
        Ok(serde_json::from_slice(&workdir.read(&workdir.variables_file())?)?)
    }

    pub fn restore_environment(&self, command: &mut Command) {
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
    }

    /// Older engines refuse these beside a saved plan.
    pub fn args_for(&self, engine: &EngineVersion) -> &[String] {
        let minor = if engine.distribution == Distribution::OpenTofu { 11 } else { 10 };
        if engine.is_at_least(1, minor) { &self.args } else { &[] }
    }
}

impl Session<'_> {
    /// `args`, with a copy in place of each `-var-file`. A later step may remove the file, or it may lie elsewhere.
    pub(super) fn with_saved_files(&self, args: &[String]) -> io::Result<Vec<String>> {
        let (mut words, mut saved) = (args.iter(), Vec::new());
        while let Some(word) = words.next() {
            let Some(file) = flag_value(word, "var-file", &mut words) else {
                saved.push(word.clone());
                continue;
            };
            let syntax = if file.ends_with(".json") { ".json" } else { "" };
            let copy = self.workdir.saved().join(format!("{}.tfvars{syntax}", saved.len()));
            self.workdir.write(&copy, &self.workdir.read(&self.engine_dir().join(file))?)?;
            saved.push(format!("-var-file={}", copy.display()));
        }
        Ok(saved)
    }
}
