//! The parts of a plan that a reviewer should see first.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Action, BlockKind, NewPlan, Outline, PlanBlock, RootId};

/// The limit for each list, because a comment has no room for more.
const MOST: usize = 300;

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
    pub other_workspaces: Vec<String>,
}

impl Highlights {
    /// Destructive changes come from the plan's JSON if there is any, because a workflow can hide the plan's text.
    pub fn of(made: &NewPlan) -> Self {
        let cause = |address: &String| made.hints.causes.get(address).cloned().unwrap_or(ReplaceReason::Unknown);
        let danger = |address: &String, is_replaced: bool| DestructiveChange {
            address: address.clone(),
            replaced: is_replaced.then(|| cause(address)),
        };
        let dangers = if made.plan.has_json() {
            made.changes
                .iter()
                .filter(|change| change.destroys())
                .map(|change| danger(&change.address, change.actions.contains(&Action::Replace)))
                .take(MOST)
                .collect()
        } else {
            in_the_text(&made.outline)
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
        let missed_outputs = made.hints.removed_outputs.iter().filter_map(readers).take(MOST).collect();
        let renames = made.hints.renames.iter().take(MOST).cloned().collect();
        let other_workspaces = made.hints.other_workspaces.iter().take(MOST).cloned().collect();
        Self { destructive: dangers, renames, removed_outputs: missed_outputs, other_workspaces }
    }
}

fn in_the_text(outline: &Outline) -> Vec<DestructiveChange> {
    let danger = |block: &PlanBlock| DestructiveChange {
        address: block.address.clone(),
        replaced: (block.kind == BlockKind::Change(Action::Replace)).then_some(ReplaceReason::Unknown),
    };
    outline.blocks.iter().filter(|block| block.destroys()).map(danger).take(MOST).collect()
}
