//! What a state marks as sensitive, in the forms of `state pull` and of `show -json`.

use std::{collections::BTreeMap, io::Read};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{Secrets, json, lower_layers::RemoteState};
use crate::{
    domain::plan::Distribution,
    engine::{
        StepError, Workdir,
        context::{Context, Subcommand},
        printed_json,
        printed_json::Printed,
    },
    fault::blocking,
};

pub const REMOTE_STATE: &str = "terraform_remote_state";

/// What a state or a plan tells of its secrets.
#[derive(Default)]
pub struct StateSecrets {
    pub secrets: Secrets,
    /// Only their own states tell which of these outputs are sensitive.
    pub remote_states: Vec<RemoteState>,
}

/// A root's outputs, as a state and `output -json` have them.
#[derive(Default, Deserialize)]
pub struct Outputs(BTreeMap<String, Output>);

#[derive(Deserialize)]
struct Output {
    value: Option<Box<RawValue>>,
    #[serde(default)]
    sensitive: bool,
}

/// A state as its backend keeps it. One that is encrypted has no `version`.
#[derive(Deserialize)]
pub(super) struct StateFile {
    #[serde(rename = "version")]
    _version: u64,
    #[serde(default)]
    pub outputs: Outputs,
    #[serde(default)]
    resources: Vec<Reduced<StoredResource>>,
}

#[derive(Deserialize)]
struct StoredResource {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    instances: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    attributes: Option<Box<RawValue>>,
    #[serde(default)]
    sensitive_attributes: Vec<Vec<PathStep>>,
}

/// An attribute's name, or an index beside its type.
#[derive(Deserialize)]
struct PathStep {
    value: Value,
}

/// A state as `show -json` prints it, alone or inside a plan.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ShownState {
    values: ShownValues,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ShownValues {
    outputs: Outputs,
    root_module: ShownModule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ShownModule {
    resources: Vec<Reduced<ShownResource>>,
    child_modules: Vec<ShownModule>,
}

#[derive(Deserialize)]
struct ShownResource {
    #[serde(rename = "type", default)]
    kind: String,
    values: Option<Box<RawValue>>,
    #[serde(default)]
    sensitive_values: Value,
}

/// A resource of which only the secrets are kept as it is read, so that a large state takes little memory.
struct Reduced<T>(StateSecrets, std::marker::PhantomData<T>);

impl<'de, T: Deserialize<'de> + Into<StateSecrets>> Deserialize<'de> for Reduced<T> {
    fn deserialize<D: serde::Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
        Ok(Self(T::deserialize(source)?.into(), std::marker::PhantomData))
    }
}

impl Outputs {
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        let sensitive = self.0.values().filter(|output| output.sensitive);
        sensitive.filter_map(|output| output.value.as_deref()).for_each(|value| secrets.insert_all(value));
        secrets
    }

    pub fn is_known_to_be_plain(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|output| !output.sensitive)
    }

    /// A map of their values by name.
    pub fn values(&self) -> Value {
        let value = |output: &Output| serde_json::from_str::<Value>(output.value.as_ref()?.get()).ok();
        self.0.iter().map(|(name, output)| (name.clone(), value(output).unwrap_or_default())).collect()
    }
}

impl StateSecrets {
    pub fn add(&mut self, more: Self) {
        self.secrets.extend(more.secrets);
        self.remote_states.extend(more.remote_states);
    }

    /// Asks the engine for the state as it is now.
    pub async fn of_the_backend(workdir: &Workdir, context: &Context) -> Result<Self, StepError> {
        let version = &context.engine.version;
        // An older state lacks the marks that come from a provider's schema, and `show` starts the providers for those.
        let has_all_marks = version.is_at_least(1, if version.distribution == Distribution::OpenTofu { 9 } else { 8 });
        if has_all_marks || !version.is_at_least(0, 12) {
            let pulled = context.ask(workdir, Subcommand::StatePull, &[]).await?;
            return blocking(move || Self::of_file(pulled)).await;
        }
        let shown = context.ask(workdir, Subcommand::ShowJson, &[]).await?;
        blocking(move || match printed_json::read::<ShownState>(shown, "`show -json`")? {
            Printed::Json(state) => Ok(state.into()),
            Printed::Text(text) => Err(StepError::Failed(text)),
        })
        .await
    }

    pub fn of_file(file: impl Read) -> Result<Self, StepError> {
        let Some(state) = StateFile::read(file)? else { return Ok(Self::default()) };
        let mut found = Self { secrets: state.outputs.secrets(), remote_states: Vec::new() };
        state.resources.into_iter().for_each(|resource| found.add(resource.0));
        Ok(found)
    }
}

impl StateFile {
    /// `None` if there is no state yet, which the engines print as nothing.
    pub fn read(file: impl Read) -> Result<Option<Self>, StepError> {
        Ok(if let Printed::Json(state) = printed_json::read(file, "the state")? { Some(state) } else { None })
    }
}

impl From<StoredResource> for StateSecrets {
    fn from(resource: StoredResource) -> Self {
        let mut found = Self::default();
        for Instance { attributes, sensitive_attributes } in resource.instances {
            let Some(attributes) = attributes else { continue };
            for path in sensitive_attributes {
                // A step that cannot be followed, as one into a set, leaves all that lies there sensitive.
                let (mut value, mut keys) =
                    (&*attributes, path.iter().map(|step| step.value.get("value").unwrap_or(&step.value)));
                while let Some(inner) = keys.next().and_then(|key| json::child(value, key)) {
                    value = json::untyped(inner);
                }
                if !std::ptr::eq(value, &*attributes) || path.is_empty() {
                    found.secrets.insert_all(value);
                }
            }
            if resource.kind == REMOTE_STATE {
                found.remote_states.extend(RemoteState::of(&attributes));
            }
        }
        found
    }
}

impl From<ShownResource> for StateSecrets {
    fn from(resource: ShownResource) -> Self {
        let mut found = Self::default();
        let Some(values) = resource.values else { return found };
        found.secrets.insert_masked(&values, &resource.sensitive_values);
        if resource.kind == REMOTE_STATE {
            found.remote_states.extend(RemoteState::of(&values));
        }
        found
    }
}

impl From<ShownState> for StateSecrets {
    fn from(ShownState { values }: ShownState) -> Self {
        let mut found = Self { secrets: values.outputs.secrets(), remote_states: Vec::new() };
        let mut modules = vec![values.root_module];
        while let Some(module) = modules.pop() {
            module.resources.into_iter().for_each(|resource| found.add(resource.0));
            modules.extend(module.child_modules);
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_state_tells_its_secrets_by_path() {
        let state = r#"{"version": 4,
            "outputs": {"a": {"value": "of-output", "sensitive": true}, "b": {"value": "plain"}},
            "resources": [{"type": "x", "instances": [{
                "attributes": {"id": "plain", "pin": 123456789012345678901234567890,
                    "any": {"value": {"list": ["plain", "in-list"]}, "type": ["object", {"list": "list"}]}},
                "sensitive_attributes": [
                    [{"type": "get_attr", "value": "pin"}],
                    [{"type": "get_attr", "value": "gone"}],
                    [{"type": "get_attr", "value": "any"}, {"type": "index", "value": {"value": "list", "type": "string"}},
                     {"type": "index", "value": {"value": 1, "type": "number"}}]]}]}]}"#;
        let found = StateSecrets::of_file(state.as_bytes()).unwrap().secrets;
        assert_eq!(found.0, Secrets::from_iter(["of-output", "123456789012345678901234567890", "in-list"]).0);
    }

    #[test]
    fn an_encrypted_state_is_not_taken_for_one_without_secrets() {
        assert!(StateSecrets::of_file(&br#"{"serial": 1, "encrypted_data": "AA=="}"#[..]).is_err());
        assert!(StateSecrets::of_file(&b"\n"[..]).unwrap().secrets.is_empty());
    }
}
