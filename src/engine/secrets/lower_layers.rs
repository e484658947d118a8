//! The sensitive outputs of the states that a root reads with `terraform_remote_state`, which drops their marks.

use std::collections::BTreeMap;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize, de::IgnoredAny};
use serde_json::{Value, json, value::RawValue};

use super::{
    Secrets, json,
    state::{Outputs, StateFile},
};
use crate::{
    domain::terraform::{Backend, StateKey, local_state_file},
    engine::{
        Workdir,
        calls::{
            backend,
            context::{Context, DATA_DIR, Subcommand, WORKSPACE},
        },
    },
    fault::{Failure, blocking},
};

/// How many states are read concurrently.
const MAX_CONCURRENT_READS: usize = 4;

/// A `terraform_remote_state` that has been read.
#[derive(Clone, Serialize, Deserialize)]
pub struct RemoteState {
    address: StateAddress,
    outputs: BTreeMap<String, Box<RawValue>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct StateAddress {
    backend: String,
    config: Value,
    workspace: Option<String>,
}

#[derive(Default)]
pub struct LowerLayers {
    pub secrets: Secrets,
    /// True if a state could not be read, so all its outputs count as sensitive.
    pub has_an_unreadable_state: bool,
}

impl RemoteState {
    /// Parses the data source's attributes.
    pub(super) fn of(attributes: &RawValue) -> Option<Self> {
        let attribute = |name: &str| json::child(attributes, &name.into()).map(json::untyped).map(RawValue::get);
        let parsed = |name| attribute(name).and_then(|text| serde_json::from_str::<Value>(text).ok());
        let text = |name| Some(parsed(name)?.as_str()?.to_owned());
        let address = StateAddress {
            backend: text("backend").unwrap_or_default(),
            config: parsed("config").filter(Value::is_object).unwrap_or(json!({})),
            workspace: text("workspace").filter(|name| name != "default"),
        };
        Some(Self { address, outputs: serde_json::from_str(attribute("outputs")?).ok()? })
    }

    pub fn backend(&self) -> Backend {
        backend::from_json(self.address.backend.clone(), &self.address.config)
    }

    /// `reader` is the context of the root that has read the state.
    pub fn key(&self, reader: &Context) -> Option<StateKey> {
        let workspace = self.address.workspace.as_deref().unwrap_or("default").parse().ok()?;
        self.backend().location(&workspace, &reader.variables)?.key().cloned()
    }

    /// The outputs as they were read. They are parsed, because a state and a plan print the same value differently.
    pub fn values(&self) -> Value {
        let parse = |value: &RawValue| serde_json::from_str::<Value>(value.get()).unwrap_or_default();
        self.outputs.iter().map(|(name, value)| (name.clone(), parse(value))).collect()
    }

    /// Reads the outputs that the state has now.
    pub async fn current_values(&self, workdir: &Workdir, reader: &Context) -> Result<Value, Failure> {
        Ok(self.address.outputs(workdir, reader).await?.values())
    }
}

impl PartialEq for RemoteState {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address && self.values() == other.values()
    }
}

impl LowerLayers {
    /// Reads `states` to find their sensitive outputs. `context` belongs to the root that uses them.
    pub async fn of(workdir: &Workdir, context: &Context, states: &[RemoteState]) -> Self {
        let mut addresses: Vec<StateAddress> = Vec::new();
        for state in states.iter().filter(|state| !state.outputs.is_empty()) {
            if !addresses.contains(&state.address) {
                addresses.push(state.address.clone());
            }
        }
        let reads: Vec<_> = addresses.iter().map(|address| address.outputs(workdir, context)).collect();
        let results: Vec<_> = stream::iter(reads).buffered(MAX_CONCURRENT_READS).collect().await;
        let mut found = Self::default();
        for (address, result) in addresses.iter().zip(results) {
            found.has_an_unreadable_state |= result.is_err();
            let outputs = result.unwrap_or_default();
            let read = states.iter().filter(|state| state.address == *address).flat_map(|state| &state.outputs);
            // An output that the state lacks counts as sensitive. It is one of the data source's `defaults`, or has
            // just been removed.
            read.filter(|(name, _)| !outputs.is_known_to_be_plain(name))
                .for_each(|(_, value)| found.secrets.insert_all(value));
        }
        found
    }
}

impl StateAddress {
    async fn outputs(&self, workdir: &Workdir, reader: &Context) -> Result<Outputs, Failure> {
        let read = |state| {
            blocking(move || {
                Ok::<_, Failure>(StateFile::<IgnoredAny>::read(state)?.map(|state| state.outputs).unwrap_or_default())
            })
        };
        let Some(file) = self.local_file().map(|file| reader.dir.join(file)) else {
            return read(self.pull(workdir, reader).await?).await;
        };
        if let Ok(outputs) = read(workdir.open(&file)?).await {
            return Ok(outputs);
        }
        // Only the engine can open a file that is encrypted.
        let by_path = Self { config: json!({ "path": file.to_string_lossy() }), workspace: None, ..self.clone() };
        read(by_path.pull(workdir, reader).await?).await
    }

    fn local_file(&self) -> Option<String> {
        if self.backend != "local" {
            return None;
        }
        let setting = |name: &str, default: &str| Some(self.config[name].as_str().unwrap_or(default).to_owned());
        local_state_file(self.workspace.as_deref(), setting)
    }

    /// Runs `state pull` in a temporary root that has nothing but this backend.
    async fn pull(&self, workdir: &Workdir, reader: &Context) -> Result<std::fs::File, Failure> {
        let dir = workdir.sandbox().inside(|| tempfile::tempdir_in(workdir.path()))?.keep();
        let code = json!({ "terraform": { "backend": { &self.backend: self.config } } });
        workdir.write(&dir.join("backend.tf.json"), code.to_string().as_bytes())?;
        let context = Context { dir, values: Vec::new(), ..reader.clone() }
            .with_variable(WORKSPACE, self.workspace.clone())
            .with_variable(DATA_DIR, None)
            .with_variable("TF_CLI_ARGS_init", None);
        context.query(workdir, Subcommand::Init, &[]).await?;
        context.query(workdir, Subcommand::StatePull, &[]).await
    }
}
