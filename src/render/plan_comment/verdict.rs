//! The first lines of a round's comment.

use super::{Part, group_by};
use crate::{
    domain::{
        records::RootLine,
        terraform::{ChangeCounts, Unclaimed},
    },
    render::{
        count,
        markdown::{code, code_list},
        root_line::{describe_root, next_step, planned, remarks},
    },
};

pub fn verdict(parts: &[Part<'_>], unclaimed: &Unclaimed) -> String {
    let number = |is_one: fn(&&Part<'_>) -> bool| parts.iter().filter(is_one).count();
    let tallies: Vec<_> = parts
        .iter()
        .filter_map(|part| part.shown())
        .filter(|shown| shown.plan.has_changes())
        .map(|shown| shown.plan.counts())
        .collect();
    let sum: ChangeCounts = tallies.iter().flat_map(|counts| counts.0.clone()).collect();
    let (failed, blocked) = (number(|part| part.has_failed()), number(|part| part.is_blocked));
    let unfinished =
        number(|part| matches!(part.line, RootLine::Queued(_) | RootLine::Running | RootLine::Postponed { .. }));

    let changes = match tallies.len() {
        0 => None,
        _ if sum.0.is_empty() => Some("see its output".to_owned()),
        1 if failed + unfinished == 0 => Some(planned(&sum).replace("**", "")),
        several => Some(format!("{} in {}", planned(&sum).replace("**", ""), count(several, "root"))),
    };
    let said = [
        (failed > 0).then(|| format!("{} failed to plan", count(failed, "root"))),
        (blocked > 0).then(|| "blocked by checks".to_owned()),
        changes,
        unclaimed.keeps_apply_pending().then(|| format!("{} in no plan", count(unclaimed.settings.len(), "file"))),
        (unfinished > 0).then(|| format!("{} to go", count(unfinished, "root"))),
    ];
    let sign = [(sum.destroys(), "⚠️ "), (failed > 0, "❌ "), (blocked > 0, "⛔ "), (unfinished > 0, "⏳ ")]
        .into_iter()
        .find(|(applies, _)| *applies);
    match said.into_iter().flatten().collect::<Vec<_>>().join("; ") {
        _ if parts.iter().all(|part| part.is_clean() || part.is_unused())
            && blocked == 0
            && !unclaimed.keeps_apply_pending() =>
        {
            let has_warnings = parts.iter().any(|part| !part.warnings().is_empty());
            if has_warnings { "no changes, with warnings" } else { "no changes" }.to_owned()
        }
        text if text.is_empty() => "nothing to apply yet".to_owned(),
        text => format!("{}{text}", sign.map_or("", |(_, sign)| sign)),
    }
}

/// For a root with a plan, what opens the gate. For any other, all that there is to say.
fn step(part: &Part<'_>) -> Option<String> {
    match part.line {
        _ if part.is_blocked && !part.has_failed() => {
            Some("A check blocks the apply: see below, and push a fix.".to_owned())
        }
        RootLine::Planned(shown) => next_step(part.root, &shown.next, shown.change),
        RootLine::Queued(None) | RootLine::Running => Some("This comment is updated as the plans finish.".to_owned()),
        _ if part.is_unused() => None,
        other => describe_root(part.root, other).notes.into_iter().next(),
    }
}

pub fn next_steps(parts: &[Part<'_>], unclaimed: &Unclaimed) -> String {
    let steps = group_by(parts.iter().filter_map(|part| Some((step(part)?, part))), |(step, _)| step.clone());
    match &steps[..] {
        [] if unclaimed.keeps_apply_pending() => String::new(),
        [] => "**Next:** There is nothing to apply.".to_owned(),
        [only] => format!("**Next:** {}", only[0].0),
        _ => format!("**Next:**\n\n{}", steps.iter().map(|group| bullet(group, parts)).collect::<Vec<_>>().join("\n")),
    }
}

/// Each sentence once.
pub fn notes(parts: &[Part<'_>]) -> String {
    let planned = parts.iter().filter_map(|part| Some((part.shown()?, part)));
    let notes = planned.flat_map(|(shown, part)| remarks(shown).into_iter().map(move |note| (note, part)));
    let unused = parts
        .iter()
        .filter(|part| part.is_unused())
        .map(|part| (describe_root(part.root, part.line).notes.concat(), part));
    group_by(notes.chain(unused), |(note, _)| note.clone())
        .iter()
        .map(|group| bullet(group, parts))
        .collect::<Vec<_>>()
        .join("\n")
}

/// With the roots that it is about, or their environments if it is about all of those.
fn bullet(group: &[(String, &Part<'_>)], all: &[Part<'_>]) -> String {
    let (sentence, environments) =
        (&group[0].0, group_by(group.iter().map(|(_, part)| &part.environment), |name| *name));
    let is_whole = |own: &Vec<&Option<_>>| {
        own[0].is_some()
            && own.len() == all.iter().filter(|part| part.environment == *own[0] && !part.is_clean()).count()
    };
    if group.len() == all.len() {
        format!("- {sentence}")
    } else if group.len() > 1 && environments.iter().all(is_whole) {
        format!(
            "- In {}: {sentence}",
            environments.iter().flat_map(|own| own[0]).map(code).collect::<Vec<_>>().join(", ")
        )
    } else {
        format!("- {}: {sentence}", code_list(group.iter().map(|(_, part)| part.root)))
    }
}
