//! The color and the few words that stand for the status of a root or a run.

use jiff::Timestamp;

use super::{Markup, markup::plain_text, since};
use crate::{
    domain::{
        records::{InventoryStatus, RootEntry, RootLine, RootStatus, Run, RunKind, RunRecord, RunResult, RunState},
        terraform::PlanSummary,
    },
    render::{
        Spelling, capitalized, checks,
        markdown::code,
        root_line::{describe_root, plain_counts},
        waits::wait_sentence,
    },
};

/// Each variant is a class in the style sheet.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Color {
    Plain,
    Good,
    Busy,
    Warning,
    Bad,
}

impl From<InventoryStatus> for Color {
    fn from(status: InventoryStatus) -> Self {
        match status {
            InventoryStatus::Failed => Self::Bad,
            InventoryStatus::Behind => Self::Warning,
            InventoryStatus::Ahead => Self::Busy,
            InventoryStatus::Unknown => Self::Plain,
            InventoryStatus::Current => Self::Good,
        }
    }
}

pub(super) fn of_entry(entry: &RootEntry) -> (Color, String) {
    let (color, words) = match &entry.status {
        RootStatus::Planned(plan) => match &plan.summary {
            PlanSummary::Changes(counts) if counts.0.is_empty() && !plan.has_json() => (Color::Plain, "See the output"),
            PlanSummary::Changes(counts) => {
                return (if counts.destroys() { Color::Bad } else { Color::Plain }, plain_counts(counts));
            }
            PlanSummary::NoChanges => (Color::Good, "No changes"),
        },
        RootStatus::Unplanned => (Color::Plain, "Not planned"),
        RootStatus::Planning(_) => (Color::Busy, "Planning"),
        RootStatus::PlanFailed => (Color::Bad, "Plan failed"),
        RootStatus::InCycle(_) => (Color::Bad, "In a cycle"),
        RootStatus::Deferred(_) => (Color::Plain, "Deferred"),
        RootStatus::Applying(_) => (Color::Busy, "Applying"),
        RootStatus::Applied => (Color::Good, "Applied"),
        RootStatus::PartlyApplied => (Color::Warning, "Partly applied"),
        RootStatus::ApplyFailed => (Color::Bad, "Apply failed"),
        RootStatus::Interrupted(_) => (Color::Bad, "Interrupted"),
        RootStatus::Skipped => (Color::Plain, "Skipped"),
        RootStatus::Moved => (Color::Good, "Moved"),
        RootStatus::Unused => (Color::Plain, "Not in use"),
    };
    (color, words.to_owned())
}

/// A run that is in the queue.
pub(super) struct RunStatus {
    pub color: Color,
    pub word: &'static str,
    /// The sentence that says what the run waits for, if it does.
    pub why: Markup,
    /// The sentence that says who has asked for the run, and when.
    pub asked: Markup,
}

pub(super) fn of_queued(run: &Run, spelling: Spelling<'_>, now: Timestamp) -> RunStatus {
    let (color, word, why) = match &run.run_state {
        RunState::Queued(None) => (Color::Plain, "Queued", String::new()),
        RunState::Queued(Some(why)) => (Color::Warning, "Waiting", wait_sentence(why, spelling)),
        RunState::Postponed { .. } => {
            (Color::Warning, "Waiting", "The run is retried automatically after an outage.".to_owned())
        }
        RunState::Working(_) => (Color::Busy, "Running", String::new()),
        RunState::Applying { .. } => (Color::Busy, "Applying", String::new()),
        RunState::Stopping(_) => (Color::Plain, "Stopping", String::new()),
    };
    let by =
        run.request.by.as_ref().map_or("In the queue since".to_owned(), |by| format!("Asked for by {} at", code(by)));
    RunStatus {
        color,
        word,
        why: Markup::inline(&why),
        asked: Markup::inline(&format!("{by} {}.", since(run.request.at, now))),
    }
}

/// The result of a run that has left the queue. A plan keeps its counts after it has been replaced.
pub(super) fn of_ended(run: &RunRecord, result: &RunResult, spelling: Spelling<'_>) -> (Color, String) {
    let line = match result {
        RunResult::Overwritten => return (Color::Plain, "Followed by a later run".to_owned()),
        RunResult::Checks(target, progress) => {
            let root_checks = [(*target, progress.clone())].into();
            let color = match (checks::any_blocks(&root_checks), checks::has_news(&root_checks)) {
                (true, _) => Color::Bad,
                (false, true) => Color::Plain,
                (false, false) => Color::Good,
            };
            return (color, capitalized(&plain_text(&checks::summary(&root_checks))));
        }
        RunResult::Line(RootLine::WithdrawnPlan { shown, .. }) => &RootLine::Planned(shown.clone()),
        RunResult::Line(line) => line,
    };
    let color = match line {
        RootLine::Applied { .. } | RootLine::LockRemoved => Color::Good,
        RootLine::PlanFailed { .. }
        | RootLine::ApplyFailed { .. }
        | RootLine::Interrupted { .. }
        | RootLine::LockKept { .. } => Color::Bad,
        RootLine::Refused(_) | RootLine::NotYet(_) | RootLine::NotStarted(_) | RootLine::Replanned { .. } => {
            Color::Warning
        }
        _ => Color::Plain,
    };
    (color, plain_text(&describe_root(&run.root, line, spelling).result))
}

pub(super) fn run_kind(kind: RunKind) -> &'static str {
    match kind {
        RunKind::Plan => "Plan",
        RunKind::Apply => "Apply",
        RunKind::ForceUnlock => "Force-unlock",
        RunKind::CheckCode => "Code checks",
        RunKind::CheckPlan => "Plan checks",
        RunKind::Scan => "Scan for drift",
    }
}
