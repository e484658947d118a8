//! What follows a round's table. It takes what room is left, in the order of danger, and cuts only between resources.

use super::{Part, group_by};
use crate::{
    domain::{
        base::truncate_middle,
        records::{RootLine, ShownPlan},
        terraform::{Action, BlockKind, DestructiveChange, PlanBlock, ReplaceReason},
    },
    render::{
        count,
        markdown::{code, code_list, diff, fenced, fenced_as},
    },
};

/// Changes are shown unfolded while all of them together are this short.
const UNFOLDED_BYTES: usize = 1500;
/// What a heading, a fold and a fence take beside their names and text.
const FRAME_BYTES: usize = 120;
const SHORTEST_ERROR: usize = 600;

/// Roots with the same plan.
struct Alike<'a> {
    name: String,
    shown: &'a ShownPlan,
}

struct Room {
    left: usize,
    has_cut: bool,
}

impl Room {
    fn take(&mut self, bytes: usize) -> bool {
        let fits = bytes <= self.left;
        (self.left, self.has_cut) = (if fits { self.left - bytes } else { self.left }, self.has_cut || !fits);
        fits
    }

    fn fit(&mut self, text: String) -> Option<String> {
        (!text.is_empty() && self.take(text.len() + 2)).then_some(text)
    }

    /// Takes turns among the lists, so that a long one starves no other. Returns how many of each fit.
    fn share(&mut self, lists: &[(&str, Vec<&PlanBlock>)]) -> Vec<usize> {
        let mut taken = vec![0; lists.len()];
        for turn in 0..lists.iter().map(|(_, blocks)| blocks.len()).max().unwrap_or_default() {
            for ((name, blocks), taken) in lists.iter().zip(&mut taken).filter(|(_, taken)| **taken == turn) {
                let frame = if turn == 0 { name.len() + FRAME_BYTES } else { 0 };
                // A run of backticks makes the fence longer, and a remark has a fence of its own.
                let cost = |block: &&PlanBlock| {
                    frame
                        + block.text.len()
                        + 2 * block.text.matches('`').count()
                        + if block.kind == BlockKind::Remark { 40 } else { 2 }
                };
                *taken += usize::from(blocks.get(turn).map(cost).is_some_and(|bytes| self.take(bytes)));
            }
        }
        taken
    }
}

/// `elsewhere` says where to find what is cut.
pub fn sections(parts: &[Part<'_>], checks: String, room: usize, elsewhere: &str) -> Vec<String> {
    let planned = parts.iter().filter(|part| !part.is_clean()).filter_map(|part| Some((part, part.shown()?)));
    let groups = group_by(planned, |(_, shown)| (shown.outline.diff_digest.clone(), shown.highlights.clone()));
    let groups: Vec<_> = groups
        .iter()
        .map(|group| Alike { name: name(&group.iter().map(|(part, _)| *part).collect::<Vec<_>>()), shown: group[0].1 })
        .collect();
    let mut room = Room {
        left: room.saturating_sub(3 * FRAME_BYTES),
        has_cut: groups.iter().any(|group| group.shown.outline.omitted > 0),
    };

    let share =
        room.left / 2 / groups.iter().filter(|group| !group.shown.highlights.destructive.is_empty()).count().max(1);
    let lists: Vec<_> = groups.iter().map(|group| list_dangers(group, share, &mut room)).collect();
    let failures = failures(parts, &mut room);
    let checks = room.fit(checks);
    let warnings = warnings_without_changes(parts, &mut room);
    let hints: Vec<_> = groups.iter().map(|group| room.fit(hints(group.shown))).collect();
    let mut pick = |is_one: fn(&PlanBlock) -> bool| {
        let lists: Vec<(&str, Vec<_>)> = groups
            .iter()
            .map(|group| (&*group.name, group.shown.outline.blocks.iter().filter(|block| is_one(block)).collect()))
            .collect();
        let taken = room.share(&lists);
        lists
            .into_iter()
            .zip(taken)
            .map(|((_, blocks), taken)| (blocks.len() - taken, blocks[..taken].to_vec()))
            .collect::<Vec<_>>()
    };
    let destroyed = pick(PlanBlock::destroys);
    let routine = pick(|block| !block.destroys() && matches!(block.kind, BlockKind::Change(_) | BlockKind::Remark));
    let drifted = pick(|block| block.kind == BlockKind::Drift);

    let dangers =
        groups.iter().zip(lists).zip(hints).zip(&destroyed).filter_map(|(((group, list), hints), (_, blocks))| {
            let parts: Vec<_> =
                [list, hints, Some(blocks_of(blocks))].into_iter().flatten().filter(|part| !part.is_empty()).collect();
            (!parts.is_empty()).then(|| format!("{}\n\n{}", group.name, parts.join("\n\n")))
        });
    let is_short =
        routine.iter().flat_map(|(_, blocks)| blocks).map(|block| block.text.len()).sum::<usize>() <= UNFOLDED_BYTES;
    let folds = |picked: &[(usize, Vec<&PlanBlock>)], is_open: bool| -> Vec<String> {
        let listed = groups.iter().zip(picked).filter(|(_, (_, blocks))| !blocks.is_empty());
        listed
            .map(|(group, (cut, blocks))| fold(&group.name, blocks, cut + group.shown.outline.omitted, is_open))
            .collect()
    };
    let title = if parts.iter().any(Part::destroys) { "⚠️ Destroyed or replaced" } else { "⚠️ Worth a look" };
    vec![
        section(title, dangers.collect()),
        section("❌ Failed", failures),
        checks.unwrap_or_default(),
        section("⚠️ Warnings, where nothing changes", warnings),
        section("Changes", folds(&routine, is_short)),
        section("Changed outside, and not by this pull request", folds(&drifted, false)),
        if room.has_cut { format!("Not all fits in one comment, so some is cut: {elsewhere}.") } else { String::new() },
    ]
}

fn section(title: &str, parts: Vec<String>) -> String {
    if parts.is_empty() { String::new() } else { format!("#### {title}\n\n{}", parts.join("\n\n")) }
}

fn name(group: &[&Part<'_>]) -> String {
    match group {
        [only] => format!("**{}**", code(only.root)),
        _ => format!(
            "**The same in {} roots**, such as {}",
            group.len(),
            code_list(group.iter().take(2).map(|part| part.root))
        ),
    }
}

fn fold(name: &str, blocks: &[&PlanBlock], cut: usize, is_open: bool) -> String {
    let resources = blocks.iter().filter(|block| !block.address.is_empty()).count();
    let summary = if resources == 0 { "Output".to_owned() } else { count(resources, "resource") };
    let cut = if cut == 0 { String::new() } else { format!(", and {cut} cut") };
    format!(
        "{name}\n\n<details{}><summary>{summary}{cut}</summary>\n\n{}\n\n</details>",
        if is_open { " open" } else { "" },
        blocks_of(blocks)
    )
}

fn blocks_of(blocks: &[&PlanBlock]) -> String {
    let one = |run: &[&PlanBlock]| {
        let text = run.iter().map(|block| block.text.as_str()).collect::<Vec<_>>().join("\n\n");
        if run[0].kind == BlockKind::Remark { fenced(&text) } else { diff(&text) }
    };
    blocks
        .chunk_by(|one, other| (one.kind == BlockKind::Remark) == (other.kind == BlockKind::Remark))
        .map(one)
        .collect::<Vec<_>>()
        .join("\n\n")
}

/// The first, and more while they take less than `share`.
fn list_dangers(group: &Alike<'_>, share: usize, room: &mut Room) -> Option<String> {
    let dangers = &group.shown.highlights.destructive;
    if (dangers.is_empty() && group.shown.highlights.removed_outputs.is_empty())
        || !room.take(group.name.len() + FRAME_BYTES)
    {
        return None;
    }
    let floor = room.left.saturating_sub(share);
    let mut lines: Vec<_> =
        dangers.iter().map(danger).map_while(|line| if room.left >= floor { room.fit(line) } else { None }).collect();
    let counts = group.shown.plan.counts();
    let all = counts.count(Action::Destroy) + counts.count(Action::Replace);
    let more = all.max(dangers.len()) - lines.len();
    room.has_cut |= more > 0;
    lines.extend((more > 0).then(|| format!("- and {more} more")));
    Some(lines.join("\n"))
}

fn danger(DestructiveChange { address, replaced }: &DestructiveChange) -> String {
    let cause = match replaced {
        None => return format!("- **Destroy** {}", code(address)),
        Some(ReplaceReason::Attributes(names)) => format!(", forced by {}", code_list(names)),
        Some(ReplaceReason::Tainted) => ", because it is tainted".to_owned(),
        Some(ReplaceReason::Requested) => ", because `-replace` names it".to_owned(),
        Some(ReplaceReason::Triggered) => ", because of its `replace_triggered_by`".to_owned(),
        Some(ReplaceReason::Unknown) => String::new(),
    };
    format!("- **Replace** {}{cause}", code(address))
}

fn hints(shown: &ShownPlan) -> String {
    let moved =
        shown.highlights.renames.iter().map(|(from, to)| format!("moved {{\n  from = {from}\n  to   = {to}\n}}"));
    let moved = Some(moved.collect::<Vec<_>>().join("\n\n")).filter(|blocks| !blocks.is_empty());
    let rename = moved.map(|blocks| {
        format!(
            "💡 It looks as if {} was only renamed. To keep it, add this to the root and push:\n\n{}",
            code_list(shown.highlights.renames.iter().map(|(from, _)| from)),
            fenced_as("hcl", &blocks)
        )
    });
    let missed = shown.highlights.removed_outputs.iter().map(|(name, readers)| {
        format!(
            "💡 The output {} is removed, and is still read by {}, whose next plan would fail.",
            code(name),
            code_list(readers)
        )
    });
    rename.into_iter().chain(missed).collect::<Vec<_>>().join("\n\n")
}

/// A plan with changes has its warnings among those.
fn warnings_without_changes(parts: &[Part<'_>], room: &mut Room) -> Vec<String> {
    let warned = parts.iter().filter(|part| part.is_clean()).map(|part| (part, part.warnings()));
    let groups = group_by(warned.filter(|(_, text)| !text.is_empty()), |(_, text)| text.clone());
    quotes(&groups, room.left / 4, room)
}

fn failures(parts: &[Part<'_>], room: &mut Room) -> Vec<String> {
    let failed = parts
        .iter()
        .filter_map(|part| if let RootLine::PlanFailed { text } = part.line { Some((part, text)) } else { None });
    quotes(&group_by(failed, |(_, text)| *text), room.left / 2, room)
}

/// Each group's text under its roots' names. The groups share `bytes` evenly.
fn quotes<T: AsRef<str>>(groups: &[Vec<(&Part<'_>, T)>], bytes: usize, room: &mut Room) -> Vec<String> {
    let share = (bytes / groups.len().max(1)).max(SHORTEST_ERROR);
    let quote = |group: &Vec<(&Part<'_>, T)>| {
        let text = group[0].1.as_ref();
        room.has_cut |= text.len() > share;
        room.fit(format!(
            "{}\n\n{}",
            name(&group.iter().map(|(part, _)| *part).collect::<Vec<_>>()),
            fenced(&truncate_middle(text, share))
        ))
    };
    groups.iter().filter_map(quote).collect()
}
