//! What a run waits for.

use super::{
    CommandSyntax,
    markdown::code,
    obstacles::{when_open, why_closed},
};
use crate::domain::{command::CommandName, records::Wait};

/// Returns a whole sentence, for a comment or a page.
pub fn wait_sentence(wait: &Wait, syntax: CommandSyntax<'_>) -> String {
    let resume = syntax.code(CommandName::Resume);
    match wait {
        Wait::InLine { group, place, behind } => {
            format!(
                "This run is number {place} in line for {}, behind {behind}, and starts automatically.",
                code(group)
            )
        }
        Wait::Apply { group, of } => format!("This run starts automatically once {of} has applied in {}.", code(group)),
        Wait::Hold { holder, root } => format!(
            "{holder} holds the state of {} with changes that are not merged. This apply continues automatically once \
             {holder} is merged, closed or unlocked.",
            code(root)
        ),
        Wait::Stopped(by) => {
            format!(
                "{} has stopped all applies. This apply starts automatically once an admin resumes applies on the \
                 server's Environments page.",
                code(by)
            )
        }
        Wait::EarlierApply(root) => format!("This run starts automatically once {} is applied.", code(root)),
        Wait::Calendar(period) => {
            format!("{} This run starts automatically {}.", why_closed(period), when_open(period))
        }
        Wait::Paused { group, by } => format!(
            "Applies in {} are paused, because an apply of {by} did not end cleanly. Check that apply's state and \
             resources, then comment {resume}.",
            code(group)
        ),
    }
}

/// Returns the text of the plan table's "Waits for" cell.
pub fn wait_cell(wait: &Wait) -> String {
    match wait {
        Wait::InLine { behind, .. } => format!("its place in line, behind {behind}"),
        Wait::Apply { of, .. } => format!("the apply of {of}"),
        Wait::Hold { holder, .. } => format!("the hold of {holder}"),
        Wait::EarlierApply(root) => super::markdown::cell(root),
        Wait::Calendar(_) => "the apply window".to_owned(),
        Wait::Paused { .. } | Wait::Stopped(_) => "applies to be resumed".to_owned(),
    }
}

/// Returns the description of a commit status.
pub fn wait_status(wait: &Wait) -> String {
    match wait {
        Wait::InLine { group, place, behind } => format!("Number {place} in line behind {behind}, in {group}"),
        Wait::Apply { of, .. } => format!("Waiting for the apply of {of}"),
        Wait::Hold { holder, root } => format!("Waiting for {holder}, which holds {root}"),
        Wait::Stopped(by) => format!("All applies are stopped, by {by}"),
        Wait::EarlierApply(root) => format!("Waiting for {root}"),
        Wait::Calendar(period) => format!("Waiting for the apply window, {}", when_open(period)),
        Wait::Paused { by, .. } => format!("Paused after an apply of {by}: see the comment"),
    }
}
