//! The title and the notes of a plan comment.

use super::{RootView, group_by};
use crate::{
    domain::{
        records::{NextStep, RootLine},
        terraform::{ChangeCounts, Unclaimed},
    },
    render::{
        Spelling, count,
        markdown::{code, code_list},
        root_line::{describe_root, next_step, plain_counts, plan_notes},
    },
};

pub fn verdict(views: &[RootView<'_>], unclaimed: &Unclaimed) -> String {
    let count_where = |matches: fn(&&RootView<'_>) -> bool| views.iter().filter(matches).count();
    let all_counts: Vec<_> = views
        .iter()
        .filter_map(|view| view.shown())
        .filter(|shown| shown.plan.has_changes())
        .map(|shown| shown.plan.counts())
        .collect();
    let sum: ChangeCounts = all_counts.iter().flat_map(|counts| counts.0.clone()).collect();
    let failed = count_where(|view| view.has_failed());
    let blocked = count_where(|view| view.is_blocked);
    let unfinished =
        count_where(|view| matches!(view.line, RootLine::Queued(_) | RootLine::Running | RootLine::Postponed { .. }));

    let changes = match all_counts.len() {
        0 => None,
        _ if sum.0.is_empty() => Some("see its output".to_owned()),
        1 if failed + unfinished == 0 => Some(plain_counts(&sum)),
        several => Some(format!("{} in {}", plain_counts(&sum), count(several, "root"))),
    };
    let phrases = [
        (failed > 0).then(|| format!("{} failed to plan", count(failed, "root"))),
        (blocked > 0).then(|| "blocked by checks".to_owned()),
        changes,
        unclaimed.keeps_apply_pending().then(|| format!("{} in no plan", count(unclaimed.settings.len(), "file"))),
        (unfinished > 0).then(|| format!("{} to go", count(unfinished, "root"))),
    ];
    let sign = [(sum.destroys(), "⚠️ "), (failed > 0, "❌ "), (blocked > 0, "⛔ "), (unfinished > 0, "⏳ ")]
        .into_iter()
        .find(|(applies, _)| *applies);
    match phrases.into_iter().flatten().collect::<Vec<_>>().join("; ") {
        _ if views.iter().all(|view| view.is_clean() || view.is_unused())
            && blocked == 0
            && !unclaimed.keeps_apply_pending() =>
        {
            let has_warnings = views.iter().any(|view| !view.warnings().is_empty());
            if has_warnings { "no changes, with warnings" } else { "no changes" }.to_owned()
        }
        text if text.is_empty() => "nothing to apply yet".to_owned(),
        text => format!("{}{text}", sign.map_or("", |(_, sign)| sign)),
    }
}

/// Returns the notes about one root. The comment's top has the next step, but only for one root at a time.
fn root_notes(view: &RootView<'_>, spelling: Spelling<'_>) -> Vec<String> {
    match view.line {
        RootLine::Planned(shown) => {
            let obstacle = next_step(view.root, shown, spelling).filter(|_| matches!(shown.next, NextStep::Blocked(_)));
            obstacle.into_iter().chain(plan_notes(view.root, shown, spelling)).collect()
        }
        RootLine::PlanFailed { .. } => Vec::new(),
        other => describe_root(view.root, other, spelling).notes,
    }
}

/// Lists each distinct note once.
pub fn notes(views: &[RootView<'_>], spelling: Spelling<'_>) -> String {
    let notes = views.iter().flat_map(|view| root_notes(view, spelling).into_iter().map(move |note| (note, view)));
    group_by(notes, |(note, _)| note.clone()).iter().map(|group| bullet(group, views)).collect::<Vec<_>>().join("\n")
}

/// Returns a list item that names the group's roots, or their environments if the group has all their roots.
fn bullet(group: &[(String, &RootView<'_>)], all: &[RootView<'_>]) -> String {
    let sentence = &group[0].0;
    let environments = group_by(group.iter().map(|(_, view)| &view.environment), |name| *name);
    let is_whole = |members: &Vec<&Option<_>>| {
        members[0].is_some()
            && members.len() == all.iter().filter(|view| view.environment == *members[0] && !view.is_clean()).count()
    };
    if group.len() == all.len() {
        format!("- {sentence}")
    } else if group.len() > 1 && environments.iter().all(is_whole) {
        format!(
            "- In {}: {sentence}",
            environments.iter().flat_map(|members| members[0]).map(code).collect::<Vec<_>>().join(", ")
        )
    } else {
        format!("- {}: {sentence}", code_list(group.iter().map(|(_, view)| view.root)))
    }
}
