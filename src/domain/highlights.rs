//! What a reviewer should see of a plan before anything else.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{
    outline::{Block, Kind, Outline},
    plan::{Action, MadePlan},
    root::RootId,
};

/// A comment could not list more.
const MOST: usize = 300;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Highlights {
    pub dangers: Vec<Danger>,
    /// A destroyed resource, and the new one that has all its values.
    pub renames: Vec<(String, String)>,
    /// Removed outputs, each with the roots that read it.
    pub missed_outputs: Vec<(String, Vec<RootId>)>,
    /// The backend's other workspaces, if the plan would fill an empty `default` one.
    #[serde(default)]
    pub other_workspaces: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Danger {
    pub address: String,
    /// `None` if it is only destroyed.
    pub replaced: Option<Cause>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Attributes(Vec<String>),
    Tainted,
    Requested,
    Triggered,
    Untold,
}

/// What the plan's JSON suggests, beside its changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Clues {
    pub renames: Vec<(String, String)>,
    pub removed_outputs: BTreeSet<String>,
    pub causes: BTreeMap<String, Cause>,
    /// What those that are destroyed or replaced were called, if the same plan moves them.
    pub former_addresses: Vec<String>,
    /// Whether it creates resources in a state that has none.
    pub fills_an_empty_state: bool,
    pub other_workspaces: Vec<String>,
}

impl Highlights {
    /// Dangers come from the JSON where there is any, since a workflow can hide the text.
    pub fn of(made: &MadePlan) -> Self {
        let cause = |address: &String| made.clues.causes.get(address).cloned().unwrap_or(Cause::Untold);
        let danger = |address: &String, is_replaced: bool| Danger {
            address: address.clone(),
            replaced: is_replaced.then(|| cause(address)),
        };
        let dangers = match made.plan.fingerprint {
            Some(_) => made
                .changes
                .iter()
                .filter(|change| change.destroys())
                .map(|change| danger(&change.address, change.actions.contains(&Action::Replace)))
                .take(MOST)
                .collect(),
            None => in_the_text(&made.outline),
        };
        let readers = |name: &String| {
            let roots: Vec<_> = made
                .root
                .readers
                .iter()
                .filter(|(_, outputs)| outputs.contains(name))
                .map(|(root, _)| root.clone())
                .collect();
            (!roots.is_empty()).then(|| (name.clone(), roots))
        };
        let missed_outputs = made.clues.removed_outputs.iter().filter_map(readers).take(MOST).collect();
        let renames = made.clues.renames.iter().take(MOST).cloned().collect();
        let other_workspaces = made.clues.other_workspaces.iter().take(MOST).cloned().collect();
        Self { dangers, renames, missed_outputs, other_workspaces }
    }
}

fn in_the_text(outline: &Outline) -> Vec<Danger> {
    let danger = |block: &Block| Danger {
        address: block.address.clone(),
        replaced: (block.kind == Kind::Change(Action::Replace)).then_some(Cause::Untold),
    };
    outline.blocks.iter().filter(|block| block.destroys()).map(danger).take(MOST).collect()
}
