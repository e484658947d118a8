//! Finding the sensitive values in a state, both in a state file and in a plan's JSON.

use std::{collections::BTreeMap, io::Read};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

use super::{Secrets, json, lower_layers::RemoteState};
use crate::{
    domain::{
        base::Digest,
        terraform::{PARAMETER_TYPE, Parameter},
    },
    engine::{
        Workdir,
        calls::context::{Context, Subcommand},
        output::printed_json::{self, Printed},
    },
    fault::{Failure, blocking},
};

pub const REMOTE_STATE: &str = "terraform_remote_state";

/// The secrets of a state or a plan.
#[derive(Default)]
pub struct StateSecrets {
    pub secrets: Secrets,
    /// The remote states that were read. Only each of those states itself says which of its outputs are sensitive.
    pub remote_states: Vec<RemoteState>,
}

/// A root's outputs, in the format of a state and of `output -json`.
#[derive(Default, Deserialize)]
pub struct Outputs(BTreeMap<String, Output>);

#[derive(Deserialize)]
struct Output {
    value: Option<Box<RawValue>>,
    #[serde(default)]
    sensitive: bool,
}

/// A plan's `after_sensitive` for each resource, by type and name. A state can lack the marks that come from a
/// provider: in OpenTofu for data sources, and in Terraform before 1.8 for all resources.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PlannedSensitivity(BTreeMap<String, Vec<Value>>);

/// A state as its backend stores it. An encrypted state has no `version`, and so fails to parse.
#[derive(Deserialize)]
pub(super) struct StateFile<Resource> {
    #[serde(rename = "version")]
    _version: u64,
    #[serde(default)]
    pub outputs: Outputs,
    #[serde(default = "Vec::new")]
    resources: Vec<Resource>,
}

#[derive(Deserialize)]
struct StoredResource {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    name: String,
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

/// The `prior_state` in a plan's JSON.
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
    resources: Vec<ResourceSummary>,
    child_modules: Vec<ShownModule>,
}

#[derive(Deserialize)]
struct ShownResource {
    #[serde(default)]
    mode: String,
    #[serde(rename = "type", default)]
    kind: String,
    values: Option<Box<RawValue>>,
    #[serde(default)]
    sensitive_values: Value,
}

/// What is kept of one resource. The rest is dropped during parsing, so that a large state takes little memory.
#[derive(Deserialize)]
#[serde(from = "ShownResource")]
struct ResourceSummary {
    marked: StateSecrets,
    is_managed: bool,
    /// Set if this is a data source for an SSM parameter, to the parameter and a digest of its value.
    parameter: Option<(Parameter, Digest)>,
}

impl PlannedSensitivity {
    pub fn insert(&mut self, kind: &str, name: &str, sensitivity: Value) {
        if json::marks_anything(&sensitivity) {
            let known = self.0.entry(format!("{kind}.{name}")).or_default();
            if !known.contains(&sensitivity) {
                known.push(sensitivity);
            }
        }
    }

    /// Returns the name and the sensitivity of each of the resource's attributes.
    fn of(&self, resource: &StoredResource) -> impl Iterator<Item = (&String, &Value)> {
        let sensitivity = self.0.get(&format!("{}.{}", resource.kind, resource.name)).into_iter().flatten();
        sensitivity.filter_map(Value::as_object).flatten()
    }
}

impl Outputs {
    /// Returns the secrets as another root, which reads these outputs, must redact them.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        self.sensitive().for_each(|value| secrets.insert_all(value));
        secrets
    }

    /// Returns the secrets as the root that has these outputs must redact them.
    fn own_secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        for value in self.sensitive() {
            secrets.insert_own_output(value, &Value::Bool(true));
        }
        secrets
    }

    fn sensitive(&self) -> impl Iterator<Item = &RawValue> {
        self.0.values().filter(|output| output.sensitive).filter_map(|output| output.value.as_deref())
    }

    pub fn is_known_to_be_plain(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|output| !output.sensitive)
    }

    /// Returns a JSON object of the outputs' values by name.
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

    /// Reads the secrets of the current state from the backend.
    pub async fn from_backend(
        workdir: &Workdir,
        context: &Context,
        sensitivity: &PlannedSensitivity,
    ) -> Result<Self, Failure> {
        // Starting the engine takes most of a small apply's time, so a local state file is read directly.
        if let Some(file) = context.backend(workdir)?.local_file(&context.workspace(workdir)?)
            && context.backend_file().exists()
            && let Ok(file) = workdir.open(&context.dir.join(file))
            && let Ok(found) = Self::of_file(file, sensitivity).await
        {
            return Ok(found);
        }
        Self::of_file(context.query(workdir, Subcommand::StatePull, &[]).await?, sensitivity).await
    }

    pub async fn of_file(file: impl Read + Send + 'static, sensitivity: &PlannedSensitivity) -> Result<Self, Failure> {
        let sensitivity = sensitivity.clone();
        blocking(move || {
            let Some(state) = StateFile::<StoredResource>::read(file)? else { return Ok(Self::default()) };
            let mut found = Self { secrets: state.outputs.own_secrets(), remote_states: Vec::new() };
            state.resources.iter().for_each(|resource| found.add_stored(resource, &sensitivity));
            Ok(found)
        })
        .await
    }

    fn add_stored(&mut self, resource: &StoredResource, sensitivity: &PlannedSensitivity) {
        for Instance { attributes, sensitive_attributes } in &resource.instances {
            let Some(attributes) = attributes else { continue };
            for path in sensitive_attributes {
                value_at(attributes, path).inspect(|value| self.secrets.insert_all(value));
            }
            for (name, marks) in sensitivity.of(resource) {
                let value = json::child(attributes, &name.as_str().into()).map(json::untyped);
                value.inspect(|value| self.secrets.insert_sensitive(value, marks));
            }
            if resource.kind == REMOTE_STATE {
                self.remote_states.extend(RemoteState::of(attributes));
            }
        }
    }
}

impl<Resource: DeserializeOwned> StateFile<Resource> {
    /// Returns `None` if there is no state yet, for which the engines print nothing.
    pub fn read(file: impl Read) -> Result<Option<Self>, Failure> {
        Ok(if let Printed::Json(state) = printed_json::read(file, "the state")? { Some(state) } else { None })
    }
}

/// Returns the value at `path`, or `None` if the resource no longer has the attribute. If a step cannot be followed,
/// such as a step into a set, the whole value before that step is returned.
fn value_at<'a>(attributes: &'a RawValue, path: &[PathStep]) -> Option<&'a RawValue> {
    let child =
        |value, step: &PathStep| json::child(value, step.value.get("value").unwrap_or(&step.value)).map(json::untyped);
    let Some((attribute, deeper)) = path.split_first() else { return Some(attributes) };
    let mut value = child(attributes, attribute)?;
    for step in deeper {
        let Some(inner) = child(value, step) else { break };
        value = inner;
    }
    Some(value)
}

impl From<ShownResource> for ResourceSummary {
    fn from(ShownResource { mode, kind, values, sensitive_values }: ShownResource) -> Self {
        let mut summary = Self { marked: StateSecrets::default(), is_managed: mode == "managed", parameter: None };
        let Some(values) = values else { return summary };
        summary.marked.secrets.insert_sensitive(&values, &sensitive_values);
        if kind == REMOTE_STATE {
            summary.marked.remote_states.extend(RemoteState::of(&values));
        } else if kind == PARAMETER_TYPE && !summary.is_managed {
            let attribute = |name: &str| json::child(&values, &name.into()).map_or("", RawValue::get);
            let value = Digest::of(["value", "insecure_value"].map(attribute));
            summary.parameter = parameter_in(&values).map(|parameter| (parameter, value));
        }
        summary
    }
}

/// The SSM parameter that a resource or a data source with these `attributes` names, if the name is known.
pub fn parameter_in(attributes: &RawValue) -> Option<Parameter> {
    let name: String = serde_json::from_str(json::child(attributes, &"name".into())?.get()).ok()?;
    Some(Parameter::named(&name))
}

impl ShownState {
    pub fn has_resources(&self) -> bool {
        self.resources().any(|resource| resource.is_managed)
    }

    /// The SSM parameters that the plan has read, each with a digest of its value.
    pub fn parameters_read(&self) -> BTreeMap<Parameter, Digest> {
        self.resources().filter_map(|resource| resource.parameter.clone()).collect()
    }

    fn resources(&self) -> impl Iterator<Item = &ResourceSummary> {
        let mut pending = vec![&self.values.root_module];
        let modules = std::iter::from_fn(move || pending.pop().inspect(|module| pending.extend(&module.child_modules)));
        modules.flat_map(|module| &module.resources)
    }
}

impl From<ShownState> for StateSecrets {
    fn from(ShownState { values }: ShownState) -> Self {
        let mut found = Self { secrets: values.outputs.own_secrets(), remote_states: Vec::new() };
        let mut modules = vec![values.root_module];
        while let Some(module) = modules.pop() {
            module.resources.into_iter().for_each(|resource| found.add(resource.marked));
            modules.extend(module.child_modules);
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn secrets_come_from_a_states_sensitive_paths_and_from_its_plans_marks() {
        let state = r#"{"version": 4,
            "outputs": {"a": {"value": "of-output", "sensitive": true}, "b": {"value": "plain"}},
            "resources": [{"type": "x", "name": "y", "instances": [{
                "attributes": {"id": "plain", "made": "of-provider", "pin": 123456789012345678901234567890,
                    "any": {"value": {"list": ["plain", "in-list"]}, "type": ["object", {"list": "list"}]}},
                "sensitive_attributes": [
                    [{"type": "get_attr", "value": "pin"}],
                    [{"type": "get_attr", "value": "gone"}],
                    [{"type": "get_attr", "value": "any"}, {"type": "index", "value": {"value": "list", "type": "string"}},
                     {"type": "index", "value": {"value": 1, "type": "number"}}]]}]}]}"#;
        let mut sensitivity = PlannedSensitivity::default();
        sensitivity.insert("x", "y", serde_json::json!({ "made": true, "id": false }));
        sensitivity.insert("x", "other", serde_json::json!({ "id": true }));
        let found = StateSecrets::of_file(state.as_bytes(), &sensitivity).await.unwrap().secrets;
        assert_eq!(
            found.0,
            Secrets::from_iter(["of-output", "123456789012345678901234567890", "in-list", "of-provider"]).0
        );
    }

    #[tokio::test]
    async fn an_encrypted_state_is_not_taken_for_one_without_secrets() {
        let sensitivity = PlannedSensitivity::default();
        assert!(StateSecrets::of_file(&br#"{"serial": 1, "encrypted_data": "AA=="}"#[..], &sensitivity).await.is_err());
        assert!(StateSecrets::of_file(&b"\n"[..], &sensitivity).await.unwrap().secrets.0.is_empty());
    }
}
