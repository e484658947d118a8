//! Replies to `/queue`, `/cancel`, `/unlock`, `/skip` and `/resume`.

use std::collections::BTreeSet;

use super::{
    Spelling,
    markdown::{cell, code_list, escape_bars},
    root_line::describe_root,
    unclaimed,
};
use crate::domain::{
    base::RepoPath,
    command::{CancelScope, CommandName},
    records::{RunActivity, SkipReach},
    rules::Group,
    terraform::RootId,
};

/// Makes a sentence of each `(start, list, end)` whose list is not empty, or returns `fallback` if all are empty.
fn sentences(parts: &[(&str, String, String)], fallback: &str) -> String {
    let filled = parts.iter().filter(|(_, list, _)| !list.is_empty());
    let sentences: Vec<_> = filled.map(|(start, list, end)| format!("{start} {list}{end}")).collect();
    if sentences.is_empty() { fallback.to_owned() } else { sentences.join(" ") }
}

pub fn queue(runs: &[RunActivity], holds: &[RootId], paused: &[Group], spelling: Spelling<'_>) -> String {
    let pull_request = spelling.terms.pull_request;
    let resume = spelling.code(CommandName::Resume);
    let row = |RunActivity { root, command, line }: &RunActivity| {
        let root_text = describe_root(root, line, spelling);
        let state = escape_bars(root_text.notes.first().unwrap_or(&root_text.result));
        format!("\n| {} | {} | {state} |", cell(root), command.word())
    };
    let table = match runs {
        [] => format!("No run of this {pull_request} is waiting or running."),
        _ => format!("| Root | Run | State |\n|---|---|---|{}", runs.iter().map(row).collect::<String>()),
    };
    let rest = [
        (
            &*format!("Until this {pull_request} is merged, closed or unlocked, it holds the state of"),
            code_list(holds),
            ".".to_owned(),
        ),
        ("Applies are paused in", group_list(paused, spelling), format!(", until someone comments {resume}.")),
    ];
    format!("{table}\n\n{}", sentences(&rest, "")).trim_end().to_owned()
}

pub fn cancelled(withdrawn: &[RootId], applying: &[RootId], scope: CancelScope, spelling: Spelling<'_>) -> String {
    let end = match scope {
        CancelScope::Waiting => format!(
            " has already started, and continues. Comment {} to interrupt it.",
            spelling.with_args(CommandName::Cancel, "--running")
        ),
        CancelScope::RunningToo => " gets one interrupt signal. The apply's comment will show how it ended.".to_owned(),
    };
    let parts =
        [("Cancelled the runs of", code_list(withdrawn), ".".to_owned()), ("The apply of", code_list(applying), end)];
    sentences(&parts, "There was nothing to cancel.")
}

pub fn unlocked(
    discarded: &[RootId],
    released: &[RootId],
    kept: &[RootId],
    stopped: &[RootId],
    spelling: Spelling<'_>,
) -> String {
    let plan = spelling.code(CommandName::Plan);
    let unlock = spelling.code(CommandName::Unlock);
    let parts = [
        ("Discarded what was planned for", code_list(discarded), format!(". Comment {plan} to plan again.")),
        (
            "Released the hold on",
            code_list(released),
            ". What was applied there stays, until another apply undoes it.".to_owned(),
        ),
        ("Cancelled what was waiting for", code_list(stopped), ".".to_owned()),
        ("The hold on", code_list(kept), format!(" stays while its apply runs. Comment {unlock} again afterwards.")),
    ];
    sentences(&parts, "There was no plan to discard, and no hold to release.")
}

/// `awaited` lists the unclaimed files that still keep the `apply` status pending.
pub fn skipped(
    roots: &[RootId],
    files: &[RepoPath],
    awaited: &[RepoPath],
    reach: &SkipReach,
    spelling: Spelling<'_>,
) -> String {
    let pull_request = spelling.terms.pull_request;
    let plan = spelling.code(CommandName::Plan);
    let start = &*format!("This {pull_request} {} with", if reach.is_merged { "stays merged" } else { "may merge" });
    let pushes = if reach.covers_pushes { ", and each direct push that its plan carried," } else { "" };
    let passage = match code_list(&reach.later) {
        later if later.is_empty() => String::new(),
        later => format!(" **Its change{pushes} can now reach {later} without being applied there.**"),
    };
    let parts = [
        (
            start,
            code_list(roots),
            format!(
                " unapplied, and its resources stay as they are.{passage} The audit trail records the skip. Comment \
                 {plan} to undo it."
            ),
        ),
        (start, code_list(files), format!(" in no plan. The audit trail records the skip. Comment {plan} to undo it.")),
    ];
    let skipped =
        sentences(&parts, "Nothing was skipped, because the command matches nothing that is waiting to be applied.");
    if awaited.is_empty() {
        skipped
    } else {
        format!("{skipped}\n\n{}", unclaimed::blocking_paragraph(awaited, spelling))
    }
}

pub fn resumed(groups: &[Group], spelling: Spelling<'_>) -> String {
    let pull_request = spelling.terms.pull_request;
    sentences(
        &[("Applies are resumed in", group_list(groups, spelling), ".".to_owned())],
        &format!("No group of this {pull_request} is paused."),
    )
}

fn group_list(groups: &[Group], spelling: Spelling<'_>) -> String {
    let names: BTreeSet<_> = groups.iter().map(|group| spelling.group(group)).collect();
    Vec::from_iter(names).join(", ")
}
