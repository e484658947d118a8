//! The comment for a round of applies, laid out so that it always fits.

use std::collections::BTreeMap;

use askama::Template;

use super::{
    CommentContext, MAX_COMMENT_BYTES, addressed,
    markdown::{cell, code, code_list, fence_bytes, fenced, whole_lines},
    root_line::{Output, RootText, describe_root},
};
use crate::domain::{base::truncate_middle, records::Report, terraform::RootId};

/// A link costs as much as several rows.
pub const MOST_LINKS: usize = 40;
const NOTES_BYTES: usize = 12_000;
/// What the template puts around one output, and more.
const FRAME_BYTES: usize = 100;
/// Less of an output than this is not worth showing.
const SMALLEST_OUTPUT: usize = 400;
/// Outputs are shown unfolded while all of them together are this short.
const UNFOLDED_BYTES: usize = 6000;

#[derive(Template)]
#[template(path = "apply_comment.md", config = "src/render/askama.toml", escape = "none")]
struct Runs<'a> {
    title: &'a str,
    rows: Vec<(String, String)>,
    checks: String,
    notes: String,
    elsewhere: String,
    outputs: Vec<Section>,
    is_shortened: bool,
    is_unfolded: bool,
}

struct Section {
    root: String,
    block: String,
}

pub fn render(
    title: &str,
    Report { lines, checks, runs: ids, .. }: &Report,
    code_url: &str,
    context: &CommentContext<'_>,
) -> askama::Result<String> {
    let (address, links) = (&context.config.commands.bot_name, context.links.as_ref());
    let name = |root: &RootId| match links.zip(ids.get(root)).filter(|_| lines.len() <= MOST_LINKS) {
        Some((links, run)) => format!("[{}]({})", cell(root), links.run(*run)),
        None => cell(root),
    };
    let texts: Vec<_> = lines.iter().map(|(root, line)| (root, describe_root(root, line))).collect();
    let mut runs = Runs {
        title,
        rows: texts.iter().map(|(root, root_text)| (name(root), root_text.result.clone())).collect(),
        checks: super::checks::section(checks, code_url, &addressed("`/approve_policies`", address)),
        notes: whole_lines(&addressed(&notes(&texts), address), NOTES_BYTES),
        elsewhere: links.map_or("An operator can print the logs with `plangate log`".to_owned(), |links| {
            format!("The [logs]({}) have the rest", links.pull())
        }),
        outputs: Vec::new(),
        is_shortened: true,
        is_unfolded: false,
    };
    let outputs: Vec<_> =
        texts.iter().filter_map(|(root, root_text)| Some((code(root), root_text.output.as_ref()?))).collect();
    let shares = share_out(MAX_COMMENT_BYTES.saturating_sub(runs.render()?.len()), &outputs);
    runs.is_shortened =
        outputs.len() > 1 && outputs.iter().zip(&shares).any(|((_, output), share)| *share < output.text.len());
    runs.is_unfolded = shares.iter().sum::<usize>() <= UNFOLDED_BYTES;
    runs.outputs = (outputs.into_iter().zip(shares).filter(|(_, share)| *share > 0))
        .map(|((root, output), share)| Section { root, block: fenced(&truncate_middle(&output.text, share)) })
        .collect();
    // Only a table that is too long by itself is cut here, and then there is no code block to cut into.
    Ok(whole_lines(runs.render()?.trim_end(), MAX_COMMENT_BYTES))
}

/// Each sentence once, with the roots that it is about unless that is all of them.
fn notes(texts: &[(&RootId, RootText<'_>)]) -> String {
    let mut about: BTreeMap<&str, (usize, Vec<&RootId>)> = BTreeMap::new();
    for (root, note) in texts.iter().flat_map(|(root, root_text)| root_text.notes.iter().map(move |note| (*root, note)))
    {
        let position = about.len();
        about.entry(note).or_insert((position, Vec::new())).1.push(root);
    }
    let mut about: Vec<_> = about.into_iter().collect();
    about.sort_by_key(|(_, (position, _))| *position);
    let sentence = |(note, (_, roots)): (&str, (usize, Vec<&RootId>))| match roots.len() == texts.len() {
        true => format!("- {note}"),
        false => format!("- {}: {note}", code_list(roots)),
    };
    about.into_iter().map(sentence).collect::<Vec<_>>().join("\n")
}

/// How many bytes of each output to show. Short ones get all they need, and long ones share the rest evenly.
fn share_out(mut room: usize, outputs: &[(String, &Output<'_>)]) -> Vec<usize> {
    let mut shares = vec![0; outputs.len()];
    let mut by_urgency: Vec<_> = outputs.iter().enumerate().collect();
    by_urgency.sort_by_key(|(_, (_, output))| !output.is_alarming);
    let mut admitted = Vec::new();
    for (index, (root, output)) in by_urgency {
        let least = output.text.len().min(SMALLEST_OUTPUT);
        if let Some(left) = room.checked_sub(least + root.len() + FRAME_BYTES + fence_bytes(&output.text)) {
            (room, shares[index]) = (left, least);
            admitted.push((output.text.len() - least, index));
        }
    }
    admitted.sort_unstable();
    for (served, (wanted, index)) in admitted.iter().enumerate() {
        let extra = (*wanted).min(room / (admitted.len() - served));
        shares[*index] += extra;
        room -= extra;
    }
    shares
}
