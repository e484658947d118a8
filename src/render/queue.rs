//! Answers to the commands that look at the queue or step into it.

use super::{
    markdown::{cell, code_list},
    root_line::describe_root,
    unclaimed,
};
use crate::domain::{base::RepoPath, command::CancelScope, records::RunActivity, rules::Group, terraform::RootId};

/// Joins the sentences whose list is not empty.
fn sentences(parts: &[(&str, String, &str)], otherwise: &str) -> String {
    let said = parts
        .iter()
        .filter(|(_, list, _)| !list.is_empty())
        .map(|(before, list, after)| format!("{before} {list}{after}"));
    Some(said.collect::<Vec<_>>().join(" ")).filter(|text| !text.is_empty()).unwrap_or_else(|| otherwise.to_owned())
}

pub fn queue(runs: &[RunActivity], holds: &[RootId], paused: &[Group]) -> String {
    let row = |RunActivity { root, command: verb, line }: &RunActivity| {
        let root_text = describe_root(root, line);
        let state = root_text.notes.first().unwrap_or(&root_text.result).replace('|', "¦");
        format!("\n| {} | {} | {state} |", cell(root), verb.word())
    };
    let table = match runs {
        [] => "Nothing of this pull request is waiting or running.".to_owned(),
        _ => format!("| Root | Run | State |\n|---|---|---|{}", runs.iter().map(row).collect::<String>()),
    };
    let rest = [
        ("Until it is merged, closed or unlocked, it holds the state of", code_list(holds), "."),
        ("Applies are paused in", code_list(paused), ", until someone comments `/resume`."),
    ];
    format!("{table}\n\n{}", sentences(&rest, "")).trim_end().to_owned()
}

pub fn cancelled(withdrawn: &[RootId], applying: &[RootId], reach: CancelScope) -> String {
    let (before, after) = match reach {
        CancelScope::Waiting => ("The apply of", " has begun and goes on. `/cancel --running` interrupts it."),
        CancelScope::RunningToo => ("The apply of", " gets one interrupt. Its own comment will show how it ended."),
    };
    let parts = [("Cancelled the runs of", code_list(withdrawn), "."), (before, code_list(applying), after)];
    sentences(&parts, "There was nothing to cancel.")
}

pub fn unlocked(discarded: &[RootId], released: &[RootId], kept: &[RootId]) -> String {
    let parts = [
        ("Discarded what was planned for", code_list(discarded), ". Comment `/plan` to plan again."),
        ("Released the hold on", code_list(released), ". What was applied there stays, until another apply undoes it."),
        ("The hold on", code_list(kept), " stays while its apply runs. Comment `/unlock` again afterwards."),
    ];
    sentences(&parts, "There was no plan to discard, and no hold to release.")
}

/// `awaited` are the unclaimed files that are left.
pub fn skipped(roots: &[RootId], files: &[RepoPath], awaited: &[RepoPath]) -> String {
    let before = "This pull request may merge with";
    let parts = [
        (before, code_list(roots), " unapplied, on record. Its resources stay as they are. `/plan` takes this back."),
        (before, code_list(files), " in no plan, on record. `/plan` takes this back."),
    ];
    let skipped = sentences(&parts, "There is nothing to skip there.");
    if awaited.is_empty() { skipped } else { format!("{skipped}\n\n{}", unclaimed::awaited(awaited)) }
}

pub fn resumed(groups: &[Group]) -> String {
    sentences(&[("Applies go on in", code_list(groups), ".")], "No group of this pull request is paused.")
}
