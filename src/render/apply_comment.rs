//! The comment for a round of applies, force-unlocks or drift scans. It always fits the forge's size limit.

use askama::Template;

use super::{
    CommentContext, MAX_COMMENT_BYTES, group_by,
    markdown::{cell, code, code_list, fence_bytes, fenced, whole_lines},
    root_line::{Output, RootText, describe_root},
};
use crate::domain::{
    base::{Login, Sha, truncate_middle},
    command::ApplyMode,
    records::{Report, ReportHeading},
    terraform::RootId,
};

/// Beyond this many roots, the rows have no links, because one link takes as many bytes as several rows.
pub const MAX_LINKS: usize = 40;
const NOTES_BYTES: usize = 12_000;
/// An upper bound for the bytes that the template puts around one output.
const OVERHEAD_BYTES: usize = 100;
/// An output is left out rather than cut to less than this.
const MIN_OUTPUT_BYTES: usize = 400;
/// Outputs are shown unfolded while all of them together are this short.
const UNFOLDED_BYTES: usize = 6000;

#[derive(Template)]
#[template(path = "apply_comment.md", config = "src/render/askama.toml", escape = "none")]
struct ApplyComment<'a> {
    title: &'a str,
    rows: Vec<(String, String)>,
    checks: String,
    notes: String,
    logs_hint: String,
    outputs: Vec<Section>,
    is_shortened: bool,
    is_unfolded: bool,
}

struct Section {
    root: String,
    block: String,
}

pub fn title(head: &Sha, mode: &ApplyMode, by: Option<&Login>) -> String {
    let (head, by) = (code(head.short()), by.map(|by| format!(", asked for by {}", code(by))).unwrap_or_default());
    match mode {
        ApplyMode::Once => format!("Apply of {head}"),
        ApplyMode::WhenReady => format!("Apply of {head} when ready{by}"),
        ApplyMode::Emergency(reason) => format!("🚨 Emergency apply of {head}{by}\n\n**Reason:** {}", code(reason)),
    }
}

pub fn render(
    title: &str,
    Report { heading, lines, checks, runs: ids, witness, .. }: &Report,
    code_url: &str,
    context: &CommentContext<'_>,
) -> askama::Result<String> {
    let links = context.links.as_ref();
    let name = |root: &RootId| match links.zip(ids.get(root)) {
        Some((links, run)) if lines.len() <= MAX_LINKS => format!("[{}]({})", cell(root), links.run_url(*run)),
        _ => cell(root),
    };
    let spelling = match heading {
        ReportHeading::Applies { mode: ApplyMode::Emergency(_), .. } => context.spelling().for_emergency(),
        _ => context.spelling(),
    };
    let spelling_for = |root| match heading {
        ReportHeading::Applies { must_be_named, .. } if must_be_named.contains(root) => spelling.for_named_root(root),
        _ => spelling,
    };
    let texts: Vec<_> =
        lines.iter().map(|(root, line)| (root, describe_root(root, line, spelling_for(root)))).collect();
    let mut comment = ApplyComment {
        title,
        rows: texts.iter().map(|(root, root_text)| (name(root), root_text.result.clone())).collect(),
        checks: super::checks::section(checks, code_url, context.spelling()),
        notes: whole_lines(&notes(&texts), NOTES_BYTES),
        logs_hint: links.map_or("An operator can print the logs with `plangate log`".to_owned(), |links| {
            format!("The [logs]({}) have the rest", links.subject_url())
        }),
        outputs: Vec::new(),
        is_shortened: true,
        is_unfolded: false,
    };
    let outputs: Vec<_> =
        texts.iter().filter_map(|(root, root_text)| Some((code(root), root_text.output.as_ref()?))).collect();
    let witness =
        witness.as_ref().map(|witness| format!("\n\n<sub>Audit record {}</sub>", code(witness))).unwrap_or_default();
    let room = MAX_COMMENT_BYTES - witness.len();
    let shares = allocate_bytes(room.saturating_sub(comment.render()?.len()), &outputs);
    comment.is_shortened =
        outputs.len() > 1 && outputs.iter().zip(&shares).any(|((_, output), share)| *share < output.text.len());
    comment.is_unfolded = shares.iter().sum::<usize>() <= UNFOLDED_BYTES;
    comment.outputs = (outputs.into_iter().zip(shares).filter(|(_, share)| *share > 0))
        .map(|((root, output), share)| Section { root, block: fenced(&truncate_middle(&output.text, share)) })
        .collect();
    // This cuts only when the table alone is too long. No output is included then, so no code block can be left open.
    Ok(whole_lines(comment.render()?.trim_end(), room) + &witness)
}

/// Lists each distinct note once. A note names its roots, unless it applies to all of them.
fn notes(texts: &[(&RootId, RootText<'_>)]) -> String {
    let all = texts.iter().flat_map(|(root, root_text)| root_text.notes.iter().map(move |note| (*root, note)));
    let sentence = |group: &Vec<(&RootId, &String)>| {
        let note = group[0].1;
        if group.len() == texts.len() {
            format!("- {note}")
        } else {
            format!("- {}: {note}", code_list(group.iter().map(|(root, _)| root)))
        }
    };
    group_by(all, |(_, note)| *note).iter().map(sentence).collect::<Vec<_>>().join("\n")
}

/// Returns how many bytes of each output to show. Short outputs are shown whole, and long ones share the rest evenly.
fn allocate_bytes(mut budget: usize, outputs: &[(String, &Output<'_>)]) -> Vec<usize> {
    let mut shares = vec![0; outputs.len()];
    let mut by_urgency: Vec<_> = outputs.iter().enumerate().collect();
    by_urgency.sort_by_key(|(_, (_, output))| !output.is_urgent);
    let mut included = Vec::new();
    for (index, (root, output)) in by_urgency {
        let least = output.text.len().min(MIN_OUTPUT_BYTES);
        if let Some(left) = budget.checked_sub(least + root.len() + OVERHEAD_BYTES + fence_bytes(&output.text)) {
            budget = left;
            shares[index] = least;
            included.push((output.text.len() - least, index));
        }
    }
    included.sort_unstable();
    for (served, (wanted, index)) in included.iter().enumerate() {
        let extra = (*wanted).min(budget / (included.len() - served));
        shares[*index] += extra;
        budget -= extra;
    }
    shares
}
