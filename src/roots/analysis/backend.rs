//! Turns the values of a `backend` block or a `terraform_remote_state` into a backend's settings.

use std::collections::BTreeMap;

use crate::{
    domain::terraform::{Backend, OutputNames, Setting, StateKey, Variables, Workspace},
    roots::eval::{ANY_WORKSPACE, CHECKOUT, UNKNOWN, Value, merge},
};

/// A state that a root reads.
pub struct RemoteState {
    name: String,
    pub backend: Backend,
    workspace: String,
    /// The outputs that the code reads.
    pub outputs: OutputNames,
}

impl RemoteState {
    /// Returns `None` if the data source's arguments cannot be evaluated.
    pub fn of(name: &str, arguments: &Value) -> Option<Self> {
        let given = |name| arguments.known_fields().find(|(own, _)| &***own == name).map(|(_, value)| value);
        let backend = of(&given("backend")?.known_text()?, given("config").unwrap_or(&Value::map([])))?;
        let workspace = given("workspace").map_or(Some("default".into()), Value::partial_text)?.to_string();
        let is_known = !workspace.contains(UNKNOWN);
        is_known.then(|| Self { name: name.to_owned(), backend, workspace, outputs: OutputNames::default() })
    }

    /// Adds the outputs that the code reads. `read` has them by the name of the data source.
    pub fn with_outputs(self, read: &BTreeMap<String, OutputNames>) -> Self {
        Self { outputs: read.get(&self.name).cloned().unwrap_or_default(), ..self }
    }

    /// The key of the state. `reader` is the workspace of the root that reads it.
    pub fn key(&self, reader: &Workspace, variables: &Variables) -> Option<StateKey> {
        let workspace = self.workspace.replace(ANY_WORKSPACE, reader.as_str()).parse().ok()?;
        in_workspace(&self.backend, reader).location(&workspace, variables)?.key().cloned()
    }
}

/// Returns `None` unless `settings` is a map whose keys are all known.
pub fn of(kind: &str, settings: &Value) -> Option<Backend> {
    let dotted = settings.fields()?.iter().flat_map(|(name, value)| match value.known_fields().next() {
        Some(_) => value.known_fields().map(|(field, value)| (format!("{name}.{field}"), value)).collect(),
        None => vec![(name.to_string(), value)],
    });
    let set = dotted.filter(|(_, value)| *value.decided() != Value::Null);
    Some(Backend { kind: kind.to_owned(), settings: set.map(|(name, value)| (name, setting(kind, value))).collect() })
}

/// A `backend` block's settings, overridden by each `-backend-config` in turn.
pub fn configured(kind: &str, block: Value, given: &[Value]) -> Option<Backend> {
    let own = Value::map(block.known_fields().map(|(name, value)| (name.clone(), value.clone())));
    of(kind, &merge(&[&[own], given].concat()))
}

fn setting(kind: &str, value: &Value) -> Setting {
    match value.partial_text() {
        // The path is made relative, which marks the state as lying in the checkout.
        Some(text) if kind == "local" && text.starts_with(CHECKOUT) => Setting::Text(text.replacen(CHECKOUT, ".", 1)),
        Some(text) if !text.contains(UNKNOWN) && !text.contains(&CHECKOUT[1..]) => Setting::Text(text.to_string()),
        _ => Setting::Computed,
    }
}

/// Fills in the workspace's name, for a backend that was analysed for any workspace.
pub fn in_workspace(backend: &Backend, workspace: &Workspace) -> Backend {
    let fill = |setting: &Setting| match setting {
        Setting::Text(text) => Setting::Text(text.replace(ANY_WORKSPACE, workspace.as_str())),
        Setting::Computed => Setting::Computed,
    };
    let settings = backend.settings.iter().map(|(name, setting)| (name.clone(), fill(setting))).collect();
    Backend { kind: backend.kind.clone(), settings }
}
