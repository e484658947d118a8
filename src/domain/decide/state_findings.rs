//! What a new plan's state means when it is compared with the states that the root, and other roots, had before.

use crate::domain::{
    records::{AppliedCode, InventoryEntry},
    terraform::{BaseState, MergedChange, Root, RootChange, StateContent},
};

/// Whether the plan would make the root's resources anew, in an empty state, although the root is not new.
pub fn may_duplicate_resources(root: &Root, has_changes: bool) -> bool {
    let is_empty = root.reported.as_ref().is_some_and(|reported| reported.content == StateContent::Empty);
    has_changes && is_empty && root.change != RootChange::Removed && root.base.state != BaseState::NoSuchRoot
}

/// The address of another state than the planned one, in which the inventory has merged resources of `root`.
pub fn recorded_elsewhere<'a>(root: &Root, entry: &'a InventoryEntry) -> Option<&'a str> {
    let is_merged = !matches!(entry.code, AppliedCode::Unmerged(_) | AppliedCode::Failed);
    let state = entry.state.as_ref().filter(|state| Some(&state.key) != root.state_key());
    state.filter(|_| entry.has_resources && is_merged).map(|state| state.address.as_str())
}

/// The merged changes that a plan of `root` would apply, beside its own.
pub fn changes_owed(root: &Root, entry: &InventoryEntry) -> Vec<MergedChange> {
    let is_in_the_tree = |change: &&MergedChange| root.base.position.is_none_or(|position| change.position <= position);
    entry.debts.iter().map(|debt| &debt.change).filter(is_in_the_tree).cloned().collect()
}
