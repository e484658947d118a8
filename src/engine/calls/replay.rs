//! Saving the context of a plan, so that its checks and its apply can use the same context in a later run.
//!
//! Newer engines read variables during the apply too, and OpenTofu lets those variables change the plan. Most engines
//! apply a plan to whichever workspace is selected. So the apply must get exactly what the plan got.

use std::{collections::BTreeMap, io, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    context::{Context, DATA_DIR, WORKSPACE},
    record::EngineCall,
};
use crate::{
    domain::{
        base::RepoPath,
        terraform::{Variables, Workspace},
    },
    engine::{Workdir, inputs::values, secrets::PlannedSensitivity},
    fault::Failure,
};

pub const FILE: &str = "replay.json";
/// The variable with OpenTofu's settings for encryption, without which it cannot open the plan.
const ENCRYPTION: &str = "TF_ENCRYPTION";

/// Changes to an environment. `None` means that the variable must not be set.
type Changes = BTreeMap<String, Option<String>>;

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedContext {
    pub workspace: Workspace,
    /// The `TF_VAR_*` of each variable in the plan, as the plan stage had it.
    pub environment: Changes,
    /// The plan's `-var` and `-var-file`.
    pub args: Vec<String>,
    /// The directory in which the engine ran. Format 1 has neither this field nor the following fields.
    #[serde(default)]
    pub dir: Option<PathBuf>,
    /// `dir` relative to the top of the checkout, for a run in another folder.
    #[serde(default)]
    pub dir_in_checkout: Option<RepoPath>,
    #[serde(default)]
    pub data_dir: Option<String>,
    /// Variables for the engine only, and not for scripts: the workspace, and each `TF_VAR_*` that Terragrunt or a
    /// script gave the engine.
    #[serde(default)]
    for_the_engine: Changes,
    /// Values that the plan file lacks, such as an ephemeral variable. The apply stage may override them.
    #[serde(default)]
    unless_set: Variables,
    #[serde(default)]
    pub expected: ExpectedSecrets,
    /// True if the plan stage called the engine through the shim, so the apply stage can be trusted to do the same.
    #[serde(default)]
    pub uses_the_shim: bool,
}

/// What a plan's JSON says about the secrets that only its apply will create or read. The default assumes nothing.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ExpectedSecrets {
    #[serde(rename = "masks")]
    pub sensitivity: PlannedSensitivity,
    /// True if the apply reads no other state, so the plan's secrets already include the secrets of the lower layers.
    pub knows_the_lower_layers: bool,
}

/// The environments that the engine's environment is built from. They show where each of a plan's variables came from.
pub struct OuterEnvironments {
    /// The server's environment, with the plan's credentials. An apply has its own, so these variables are saved only
    /// if the plan contains them too.
    pub server: Variables,
    pub stage: Variables,
}

impl SavedContext {
    /// `names` lists the variables in the plan. This also copies the values files into the folder that the artifact
    /// stores.
    pub fn of(
        workdir: &Workdir,
        context: &Context,
        names: &[String],
        expected: ExpectedSecrets,
        OuterEnvironments { server, stage }: &OuterEnvironments,
    ) -> Result<Self, Failure> {
        let names = names.iter().map(|name| format!("{}{name}", values::ENV_PREFIX));
        let environment: Changes = names.map(|name| (name.clone(), stage.get(&name).cloned())).collect();
        let workspace = context.workspace(workdir)?;
        let given = environment.iter().map(|(name, of_the_stage)| (name, context.variables.get(name), of_the_stage));
        let for_the_engine = given
            .filter(|(_, given, of_the_stage)| *given != of_the_stage.as_ref())
            .map(|(name, given, _)| (name.clone(), given.cloned()))
            .chain([(WORKSPACE.to_owned(), context.workspace_variable_for(workdir, &workspace)?)]);
        let is_needed = |name: &String| name.starts_with(values::ENV_PREFIX) || name == ENCRYPTION;
        let unless_set = context.variables.iter().filter(|(name, value)| {
            is_needed(name) && !environment.contains_key(*name) && server.get(*name) != Some(value)
        });
        Ok(Self {
            workspace,
            args: save_values_files(workdir, context)?,
            dir: Some(context.dir.clone()),
            dir_in_checkout: context
                .dir
                .strip_prefix(workdir.checkout())
                .ok()
                .and_then(|dir| dir.to_str()?.parse().ok()),
            data_dir: context.variable(DATA_DIR).map(str::to_owned),
            for_the_engine: for_the_engine.collect(),
            unless_set: unless_set.map(|(name, value)| (name.clone(), value.clone())).collect(),
            expected,
            uses_the_shim: workdir.engine_calls()?.iter().any(EngineCall::is_a_plan),
            environment,
        })
    }

    /// Returns the changes that turn the environment `present` into the plan's environment.
    pub fn changes_to(&self, present: &Variables) -> Changes {
        let unset = self.unless_set.iter().filter(|(name, _)| !present.contains_key(*name));
        let unset = unset.map(|(name, value)| (name.clone(), Some(value.clone())));
        let data_dir = [(DATA_DIR.to_owned(), self.data_dir.clone())];
        unset.chain(self.environment.clone()).chain(self.for_the_engine.clone()).chain(data_dir).collect()
    }

    /// Fills in the fields that format 1 did not save, from the current run's `context`.
    pub fn completed(mut self, workdir: &Workdir, context: &Context) -> io::Result<Self> {
        if self.dir.is_none() {
            self.dir = Some(context.dir.clone());
            self.for_the_engine.insert(WORKSPACE.to_owned(), context.workspace_variable_for(workdir, &self.workspace)?);
        }
        Ok(self)
    }

    /// Gives `context` the directory, values and variables that the plan had.
    pub fn restore(&self, context: Context) -> Context {
        let changes = self.changes_to(&context.variables);
        let context = Context { dir: self.dir.clone().unwrap_or(context.dir), values: self.args.clone(), ..context };
        changes.into_iter().fold(context, |context, (name, value)| context.with_variable(&name, value))
    }

    pub fn save(&self, workdir: &Workdir) -> io::Result<()> {
        workdir.write_json(&workdir.saved().join(FILE), self)
    }

    pub fn load(workdir: &Workdir) -> io::Result<Self> {
        workdir.read_json(&workdir.saved().join(FILE))
    }
}

/// Copies each values file into the plan's folder, and returns the context's values with the paths of the copies.
fn save_values_files(workdir: &Workdir, context: &Context) -> io::Result<Vec<String>> {
    let save = |(number, value): (usize, &String)| {
        let Some(file) = values::file_of(value) else { return Ok(value.clone()) };
        let copy = workdir.saved().join(values::name_of_copy(number, file));
        workdir.write(&copy, &workdir.read(&context.dir.join(file))?)?;
        Ok(values::of_file(copy.display()))
    };
    context.values.iter().enumerate().map(save).collect()
}
