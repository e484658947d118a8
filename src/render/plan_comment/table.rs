//! A round's table. Roots with the same changes share a row, so that the odd one stands out.

use super::{Part, group_by};
use crate::{
    domain::{
        records::{NextStep, RootLine},
        rules::ApplyTrigger,
        terraform::Action,
    },
    render::{
        Links,
        apply_comment::MOST_LINKS,
        count,
        markdown::{cell, code},
        waits::wait_in_a_cell,
    },
};

/// Each with its alignment. The others are left out while they are empty.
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
    ("Waits for", "---"),
];
const ALWAYS: [usize; 6] = [0, 2, 3, 4, 5, 10];
/// Up to this many roots that are alike get a row each.
const FEW: usize = 3;

pub fn table(parts: &[Part<'_>], links: Option<&Links>) -> String {
    let (clean, listed): (Vec<_>, Vec<_>) =
        parts.iter().partition(|part| part.is_clean() && matches!(&*part.checks, "" | "passed"));
    let diff_digest =
        |part: &Part<'_>| part.shown().map(|shown| (shown.outline.diff_digest.clone(), shown.highlights.clone()));
    let groups = group_by(listed.into_iter().map(|part| (cells(part), part)), |(cells, part)| {
        (cells.clone(), diff_digest(part))
    });
    let links = links.filter(|_| {
        groups.iter().map(|group| if group.len() > FEW { 0 } else { group.len() }).sum::<usize>() <= MOST_LINKS
    });
    let rows: Vec<Vec<String>> = groups.iter().flat_map(|group| rows(group, links)).collect();

    let kept: Vec<_> = (0..COLUMNS.len())
        .filter(|column| ALWAYS.contains(column) || rows.iter().any(|row| !row[*column].is_empty()))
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
    let names = clean.iter().map(|part| code(part.root)).collect::<Vec<_>>().join(", ");
    text += &match clean.len() {
        0 => String::new(),
        1..=5 => format!("\nNo changes in {names}."),
        many => format!("\n<details><summary>No changes in {many} roots</summary>\n\n{names}\n\n</details>"),
    };
    text.trim().to_owned()
}

fn rows(group: &[(Vec<String>, &Part<'_>)], links: Option<&Links>) -> Vec<Vec<String>> {
    let row = |name: String| [vec![name], group[0].0.clone()].concat();
    if group.len() > FEW {
        let names = group.iter().map(|(_, part)| cell(part.root)).collect::<Vec<_>>().join(", ");
        let each = if group[0].1.shown().is_some() { "Each of " } else { "" };
        return vec![row(format!("<details><summary>{each}{} roots</summary>{names}</details>", group.len()))];
    }
    let name = |part: &Part<'_>| match links.zip(part.run) {
        Some((links, run)) => format!("[{}]({})", cell(part.root), links.run(run)),
        None => cell(part.root),
    };
    group.iter().map(|(_, part)| row(name(part))).collect()
}

/// All but the first.
fn cells(part: &Part<'_>) -> Vec<String> {
    let counts = part.shown().map(|shown| shown.plan.counts().clone()).unwrap_or_default();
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
    let environment = part.environment.as_ref().map(cell).unwrap_or_default();
    [vec![environment], numbers.into(), vec![others.join(", "), part.checks.clone(), waits_for(part)]].concat()
}

fn waits_for(part: &Part<'_>) -> String {
    let shown = match part.line {
        RootLine::Planned(shown) => shown,
        RootLine::Queued(None) => return "⏳ its turn".to_owned(),
        RootLine::Queued(Some(wait)) => return format!("⏳ {}", wait_in_a_cell(wait)),
        RootLine::Postponed { .. } => return "⏳ the end of an outage".to_owned(),
        RootLine::Running => return "⏳ its plan".to_owned(),
        RootLine::PlanFailed { .. } => return "❌ **Plan failed**".to_owned(),
        RootLine::Deferred { .. } => return "the layer below".to_owned(),
        RootLine::Withdrawn(_) => return "Stopped".to_owned(),
        RootLine::Unused(_) => return "Not in use".to_owned(),
        RootLine::Moved => return "Moved".to_owned(),
        _ => return "❌ **Not planned**".to_owned(),
    };
    let gate = match &shown.next {
        _ if part.is_blocked => "⛔ checks".to_owned(),
        NextStep::Nothing => "nothing".to_owned(),
        NextStep::Blocked(_) => "⛔ see above".to_owned(),
        NextStep::Apply { approvals: 0, trigger: ApplyTrigger::Comment, .. } => "the apply".to_owned(),
        NextStep::Apply { approvals: 0, .. } => "the merge".to_owned(),
        NextStep::Apply { approvals, .. } => count(*approvals, "approval"),
    };
    let others = part.after.iter().map(cell).chain(shown.held_by.iter().map(ToString::to_string));
    [gate].into_iter().chain(others).collect::<Vec<_>>().join(", ")
}
