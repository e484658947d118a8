//! Of a new plan, only what is not as it was in the reviewed one.

use std::collections::BTreeSet;

use super::markdown::code_list;
use crate::domain::terraform::{BlockKind, Outline, PlanDiff};

pub fn summary(difference: &PlanDiff) -> String {
    let PlanDiff { new, altered, gone } = difference;
    let parts = [("New", new), ("With other values", altered), ("No longer changing", gone)];
    let parts = parts
        .iter()
        .filter(|(_, addresses)| !addresses.is_empty())
        .map(|(how, addresses)| format!("{how}: {}", code_list(*addresses)));
    match parts.collect::<Vec<_>>().join(". ") {
        list if list.is_empty() => "Its changes to resources and outputs are those of the reviewed plan.".to_owned(),
        list => format!("Only this differs from the reviewed plan. {list}."),
    }
}

/// The engine's text for the resources and outputs that differ. All of it if any of them cannot be found in it.
pub fn text(outline: &Outline, difference: &PlanDiff) -> String {
    let key = |address: &'_ String| if address.starts_with("output.") { String::new() } else { address.clone() };
    let wanted: BTreeSet<_> = difference.new.iter().chain(&difference.altered).map(key).collect();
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
