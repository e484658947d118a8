//! Parsing a plan's `show -json`. The JSON holds secrets in plain text, so only digests and counts go from here to the
//! database.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Read},
};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};

use super::{
    hints::{self, RenameCandidate},
    printed_json::{self, Printed},
};
use crate::{
    domain::{
        base::{Digest, DigestKey},
        terraform::{Action, Change, ChangedOutputs, PARAMETER_TYPE, Parameter, PlanHints, StateContent},
    },
    engine::{
        calls::replay::ExpectedSecrets,
        inputs::root_values::PlannedVariables,
        secrets::{PlannedSensitivity, REMOTE_STATE, Redactor, ShownState, StateSecrets, parameter_in},
    },
    fault::Failure,
};

/// Keys of a plan, and of a resource's entry, that only describe. Any other unknown key may announce work that the
/// apply will do.
const DESCRIPTIVE_PARTS: [&str; 11] = [
    "format_version",
    "terraform_version",
    "timestamp",
    "relevant_attributes",
    "checks",
    "condition_results",
    "complete",
    "module_address",
    "index",
    "index_unknown",
    "provider_name",
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PlanJson {
    variables: BTreeMap<String, Variable>,
    resource_changes: Vec<ResourceChange>,
    resource_drift: Vec<ResourceChange>,
    output_changes: BTreeMap<String, Box<RawValue>>,
    action_invocations: Vec<Box<RawValue>>,
    configuration: Configuration,
    prior_state: ShownState,
    /// This field is declared so that the parser skips it, and does not keep it in `others`.
    #[serde(rename = "planned_values")]
    _planned_values: IgnoredAny,
    /// Only Terraform prints this field.
    applyable: Option<bool>,
    errored: bool,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Deserialize)]
struct Variable {
    value: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
struct ResourceChange {
    address: String,
    previous_address: Option<String>,
    deposed: Option<String>,
    #[serde(default)]
    mode: String,
    #[serde(rename = "type", default)]
    kind: String,
    #[serde(default)]
    name: String,
    action_reason: Option<String>,
    /// The change stays text, because parsing would round long numbers and make different values equal.
    change: Box<RawValue>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ChangeJson<'a> {
    actions: Vec<String>,
    importing: Option<Value>,
    replace_paths: Option<Vec<Vec<Value>>>,
    #[serde(borrow)]
    before: Option<&'a RawValue>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
    before_sensitive: Value,
    after_sensitive: Value,
}

/// One run of an `action` block.
#[derive(Deserialize)]
struct ActionInvocation<'a> {
    address: String,
    #[serde(borrow)]
    config_values: Option<&'a RawValue>,
    #[serde(default)]
    config_sensitive: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration {
    root_module: Module,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Module {
    variables: BTreeMap<String, Declaration>,
    resources: Vec<ConfiguredResource>,
    module_calls: BTreeMap<String, ModuleCall>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConfiguredResource {
    provisioners: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModuleCall {
    module: Module,
}

impl Module {
    fn has_provisioners(&self) -> bool {
        self.resources.iter().any(|resource| !resource.provisioners.is_empty())
            || self.module_calls.values().any(|call| call.module.has_provisioners())
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Declaration {
    sensitive: bool,
}

/// Whether changes made outside the engine count as the plan's changes. A `-refresh-only` plan records nothing else.
#[derive(Clone, Copy, PartialEq)]
pub enum Drift {
    Ignored,
    IsTheChange,
}

#[derive(Default)]
pub struct ParsedPlan {
    pub changes: Vec<Change>,
    /// Whether an apply would do anything. This can be true even if `changes` is empty.
    pub has_changes: bool,
    pub has_unknown_parts: bool,
    pub has_failed: bool,
    /// The resources that the refresh found to differ from their state.
    pub refreshed: Vec<String>,
    pub hints: PlanHints,
    /// The root's variables, except the ephemeral variables.
    pub variables: PlannedVariables,
    pub expected: ExpectedSecrets,
    pub state: StateInPlan,
}

/// What a plan shows of the root's state, and of the root's links to other roots.
#[derive(Default)]
pub struct StateInPlan {
    pub content: StateContent,
    pub changed_outputs: ChangedOutputs,
    pub parameters_written: BTreeSet<Parameter>,
    /// Each parameter has a digest of its value, which is not keyed and so must not be stored.
    pub parameters_read: BTreeMap<Parameter, Digest>,
}

impl PlanJson {
    /// This function blocks.
    pub fn parse(output: impl Read) -> Result<Self, Failure> {
        match printed_json::read(output, "`show -json`")? {
            Printed::Json(plan) => Ok(plan),
            Printed::Text(text) => Err(Failure::User(format!(
                "The engine's `show -json` printed no JSON. If a wrapper stands in for the engine, have it pass the \
                 output on. It printed:\n\n{text}"
            ))),
        }
    }

    pub fn read(self, key: &DigestKey, drift: Drift) -> Result<(ParsedPlan, StateSecrets), Failure> {
        let changes = self.changes(key, drift).map_err(unreadable)?;
        let has_unknown_parts = self.has_unknown_parts();
        let parsed = ParsedPlan {
            has_changes: !changes.is_empty() || self.applyable.unwrap_or(has_unknown_parts),
            has_unknown_parts,
            has_failed: self.errored,
            refreshed: self.resource_drift.iter().map(|drifted| drifted.address.clone()).collect(),
            hints: self.hints(&changes).map_err(unreadable)?,
            variables: self
                .variables
                .iter()
                .map(|(name, Variable { value })| (name.clone(), value.as_deref().unwrap_or(RawValue::NULL).to_owned()))
                .collect(),
            expected: self.expected_secrets().map_err(unreadable)?,
            state: self.state().map_err(unreadable)?,
            changes,
        };
        Ok((parsed, self.secrets()?))
    }

    /// Leaves out ephemeral resources, because every run opens and closes them again.
    fn resources(&self) -> impl Iterator<Item = &ResourceChange> {
        self.resource_changes.iter().filter(|resource| resource.mode != "ephemeral")
    }

    fn changes(&self, key: &DigestKey, drift: Drift) -> serde_json::Result<Vec<Change>> {
        let mut changes = Vec::new();
        let mut note = |address: String, origin: &str, raw: &RawValue, actions: Vec<Action>| {
            if !actions.is_empty() {
                let values = key.digest(&Digest::of([&address, origin, raw.get()]));
                changes.push(Change { values, address, actions });
            }
        };
        for ResourceChange { address, previous_address, deposed, change, .. } in self.resources() {
            let moved = previous_address.as_ref().filter(|previous| *previous != address).map(|_| Action::Move);
            let actions = ChangeJson::of(change)?.actions().chain(moved).collect();
            note(address.clone(), &format!("{previous_address:?} {deposed:?}"), change, actions);
        }
        if drift == Drift::IsTheChange {
            for ResourceChange { address, change, .. } in &self.resource_drift {
                note(address.clone(), "drift", change, vec![Action::Change]);
            }
        }
        for (name, change) in &self.output_changes {
            let actions = ChangeJson::of(change)?.actions().map(|_| Action::Output).collect();
            note(format!("output.{name}"), "", change, actions);
        }
        for raw in &self.action_invocations {
            note(serde_json::from_str::<ActionInvocation<'_>>(raw.get())?.address, "", raw, vec![Action::Invoke]);
        }
        Ok(changes)
    }

    fn has_unknown_parts(&self) -> bool {
        let is_empty = |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        let mut others = self.resource_changes.iter().flat_map(|resource| &resource.others).chain(&self.others);
        others.any(|(name, value)| !DESCRIPTIVE_PARTS.contains(&name.as_str()) && !is_empty(value))
    }

    fn hints(&self, changes: &[Change]) -> serde_json::Result<PlanHints> {
        let mut found = PlanHints::default();
        let mut destroyed = Vec::new();
        let mut created = Vec::new();
        for (name, change) in &self.output_changes {
            if ChangeJson::of(change)?.actions == ["delete"] {
                found.removed_outputs.insert(name.clone());
            }
        }
        // These hints only explain what is destroyed, so a plan that destroys nothing is not parsed again.
        if changes.iter().any(Change::destroys) {
            for resource in self.resources() {
                let change = ChangeJson::of(&resource.change)?;
                let candidate = |values: Option<&RawValue>| {
                    let values = serde_json::from_str(values.map_or("null", RawValue::get))?;
                    serde_json::Result::Ok(RenameCandidate {
                        address: resource.address.clone(),
                        kind: resource.kind.clone(),
                        values,
                    })
                };
                let action = change.actions().next();
                if matches!(action, Some(Action::Destroy | Action::Replace)) {
                    found.former_addresses.extend(resource.previous_address.clone());
                }
                match action {
                    Some(Action::Destroy) if resource.deposed.is_none() => destroyed.push(candidate(change.before)?),
                    Some(Action::Add) => created.push(candidate(change.after)?),
                    Some(Action::Replace) => {
                        let cause = hints::replace_reason(
                            resource.action_reason.as_deref(),
                            &change.replace_paths.unwrap_or_default(),
                        );
                        found.causes.insert(resource.address.clone(), cause);
                    }
                    _ => {}
                }
            }
        }
        // The JSON also lists unchanged resources, and `changes` does not. So equal counts mean that every resource
        // changes.
        let resources =
            || changes.iter().filter(|change| !matches!(change.actions[..], [Action::Output | Action::Invoke]));
        let fills_an_empty_state = resources().count() == self.resources().count()
            && resources().any(|change| change.actions == [Action::Add])
            && resources().all(|change| matches!(change.actions[..], [Action::Add | Action::Read]));
        let has_provisioners = self.configuration.root_module.has_provisioners();
        Ok(PlanHints { renames: hints::renames(&destroyed, &created), fills_an_empty_state, has_provisioners, ..found })
    }

    fn state(&self) -> serde_json::Result<StateInPlan> {
        let mut state = StateInPlan {
            content: if self.prior_state.has_resources() { StateContent::HasResources } else { StateContent::Empty },
            parameters_read: self.prior_state.parameters_read(),
            ..StateInPlan::default()
        };
        for (name, change) in &self.output_changes {
            if ChangeJson::of(change)?.actions().next().is_some() {
                state.changed_outputs.outputs.insert(Some(name));
            }
        }
        for resource in
            self.resources().filter(|resource| resource.kind == PARAMETER_TYPE && resource.mode == "managed")
        {
            let change = ChangeJson::of(&resource.change)?;
            let parameters: Vec<_> =
                [change.before, change.after].into_iter().flatten().filter_map(parameter_in).collect();
            if change.actions().next().is_some() {
                state.changed_outputs.parameters.extend(parameters.clone());
            }
            state.parameters_written.extend(parameters);
        }
        Ok(state)
    }

    fn expected_secrets(&self) -> serde_json::Result<ExpectedSecrets> {
        let mut sensitivity = PlannedSensitivity::default();
        for resource in self.resources() {
            let change = ChangeJson::of(&resource.change)?;
            if change.actions().next().is_some() {
                sensitivity.insert(&resource.kind, &resource.name, change.after_sensitive);
            }
        }
        Ok(ExpectedSecrets {
            sensitivity,
            knows_the_lower_layers: self.resources().all(|resource| resource.kind != REMOTE_STATE),
        })
    }

    pub fn secrets(self) -> Result<StateSecrets, Failure> {
        let mut found = StateSecrets::from(self.prior_state);
        for change in self.output_changes.values() {
            let change = ChangeJson::of(change).map_err(unreadable)?;
            for (value, sensitivity) in
                [(change.before, change.before_sensitive), (change.after, change.after_sensitive)]
            {
                if let Some(value) = value {
                    found.secrets.insert_own_output(value, &sensitivity);
                }
            }
        }
        let mut mark = |value: Option<&RawValue>, sensitivity: &Value| {
            value.inspect(|value| found.secrets.insert_sensitive(value, sensitivity));
        };
        let resources = self.resource_changes.iter().chain(&self.resource_drift).map(|resource| &resource.change);
        for change in resources {
            let change = ChangeJson::of(change).map_err(unreadable)?;
            mark(change.before, &change.before_sensitive);
            mark(change.after, &change.after_sensitive);
        }
        for raw in &self.action_invocations {
            let invocation: ActionInvocation<'_> = serde_json::from_str(raw.get()).map_err(unreadable)?;
            mark(invocation.config_values, &invocation.config_sensitive);
        }
        for (name, variable) in &self.variables {
            let declared = self.configuration.root_module.variables.get(name);
            mark(variable.value.as_deref(), &declared.is_some_and(|declared| declared.sensitive).into());
        }
        Ok(found)
    }
}

impl ParsedPlan {
    /// Whether the plan's text shows values from the state.
    pub fn prints_state_values(&self) -> bool {
        let is_new = |change: &Change| matches!(change.actions[..], [Action::Add | Action::Read | Action::Invoke]);
        !self.refreshed.is_empty() || !self.changes.iter().all(is_new)
    }

    /// Redacts the secrets in the resources' addresses.
    pub fn redacted(mut self, redactor: &Redactor) -> Self {
        let redact = |address: &str| redactor.matcher.redact_address(address).into_owned();
        let PlanHints { renames, former_addresses, causes, .. } = &mut self.hints;
        *causes = causes.iter().map(|(address, cause)| (redact(address), cause.clone())).collect();
        let renamed = renames.iter_mut().flat_map(|(from, to)| [from, to]);
        let changed = self.changes.iter_mut().map(|change| &mut change.address);
        changed
            .chain(&mut self.refreshed)
            .chain(former_addresses)
            .chain(renamed)
            .for_each(|address| *address = redact(address));
        self
    }
}

impl<'a> ChangeJson<'a> {
    fn of(change: &'a RawValue) -> serde_json::Result<Self> {
        serde_json::from_str(change.get())
    }

    fn actions(&self) -> impl Iterator<Item = Action> + use<> {
        let words: Vec<_> = self.actions.iter().map(String::as_str).collect();
        let action = match words[..] {
            ["no-op"] => None,
            ["create"] => Some(Action::Add),
            ["delete"] => Some(Action::Destroy),
            ["read"] => Some(Action::Read),
            ["forget"] => Some(Action::Forget),
            [_, _] => Some(Action::Replace),
            _ => Some(Action::Change),
        };
        action.into_iter().chain(self.importing.as_ref().map(|_| Action::Import))
    }
}

/// Drops the parser's own message, which could quote a secret.
fn unreadable(_: serde_json::Error) -> Failure {
    io::Error::other("a change in the plan's JSON is not in the engine's format: try another version of the engine")
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::Secrets;

    fn read_with(json: &str, drift: Drift) -> (ParsedPlan, StateSecrets) {
        PlanJson::parse(json.as_bytes()).unwrap().read(&DigestKey([0; 64]), drift).unwrap()
    }

    fn read(json: &str) -> ParsedPlan {
        read_with(json, Drift::Ignored).0
    }

    #[test]
    fn changes_that_the_summary_line_leaves_out_are_counted_and_opening_a_resource_is_not() {
        let parsed = read(
            r#"{"resource_changes": [
                {"address": "a.same", "change": {"actions": ["no-op"]}},
                {"address": "ephemeral.a.b", "mode": "ephemeral", "change": {"actions": ["open"]}},
                {"address": "a.moved", "previous_address": "a.old", "change": {"actions": ["no-op"]}},
                {"address": "a.imported", "change": {"actions": ["update"], "importing": {"id": "1"}}},
                {"address": "a.forgotten", "change": {"actions": ["forget"]}},
                {"address": "a.replaced", "change": {"actions": ["create", "delete"]}}
            ], "output_changes": {"new": {"actions": ["create"]}, "same": {"actions": ["no-op"]}},
            "action_invocations": [{"address": "action.a.b"}]}"#,
        );
        let actions: Vec<_> = parsed.changes.into_iter().flat_map(|change| change.actions).collect();
        use Action::*;
        assert_eq!(actions, [Move, Change, Import, Forget, Replace, Output, Invoke]);
    }

    #[test]
    fn a_plan_shows_the_outputs_and_parameters_that_it_changes_and_reads() {
        let parameter = |name: &str, action: &str| {
            let change = format!(r#"{{"actions": ["{action}"], "after": {{"name": "{name}"}}}}"#);
            format!(r#"{{"address": "a.b", "mode": "managed", "type": "aws_ssm_parameter", "change": {change}}}"#)
        };
        let read_by_a_module = r#"{"mode": "data", "type": "aws_ssm_parameter", "values": {"name": "/read"}}"#;
        let state = read(&format!(
            r#"{{"resource_changes": [{}, {}],
            "output_changes": {{"new": {{"actions": ["create"]}}, "same": {{"actions": ["no-op"]}}}},
            "prior_state": {{"values": {{"root_module": {{"child_modules": [{{"resources": [{read_by_a_module}]}}]}}}}}}}}"#,
            parameter("/changed", "update"),
            parameter("/same", "no-op"),
        ))
        .state;
        assert_eq!(state.content, StateContent::Empty);
        assert_eq!(state.changed_outputs.outputs.named, ["new".to_owned()].into());
        assert_eq!(state.changed_outputs.parameters, [Parameter::named("/changed")].into());
        assert_eq!(state.parameters_written, ["/changed", "/same"].map(Parameter::named).into());
        assert_eq!(Vec::from_iter(state.parameters_read.into_keys()), [Parameter::named("/read")]);
    }

    #[test]
    fn drift_is_a_change_only_in_a_plan_that_refreshes() {
        let json = r#"{"resource_drift": [{"address": "a.b", "change": {"actions": ["delete"]}}]}"#;
        assert_eq!((read(json).changes.len(), read_with(json, Drift::IsTheChange).0.changes.len()), (0, 1));
    }

    #[test]
    fn a_part_that_is_not_known_may_be_a_change() {
        let unchanged = r#""address": "a.b", "name": "b", "change": {"actions": ["no-op"]}"#;
        for (json, expected) in [
            (
                format!(r#"{{"timestamp": "now", "deferred_changes": [], "resource_changes": [{{{unchanged}}}]}}"#),
                (false, false),
            ),
            (r#"{"deferred_changes": [{}]}"#.to_owned(), (true, true)),
            (r#"{"novelty": 1, "applyable": false}"#.to_owned(), (true, false)),
            (format!(r#"{{"resource_changes": [{{{unchanged}, "novelty": 1}}]}}"#), (true, true)),
        ] {
            let parsed = read(&json);
            assert_eq!((parsed.has_unknown_parts, parsed.has_changes), expected, "{json}");
        }
    }

    #[test]
    fn values_differ_down_to_the_last_digit() {
        let digest = |number: &str| {
            let change = format!(r#"{{"actions": ["create"], "after": {number}}}"#);
            read(&format!(r#"{{"resource_changes": [{{"address": "a.b", "change": {change}}}]}}"#))
                .changes
                .remove(0)
                .values
        };
        assert_ne!(digest("123456789012345678901234567890"), digest("123456789012345678901234567891"));
    }

    #[test]
    fn secrets_come_from_sensitivity_marks_and_from_declarations() {
        let json = r#"{"variables": {"token": {"value": "from-variable"}, "region": {"value": "not-secret"}},
            "configuration": {"root_module": {"variables": {"token": {"sensitive": true}}}},
            "prior_state": {"values": {"root_module": {"child_modules": [{"resources": [
                {"values": {"a": "from-data", "b": "not-secret"}, "sensitive_values": {"a": true}}]}]}}},
            "action_invocations": [{"address": "action.a.b", "config_values": ["from-action"], "config_sensitive": [true]}],
            "resource_changes": [{"address": "a.b", "change": {"actions": ["no-op"],
                "before": {"keys": [{"value": "from-mark"}], "name": "not-secret", "pin": 123},
                "before_sensitive": {"keys": true, "pin": true}}}]}"#;
        let expected = Secrets::from_iter(["from-variable", "from-data", "from-action", "from-mark", "123"]);
        assert_eq!(read_with(json, Drift::Ignored).1.secrets, expected);
    }

    #[test]
    fn text_before_the_json_is_skipped_and_text_in_its_place_is_quoted() {
        assert!(read("A banner\n{\"applyable\": true}\nDone").has_changes);
        let failure = |output: &str| match PlanJson::parse(output.as_bytes()) {
            Err(Failure::User(text)) => text,
            _ => panic!("{output} was read"),
        };
        assert!(failure("Please log in.\n").ends_with("Please log in."));
        assert!(!failure(r#"{"variables": "a secret"}"#).contains("a secret"));
    }
}
