//! Describes how a new plan differs from the reviewed plan that it replaces.

use std::collections::BTreeSet;

use super::markdown::code_list;
use crate::domain::terraform::{BlockKind, Outline, PlanDiff};

pub fn summary(diff: &PlanDiff) -> String {
    let PlanDiff { new, altered, gone } = diff;
    let parts = [("New", new), ("Different values", altered), ("No longer changing", gone)];
    let parts = parts
        .iter()
        .filter(|(_, addresses)| !addresses.is_empty())
        .map(|(how, addresses)| format!("{how}: {}", code_list(*addresses)));
    match parts.collect::<Vec<_>>().join(". ") {
        list if list.is_empty() => {
            "The new plan makes the same changes to resources and outputs as the reviewed plan.".to_owned()
        }
        list => format!("Only this differs from the reviewed plan. {list}."),
    }
}

/// Returns the engine's text for the resources and outputs that differ, or the whole plan if one of them is missing
/// from the outline.
pub fn text(outline: &Outline, diff: &PlanDiff) -> String {
    let key = |address: &'_ String| if address.starts_with("output.") { String::new() } else { address.clone() };
    let wanted: BTreeSet<_> = diff.new.iter().chain(&diff.altered).map(key).collect();
    let kept: Vec<_> = outline
        .blocks
        .iter()
        .filter(|block| matches!(block.kind, BlockKind::Change(_)) && wanted.contains(&block.address))
        .collect();
    let is_whole = wanted.iter().all(|address| kept.iter().any(|block| block.address == *address));
    if is_whole {
        kept.iter().map(|block| block.text.as_str()).collect::<Vec<_>>().join("\n\n")
    } else {
        outline.text()
    }
}
