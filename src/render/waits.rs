//! What a run waits for.

use super::{
    Spelling, capitalized,
    markdown::code,
    obstacles::{when_open, why_closed},
};
use crate::domain::{command::CommandName, records::Wait};

/// Returns a whole sentence, for a comment or a page.
pub fn wait_sentence(wait: &Wait, spelling: Spelling<'_>) -> String {
    let resume = spelling.code(CommandName::Resume);
    let other = wait.other_subject().map(|other| spelling.subject(other)).unwrap_or_default();
    match wait {
        Wait::InLine { group, place, .. } => {
            format!("This run is number {place} in line for {}, behind {other}, and starts automatically.", code(group))
        }
        Wait::Apply { group, .. } => {
            format!("This run starts automatically once {other} has applied in {}.", code(group))
        }
        Wait::Hold { holder, root } => format!(
            "{} holds {} with changes that are not merged. This apply continues automatically once {other} is merged, \
             closed or unlocked.",
            capitalized(&other),
            spelling
                .root_of(holder, root)
                .map_or("a state of this apply".to_owned(), |root| format!("the state of {}", code(root)))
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
        Wait::Paused { group, .. } => format!(
            "Applies in {} are paused, because an apply of {other} did not end cleanly. Check that apply's state and \
             resources, then comment {resume}.",
            spelling.group(group)
        ),
    }
}

/// Returns the words that follow "waits for".
pub fn wait_phrase(wait: &Wait, spelling: Spelling<'_>) -> String {
    let other = wait.other_subject().map(|other| spelling.subject(other)).unwrap_or_default();
    match wait {
        Wait::InLine { .. } => format!("its place in line, behind {other}"),
        Wait::Apply { .. } => format!("the apply of {other}"),
        Wait::Hold { .. } => format!("the hold of {other}"),
        Wait::EarlierApply(root) => super::markdown::cell(root),
        Wait::Calendar(_) => "the apply window".to_owned(),
        Wait::Paused { .. } | Wait::Stopped(_) => "applies to be resumed".to_owned(),
    }
}

/// Returns the description of a commit status.
pub fn wait_status(wait: &Wait, spelling: Spelling<'_>) -> String {
    let other = wait.other_subject().map(|other| spelling.subject(other)).unwrap_or_default();
    match wait {
        Wait::InLine { group, place, .. } => format!("Number {place} in line behind {other}, in {group}"),
        Wait::Apply { .. } => format!("Waiting for the apply of {other}"),
        Wait::Hold { holder, root } => match spelling.root_of(holder, root) {
            Some(root) => format!("Waiting for {other}, which holds {root}"),
            None => format!("Waiting for {other}, which holds the state"),
        },
        Wait::Stopped(by) => format!("All applies are stopped, by {by}"),
        Wait::EarlierApply(root) => format!("Waiting for {root}"),
        Wait::Calendar(period) => format!("Waiting for the apply window, {}", when_open(period)),
        Wait::Paused { .. } => format!("Paused after an apply of {other}: see the comment"),
    }
}
