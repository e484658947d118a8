//! The title, next steps and notes at the top of a plan comment.

use super::{RootView, group_by};
use crate::{
    domain::{
        records::RootLine,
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

/// Returns what to do next about one root: how to get its plan applied, or else why it has no plan.
fn step(view: &RootView<'_>, spelling: Spelling<'_>) -> Option<String> {
    match view.line {
        _ if view.is_blocked && !view.has_failed() => {
            Some("A check blocks the apply: see below, and push a fix.".to_owned())
        }
        RootLine::Planned(shown) => next_step(view.root, shown, spelling),
        RootLine::Queued(None) | RootLine::Running => Some("This comment is updated as the plans finish.".to_owned()),
        _ if view.is_unused() => None,
        other => describe_root(view.root, other, spelling).notes.into_iter().next(),
    }
}

pub fn next_steps(views: &[RootView<'_>], unclaimed: &Unclaimed, spelling: Spelling<'_>) -> String {
    let steps = group_by(views.iter().filter_map(|view| Some((step(view, spelling)?, view))), |(step, _)| step.clone());
    match &steps[..] {
        [] if unclaimed.keeps_apply_pending() => String::new(),
        [] => "**Next:** There is nothing to apply.".to_owned(),
        [only] => format!("**Next:** {}", only[0].0),
        _ => format!("**Next:**\n\n{}", steps.iter().map(|group| bullet(group, views)).collect::<Vec<_>>().join("\n")),
    }
}

/// Lists each distinct note once.
pub fn notes(views: &[RootView<'_>], spelling: Spelling<'_>) -> String {
    let planned = views.iter().filter_map(|view| Some((view.shown()?, view)));
    let notes = planned
        .flat_map(|(shown, view)| plan_notes(view.root, shown, spelling).into_iter().map(move |note| (note, view)));
    let unused = views
        .iter()
        .filter(|view| view.is_unused())
        .map(|view| (describe_root(view.root, view.line, spelling).notes.concat(), view));
    group_by(notes.chain(unused), |(note, _)| note.clone())
        .iter()
        .map(|group| bullet(group, views))
        .collect::<Vec<_>>()
        .join("\n")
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
