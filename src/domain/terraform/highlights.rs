//! The parts of a plan that a reviewer should see first.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Action, BlockKind, NewPlan, Outline, PlanBlock, RootId};

/// The limit for each list, because a comment has no room for more.
const MAX_ITEMS: usize = 300;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Highlights {
    #[serde(rename = "dangers")]
    pub destructive: Vec<DestructiveChange>,
    /// Likely renames: a destroyed resource's address, and the address of a new resource with the same values.
    pub renames: Vec<(String, String)>,
    /// Removed outputs, each with the roots that read it.
    #[serde(rename = "missed_outputs")]
    pub removed_outputs: Vec<(String, Vec<RootId>)>,
    /// The backend's other workspaces, if the plan would fill an empty `default` one.
    #[serde(default)]
    pub other_workspaces: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct DestructiveChange {
    pub address: String,
    /// Why the resource is replaced, or `None` if it is only destroyed.
    pub replaced: Option<ReplaceReason>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplaceReason {
    Attributes(Vec<String>),
    Tainted,
    Requested,
    Triggered,
    #[serde(rename = "untold")]
    Unknown,
}

/// What the plan's JSON suggests in addition to its changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlanHints {
    pub renames: Vec<(String, String)>,
    pub removed_outputs: BTreeSet<String>,
    pub causes: BTreeMap<String, ReplaceReason>,
    /// The former addresses of the resources that the plan both moves and destroys or replaces.
    pub former_addresses: Vec<String>,
    /// True if the plan creates resources in a state that has none.
    pub fills_an_empty_state: bool,
    pub has_provisioners: bool,
    pub other_workspaces: Vec<String>,
}

impl Highlights {
    /// Destructive changes come from the plan's JSON if there is any, because a workflow can hide the plan's text.
    pub fn of(new: &NewPlan) -> Self {
        let cause = |address: &String| new.hints.causes.get(address).cloned().unwrap_or(ReplaceReason::Unknown);
        let destructive_change = |address: &String, is_replaced: bool| DestructiveChange {
            address: address.clone(),
            replaced: is_replaced.then(|| cause(address)),
        };
        let destructive = if new.plan.has_json() {
            new.changes
                .iter()
                .filter(|change| change.destroys())
                .map(|change| destructive_change(&change.address, change.actions.contains(&Action::Replace)))
                .take(MAX_ITEMS)
                .collect()
        } else {
            destructive_changes_in(&new.outline)
        };
        let readers = |name: &String| {
            let roots: Vec<_> = new
                .root
                .readers
                .iter()
                .filter(|(_, outputs)| outputs.contains(name))
                .map(|(root, _)| root.clone())
                .collect();
            (!roots.is_empty()).then(|| (name.clone(), roots))
        };
        let removed_outputs = new.hints.removed_outputs.iter().filter_map(readers).take(MAX_ITEMS).collect();
        let renames = new.hints.renames.iter().take(MAX_ITEMS).cloned().collect();
        let other_workspaces = new.hints.other_workspaces.iter().take(MAX_ITEMS).cloned().collect();
        Self { destructive, renames, removed_outputs, other_workspaces }
    }
}

fn destructive_changes_in(outline: &Outline) -> Vec<DestructiveChange> {
    let destructive_change = |block: &PlanBlock| DestructiveChange {
        address: block.address.clone(),
        replaced: (block.kind == BlockKind::Change(Action::Replace)).then_some(ReplaceReason::Unknown),
    };
    outline.blocks.iter().filter(|block| block.destroys()).map(destructive_change).take(MAX_ITEMS).collect()
}
