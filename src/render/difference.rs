//! Of a new plan, only what is not as it was in the reviewed one.

use std::collections::BTreeSet;

use super::markdown::code_list;
use crate::domain::plan::Difference;

pub fn summary(difference: &Difference) -> String {
    let Difference { new, altered, gone } = difference;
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
pub fn text(whole: &str, difference: &Difference) -> String {
    let wanted: BTreeSet<&str> = difference.new.iter().chain(&difference.altered).map(String::as_str).collect();
    let (mut found, mut kept, mut keeps) = (BTreeSet::new(), Vec::new(), false);
    for line in whole.lines() {
        if let Some(about) = line.strip_prefix("  # ").filter(|about| !about.starts_with('(')) {
            let address =
                about.match_indices(' ').map(|(end, _)| &about[..end]).find(|address| wanted.contains(address));
            keeps = address.is_some();
            found.extend(address);
        } else if line == "Changes to Outputs:" {
            let outputs: Vec<_> = wanted.iter().filter(|address| address.starts_with("output.")).collect();
            keeps = !outputs.is_empty();
            found.extend(outputs);
        } else if !line.is_empty() && !line.starts_with([' ', '-', '+']) {
            keeps = false;
        }
        kept.extend(keeps.then_some(line));
    }
    if found == wanted { kept.join("\n").trim_end().to_owned() } else { whole.to_owned() }
}
