//! Reading a plan's text, for when its JSON is missing or may belong to another plan.

use crate::domain::terraform::{Action, BlockKind, ChangeCounts, Outline};

/// Whether the text lists any change. A script can bypass the shim by calling the engine by its path, and then only the
/// text reveals that a plan was overwritten.
pub fn lists_changes(outline: &Outline) -> bool {
    outline.blocks.iter().any(|block| matches!(block.kind, BlockKind::Change(_)))
}

/// Whether a plan that has no JSON has changes, judging by its text.
pub fn says_it_has_changes(text: &str) -> bool {
    let signs = ["Plan: ", "Changes to Outputs:"];
    !text.lines().any(|line| line.starts_with("No changes.")) || signs.iter().any(|sign| text.contains(sign))
}

/// Parses lines such as `Plan: 1 to add, 0 to change, 2 to destroy.`
pub fn counts_in(text: &str) -> ChangeCounts {
    let parts = text.lines().filter_map(|line| Some(line.split_once("Plan: ")?.1)).flat_map(|line| line.split(", "));
    let count = |part: &str| {
        let (number, verb) = part.trim_end_matches('.').split_once(" to ")?;
        let verbs = [
            ("add", Action::Add),
            ("change", Action::Change),
            ("destroy", Action::Destroy),
            ("import", Action::Import),
        ];
        Some((verbs.iter().find(|(word, _)| *word == verb)?.1, number.parse::<u32>().ok()? as usize))
    };
    parts.filter_map(count).collect()
}
