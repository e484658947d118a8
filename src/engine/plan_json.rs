//! What `show -json` says of a plan. It holds secrets in plain text, so only digests and counts leave this module
//! for the database.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::{clues, clues::Loner};
use crate::domain::{
    highlights::Clues,
    plan::{Action, Change, Digest, DigestKey},
};

/// Masking shorter values would blot out ordinary words of the plan.
const SHORTEST_SECRET: usize = 6;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PlanJson {
    variables: BTreeMap<String, Variable>,
    resource_changes: Vec<ResourceChange>,
    resource_drift: Vec<ResourceChange>,
    output_changes: BTreeMap<String, Box<RawValue>>,
    configuration: Configuration,
}

#[derive(Deserialize)]
struct Variable {
    #[serde(default)]
    value: Value,
}

#[derive(Deserialize)]
struct ResourceChange {
    address: String,
    previous_address: Option<String>,
    deposed: Option<String>,
    #[serde(rename = "type", default)]
    kind: String,
    action_reason: Option<String>,
    /// Kept as text, because parsing would round long numbers and make different values equal.
    change: Box<RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Difference {
    actions: Vec<String>,
    importing: Option<Value>,
    replace_paths: Option<Vec<Vec<Value>>>,
    before: Value,
    after: Value,
    before_sensitive: Value,
    after_sensitive: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Configuration {
    root_module: RootModule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RootModule {
    variables: BTreeMap<String, Declaration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Declaration {
    sensitive: bool,
}

/// What changed outside the engine is all that a `-refresh-only` plan records.
#[derive(Clone, Copy, PartialEq)]
pub enum Drift {
    Ignored,
    IsTheChange,
}

#[derive(Default)]
pub struct Reading {
    pub changes: Vec<Change>,
    /// The resources that the refresh found to differ from their state.
    pub refreshed: Vec<String>,
    pub clues: Clues,
    /// The engine's masks leak: a secret that a provider copies to another attribute comes back unmarked.
    pub secrets: Vec<String>,
}

impl PlanJson {
    fn clues(&self, changes: &[Change]) -> serde_json::Result<Clues> {
        let (mut found, mut destroyed, mut created) = (Clues::default(), Vec::new(), Vec::new());
        for (name, change) in &self.output_changes {
            found.removed_outputs.extend(
                (serde_json::from_str::<Difference>(change.get())?.actions == ["delete"]).then(|| name.clone()),
            );
        }
        for resource in
            self.resource_changes.iter().take(if changes.iter().any(Change::destroys) { usize::MAX } else { 0 })
        {
            let change: Difference = serde_json::from_str(resource.change.get())?;
            let loner = |values| Loner { address: resource.address.clone(), kind: resource.kind.clone(), values };
            let action = change.actions().next();
            if matches!(action, Some(Action::Destroy | Action::Replace)) {
                found.former_addresses.extend(resource.previous_address.clone());
            }
            match action {
                Some(Action::Destroy) if resource.deposed.is_none() => destroyed.push(loner(change.before)),
                Some(Action::Add) => created.push(loner(change.after)),
                Some(Action::Replace) => {
                    let cause =
                        clues::cause(resource.action_reason.as_deref(), &change.replace_paths.unwrap_or_default());
                    found.causes.insert(resource.address.clone(), cause);
                }
                _ => {}
            }
        }
        // The JSON lists the resources that stay as they are too, and `changes` does not.
        let resources = || changes.iter().filter(|change| change.actions != [Action::Output]);
        let fills_an_empty_state = resources().count() == self.resource_changes.len()
            && resources().any(|change| change.actions == [Action::Add])
            && resources().all(|change| matches!(change.actions[..], [Action::Add | Action::Read]));
        Ok(Clues { renames: clues::renames(&destroyed, &created), fills_an_empty_state, ..found })
    }

    pub fn variable_names(&self) -> impl Iterator<Item = &str> {
        self.variables.keys().map(String::as_str)
    }

    pub fn read(&self, key: &DigestKey, drift: Drift) -> serde_json::Result<Reading> {
        let (mut changes, mut secrets) = (Vec::new(), BTreeSet::new());
        let mut note = |address: String, origin: &str, raw: &RawValue, actions: &dyn Fn(&Difference) -> Vec<Action>| {
            let difference: Difference = serde_json::from_str(raw.get())?;
            collect_secrets(&difference.before, &difference.before_sensitive, &mut secrets);
            collect_secrets(&difference.after, &difference.after_sensitive, &mut secrets);
            let actions = actions(&difference);
            if !actions.is_empty() {
                changes.push(Change {
                    values: key.digest(&Digest::of([&address, origin, raw.get()])),
                    address,
                    actions,
                });
            }
            serde_json::Result::Ok(())
        };
        for ResourceChange { address, previous_address, deposed, change, .. } in &self.resource_changes {
            let moved = previous_address.as_ref().filter(|previous| *previous != address).map(|_| Action::Move);
            let origin = format!("{previous_address:?} {deposed:?}");
            note(address.clone(), &origin, change, &|found| found.actions().chain(moved).collect())?;
        }
        for ResourceChange { address, change, .. } in &self.resource_drift {
            let actions = if drift == Drift::IsTheChange { vec![Action::Change] } else { Vec::new() };
            note(address.clone(), "drift", change, &|_| actions.clone())?;
        }
        for (name, change) in &self.output_changes {
            note(format!("output.{name}"), "", change, &|found| found.actions().map(|_| Action::Output).collect())?;
        }
        let declared = &self.configuration.root_module.variables;
        for (_, variable) in
            self.variables.iter().filter(|(name, _)| declared.get(*name).is_some_and(|found| found.sensitive))
        {
            collect_secrets(&variable.value, &Value::Bool(true), &mut secrets);
        }
        let refreshed = self.resource_drift.iter().map(|drifted| drifted.address.clone()).collect();
        Ok(Reading { clues: self.clues(&changes)?, changes, refreshed, secrets: secrets.into_iter().collect() })
    }
}

impl Difference {
    fn actions(&self) -> impl Iterator<Item = Action> {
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

/// `mask` mirrors the shape of `value`, and `true` covers all below it.
fn collect_secrets(value: &Value, mask: &Value, into: &mut BTreeSet<String>) {
    let covered = *mask == Value::Bool(true);
    match value {
        Value::String(text) if covered => {
            let quoted = value.to_string();
            let forms = text.lines().map(str::trim).chain([&quoted[1..quoted.len() - 1]]);
            into.extend(forms.filter(|form| form.len() >= SHORTEST_SECRET).map(str::to_owned));
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                collect_secrets(item, if covered { mask } else { &mask[index] }, into);
            }
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                collect_secrets(field, if covered { mask } else { &mask[name] }, into);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Reading {
        serde_json::from_str::<PlanJson>(json).unwrap().read(&DigestKey([0; 64]), Drift::Ignored).unwrap()
    }

    #[test]
    fn changes_that_the_summary_line_leaves_out_are_counted() {
        let reading = read(
            r#"{"resource_changes": [
                {"address": "a.same", "change": {"actions": ["no-op"]}},
                {"address": "a.moved", "previous_address": "a.old", "change": {"actions": ["no-op"]}},
                {"address": "a.imported", "change": {"actions": ["update"], "importing": {"id": "1"}}},
                {"address": "a.forgotten", "change": {"actions": ["forget"]}},
                {"address": "a.replaced", "change": {"actions": ["create", "delete"]}}
            ], "output_changes": {"new": {"actions": ["create"]}, "same": {"actions": ["no-op"]}}}"#,
        );
        let actions: Vec<_> = reading.changes.into_iter().flat_map(|change| change.actions).collect();
        use Action::*;
        assert_eq!(actions, [Move, Change, Import, Forget, Replace, Output]);
    }

    #[test]
    fn drift_is_a_change_only_in_a_plan_that_refreshes() {
        let json = r#"{"resource_drift": [{"address": "a.b", "change": {"actions": ["delete"]}}]}"#;
        let refreshing = serde_json::from_str::<PlanJson>(json).unwrap().read(&DigestKey([0; 64]), Drift::IsTheChange);
        assert_eq!((read(json).changes.len(), refreshing.unwrap().changes.len()), (0, 1));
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
    fn secrets_come_from_masks_and_from_declarations() {
        let reading = read(
            r#"{"variables": {"token": {"value": "from-variable"}, "region": {"value": "not-secret"}},
                "configuration": {"root_module": {"variables": {"token": {"sensitive": true}}}},
                "resource_changes": [{"address": "a.b", "change": {"actions": ["no-op"],
                    "before": {"keys": [{"value": "from-mask"}], "name": "not-secret", "pin": "123"},
                    "before_sensitive": {"keys": true, "pin": true}}}]}"#,
        );
        assert_eq!(reading.secrets, ["from-mask", "from-variable"]);
    }
}
