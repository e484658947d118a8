//! The table of roots in a plan comment. Roots with the same changes share a row, so that a root that differs stands
//! out.

use super::{RootView, group_by};
use crate::{
    domain::{
        records::{NextStep, RootLine},
        terraform::Action,
    },
    render::{
        Links, Spelling,
        apply_comment::MAX_LINKS,
        count,
        markdown::{cell, code},
        waits::wait_phrase,
    },
};

/// Each column's heading and alignment.
const COLUMNS: [(&str, &str); 11] = [
    ("Root", "---"),
    ("Environment", "---"),
    ("Add", "--:"),
    ("Change", "--:"),
    ("Replace", "--:"),
    ("Destroy", "--:"),
    ("Import", "--:"),
    ("Move", "--:"),
    ("Other", "---"),
    ("Checks", "---"),
    ("Note", "---"),
];
/// Indexes of the columns that are always shown. Any other column is left out if all its cells are empty.
const REQUIRED_COLUMNS: [usize; 5] = [0, 2, 3, 4, 5];
/// Up to this many roots with the same changes get a row each.
const MAX_UNGROUPED: usize = 3;

pub fn table(views: &[RootView<'_>], links: Option<&Links>, spelling: Spelling<'_>) -> String {
    let (clean, listed): (Vec<_>, Vec<_>) = views.iter().partition(|view| view.is_clean() && !view.has_check_news);
    let diff_digest =
        |view: &RootView<'_>| view.shown().map(|shown| (shown.outline.diff_digest.clone(), shown.highlights.clone()));
    let groups = group_by(listed.into_iter().map(|view| (cells(view, spelling), view)), |(cells, view)| {
        (cells.clone(), diff_digest(view))
    });
    let named_rows: usize = groups.iter().map(Vec::len).filter(|size| *size <= MAX_UNGROUPED).sum();
    let links = if named_rows <= MAX_LINKS { links } else { None };
    let rows: Vec<Vec<String>> = groups.iter().flat_map(|group| rows(group, links)).collect();

    let kept: Vec<_> = (0..COLUMNS.len())
        .filter(|column| REQUIRED_COLUMNS.contains(column) || rows.iter().any(|row| !row[*column].is_empty()))
        .collect();
    let line = |cell: &dyn Fn(usize) -> String| {
        format!("|{}|\n", kept.iter().map(|column| cell(*column)).collect::<Vec<_>>().join("|"))
    };
    let padded = |text: &str| if text.is_empty() { " ".to_owned() } else { format!(" {text} ") };
    let mut text = String::new();
    if !rows.is_empty() {
        text += &(line(&|column| padded(COLUMNS[column].0)) + &line(&|column| COLUMNS[column].1.to_owned()));
        text.extend(rows.iter().map(|row| line(&|column| padded(&row[column]))));
    }
    let names = clean.iter().map(|view| code(view.root)).collect::<Vec<_>>().join(", ");
    text += &match clean.len() {
        0 => String::new(),
        1..=5 => format!("\nNo changes in {names}."),
        many => format!("\n<details><summary>No changes in {many} roots</summary>\n\n{names}\n\n</details>"),
    };
    text.trim().to_owned()
}

fn rows(group: &[(Vec<String>, &RootView<'_>)], links: Option<&Links>) -> Vec<Vec<String>> {
    let row = |name: String| [vec![name], group[0].0.clone()].concat();
    if group.len() > MAX_UNGROUPED {
        let names = group.iter().map(|(_, view)| cell(view.root)).collect::<Vec<_>>().join(", ");
        let each = if group[0].1.shown().is_some() { "Each of " } else { "" };
        return vec![row(format!("<details><summary>{each}{} roots</summary>{names}</details>", group.len()))];
    }
    let name = |view: &RootView<'_>| match links.zip(view.run) {
        Some((links, run)) => format!("[{}]({})", cell(view.root), links.run_url(run)),
        None => cell(view.root),
    };
    group.iter().map(|(_, view)| row(name(view))).collect()
}

/// Returns the row's cells after the root's name.
fn cells(view: &RootView<'_>, spelling: Spelling<'_>) -> Vec<String> {
    let counts = view.shown().map(|shown| shown.plan.counts().clone()).unwrap_or_default();
    let number = |action| match counts.count(action) {
        0 => String::new(),
        some if matches!(action, Action::Replace | Action::Destroy) => format!("**{some}**"),
        some => some.to_string(),
    };
    let others = [(Action::Forget, "to forget"), (Action::Read, "to read"), (Action::Invoke, "to invoke")]
        .map(|(action, words)| (counts.count(action), format!("{} {words}", counts.count(action))));
    let others =
        others.into_iter().chain([(counts.count(Action::Output), count(counts.count(Action::Output), "output"))]);
    let others: Vec<_> = others.filter(|(number, _)| *number > 0).map(|(_, words)| words).collect();
    let numbers =
        [Action::Add, Action::Change, Action::Replace, Action::Destroy, Action::Import, Action::Move].map(number);
    let environment = view.environment.as_ref().map(cell).unwrap_or_default();
    [vec![environment], numbers.into(), vec![others.join(", "), view.checks.clone(), note(view, spelling)]].concat()
}

/// Returns what is unusual about the root's plan. What changes with approvals and applies is at the comment's top.
fn note(view: &RootView<'_>, spelling: Spelling<'_>) -> String {
    match view.line {
        RootLine::Planned(shown) if matches!(shown.next, NextStep::Blocked(_)) => "⛔ Blocked".to_owned(),
        RootLine::Planned(shown) => {
            shown.held_by.as_ref().map(|holder| format!("Held by {}", spelling.subject(holder))).unwrap_or_default()
        }
        RootLine::WithdrawnPlan { .. } => "No longer current".to_owned(),
        RootLine::Queued(None) => "⏳ Queued".to_owned(),
        RootLine::Queued(Some(wait)) => format!("⏳ Waits for {}", wait_phrase(wait, spelling)),
        RootLine::Postponed { .. } => "⏳ Waits for the end of an outage".to_owned(),
        RootLine::Running => "⏳ Planning".to_owned(),
        RootLine::PlanFailed { .. } => "❌ **Plan failed**".to_owned(),
        RootLine::Deferred { .. } | RootLine::ReadsChangedOutput { .. } => "Waits for the layer below".to_owned(),
        RootLine::Withdrawn(_) => "Stopped".to_owned(),
        RootLine::Unused(_) => "Not in use".to_owned(),
        RootLine::Moved => "Moved".to_owned(),
        _ => "❌ **Not planned**".to_owned(),
    }
}
