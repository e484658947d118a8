//! What a run waits for.

use super::{
    markdown::code,
    obstacles::{closed, opening},
};
use crate::domain::records::Wait;

/// A sentence for the comment.
pub fn wait(wait: &Wait) -> String {
    match wait {
        Wait::InLine { group, place, behind } => {
            format!("It is number {place} in line for {}, behind {behind}, and starts by itself.", code(group))
        }
        Wait::Apply { group, of } => format!("It starts by itself once {of} has applied in {}.", code(group)),
        Wait::Hold { holder, root } => format!(
            "{holder} holds the state of {} with changes that are not merged. This apply goes on by itself once \
             {holder} is merged, closed or unlocked.",
            code(root)
        ),
        Wait::Stopped(by) => {
            format!(
                "{} has stopped all applies. This one starts by itself once an admin lets applies go on, on the \
                 server's first page.",
                code(by)
            )
        }
        Wait::Layer(root) => format!("It starts by itself once {} is applied.", code(root)),
        Wait::Calendar(closure) => format!("{} It starts by itself {}.", closed(closure), opening(closure)),
        Wait::Paused { group, by } => format!(
            "Applies in {} are paused, because an apply of {by} did not end cleanly. Once that is checked, comment \
             `/resume`.",
            code(group)
        ),
    }
}

/// What follows "waits for".
pub fn wait_in_a_cell(wait: &Wait) -> String {
    match wait {
        Wait::InLine { behind, .. } => format!("its turn, behind {behind}"),
        Wait::Apply { of, .. } => format!("the apply of {of}"),
        Wait::Hold { holder, .. } => format!("the hold of {holder}"),
        Wait::Layer(root) => super::markdown::cell(root),
        Wait::Calendar(_) => "its window".to_owned(),
        Wait::Paused { .. } | Wait::Stopped(_) => "applies to go on".to_owned(),
    }
}

/// A few words for the status.
pub fn wait_in_short(wait: &Wait) -> String {
    match wait {
        Wait::InLine { group, place, behind } => format!("Number {place} in line behind {behind}, in {group}"),
        Wait::Apply { of, .. } => format!("Waiting for the apply of {of}"),
        Wait::Hold { holder, root } => format!("Waiting for {holder}, which holds {root}"),
        Wait::Stopped(by) => format!("All applies are stopped, by {by}"),
        Wait::Layer(root) => format!("Waiting for {root}"),
        Wait::Calendar(closure) => format!("Waiting for its window, {}", opening(closure)),
        Wait::Paused { by, .. } => format!("Paused after an apply of {by}: see the comment"),
    }
}
