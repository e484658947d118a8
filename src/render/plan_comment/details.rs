//! The sections below the table of a plan comment. They share the remaining bytes, with the most dangerous served
//! first, and are cut only between resources.

use super::{RootView, group_by};
use crate::{
    domain::{
        base::truncate_middle,
        records::{RootLine, ShownPlan},
        terraform::{Action, BlockKind, DestructiveChange, PlanBlock, ReplaceReason},
    },
    render::{
        Spelling, count,
        markdown::{code, code_list, diff, fenced, fenced_as},
    },
};

/// Changes are shown unfolded while all of them together are this short.
const UNFOLDED_BYTES: usize = 1500;
/// An upper bound for the markup of one heading, `<details>` element and code fence.
const OVERHEAD_BYTES: usize = 120;
const MIN_QUOTE_BYTES: usize = 600;
/// A page has more room than a comment, but is read again every few seconds.
const PAGE_BYTES: usize = 400_000;
const FAILED_TITLE: &str = "❌ Failed";
const WARNINGS_TITLE: &str = "⚠️ Warnings in roots without changes";

/// Roots with the same plan.
struct PlanGroup<'a> {
    name: String,
    shown: &'a ShownPlan,
}

/// The bytes that are left in the comment, and whether anything has been cut for lack of them.
struct ByteBudget {
    left: usize,
    has_cut: bool,
}

impl ByteBudget {
    fn take(&mut self, bytes: usize) -> bool {
        let fits = bytes <= self.left;
        if fits {
            self.left -= bytes;
        } else {
            self.has_cut = true;
        }
        fits
    }

    fn fit(&mut self, text: String) -> Option<String> {
        (!text.is_empty() && self.take(text.len() + 2)).then_some(text)
    }

    /// Takes blocks from the lists in rotation, so that a long list cannot crowd out the others. Returns how many
    /// blocks of each list fit.
    fn share(&mut self, lists: &[(&str, Vec<&PlanBlock>)]) -> Vec<usize> {
        let mut taken = vec![0; lists.len()];
        for index in 0..lists.iter().map(|(_, blocks)| blocks.len()).max().unwrap_or_default() {
            for ((name, blocks), taken) in lists.iter().zip(&mut taken).filter(|(_, taken)| **taken == index) {
                let overhead = if index == 0 { name.len() + OVERHEAD_BYTES } else { 0 };
                // A run of backticks makes the fence longer, and a remark has a fence of its own.
                let cost = |block: &&PlanBlock| {
                    overhead
                        + block.text.len()
                        + 2 * block.text.matches('`').count()
                        + if block.kind == BlockKind::Remark { 40 } else { 2 }
                };
                *taken += usize::from(blocks.get(index).map(cost).is_some_and(|bytes| self.take(bytes)));
            }
        }
        taken
    }
}

/// `where_to_look` tells the reader where to find the output that is cut.
pub fn sections(
    views: &[RootView<'_>],
    checks: String,
    budget: usize,
    where_to_look: &str,
    spelling: Spelling<'_>,
) -> Vec<String> {
    let groups = plan_groups(views);
    let mut budget = ByteBudget {
        left: budget.saturating_sub(3 * OVERHEAD_BYTES),
        has_cut: groups.iter().any(|group| group.shown.outline.omitted > 0),
    };

    let share =
        budget.left / 2 / groups.iter().filter(|group| !group.shown.highlights.destructive.is_empty()).count().max(1);
    let lists: Vec<_> = groups.iter().map(|group| list_destructive(group, share, &mut budget)).collect();
    let failures = failures(views, &mut budget);
    let checks = budget.fit(checks);
    let warnings = warnings_without_changes(views, &mut budget);
    let hints: Vec<_> = groups.iter().map(|group| budget.fit(hints(group.shown))).collect();
    let mut pick = |matches: fn(&PlanBlock) -> bool| {
        let lists: Vec<(&str, Vec<_>)> = groups
            .iter()
            .map(|group| (&*group.name, group.shown.outline.blocks.iter().filter(|block| matches(block)).collect()))
            .collect();
        let taken = budget.share(&lists);
        lists
            .into_iter()
            .zip(taken)
            .map(|((_, blocks), taken)| (blocks.len() - taken, blocks[..taken].to_vec()))
            .collect::<Vec<_>>()
    };
    let destroyed = pick(PlanBlock::destroys);
    let routine = pick(|block| !block.destroys() && matches!(block.kind, BlockKind::Change(_) | BlockKind::Remark));
    let drifted = pick(|block| block.kind == BlockKind::Drift);

    let destructive =
        groups.iter().zip(lists).zip(hints).zip(&destroyed).filter_map(|(((group, list), hints), (_, blocks))| {
            let texts: Vec<_> = [list, hints, Some(code_blocks(blocks))]
                .into_iter()
                .flatten()
                .filter(|text| !text.is_empty())
                .collect();
            (!texts.is_empty()).then(|| format!("{}\n\n{}", group.name, texts.join("\n\n")))
        });
    let is_short =
        routine.iter().flat_map(|(_, blocks)| blocks).map(|block| block.text.len()).sum::<usize>() <= UNFOLDED_BYTES;
    let folds = |picked: &[(usize, Vec<&PlanBlock>)], is_open: bool| -> Vec<String> {
        let listed = groups.iter().zip(picked).filter(|(_, (_, blocks))| !blocks.is_empty());
        listed
            .map(|(group, (cut, blocks))| fold(&group.name, blocks, cut + group.shown.outline.omitted, is_open))
            .collect()
    };
    vec![
        section(destructive_title(views), destructive.collect()),
        section(FAILED_TITLE, failures),
        checks.unwrap_or_default(),
        section(WARNINGS_TITLE, warnings),
        section("Changes", folds(&routine, is_short)),
        section(&format!("Changed outside, and not by this {}", spelling.terms.pull_request), folds(&drifted, false)),
        if budget.has_cut {
            format!("The plans do not fit in one comment, so some output is cut: {where_to_look}.")
        } else {
            String::new()
        },
    ]
}

/// The sections for a page, which shows the plans' text by itself.
pub fn findings(views: &[RootView<'_>], checks: String) -> Vec<String> {
    let mut budget = ByteBudget { left: PAGE_BYTES, has_cut: false };
    let failures = failures(views, &mut budget);
    let groups = plan_groups(views);
    let share = budget.left / 2 / groups.len().max(1);
    let destructive = groups.iter().filter_map(|group| {
        let texts = [list_destructive(group, share, &mut budget), budget.fit(hints(group.shown))];
        let text = texts.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
        (!text.is_empty()).then(|| format!("{}\n\n{text}", group.name))
    });
    vec![
        section(FAILED_TITLE, failures),
        section(destructive_title(views), destructive.collect()),
        checks,
        section(WARNINGS_TITLE, warnings_without_changes(views, &mut budget)),
    ]
}

fn plan_groups<'a>(views: &'a [RootView<'a>]) -> Vec<PlanGroup<'a>> {
    let planned = views.iter().filter(|view| !view.is_clean()).filter_map(|view| Some((view, view.shown()?)));
    let groups = group_by(planned, |(_, shown)| (shown.outline.diff_digest.clone(), shown.highlights.clone()));
    let named = |group: &Vec<(&RootView<'_>, &'a ShownPlan)>| PlanGroup {
        name: name(&group.iter().map(|(view, _)| *view).collect::<Vec<_>>()),
        shown: group[0].1,
    };
    groups.iter().map(named).collect()
}

fn destructive_title(views: &[RootView<'_>]) -> &'static str {
    if views.iter().any(RootView::destroys) { "⚠️ Destroyed or replaced" } else { "⚠️ Worth a look" }
}

fn section(title: &str, texts: Vec<String>) -> String {
    if texts.is_empty() { String::new() } else { format!("#### {title}\n\n{}", texts.join("\n\n")) }
}

fn name(group: &[&RootView<'_>]) -> String {
    match group {
        [only] => format!("**{}**", code(only.root)),
        _ => format!(
            "**The same in {} roots**, such as {}",
            group.len(),
            code_list(group.iter().take(2).map(|view| view.root))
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
        code_blocks(blocks)
    )
}

fn code_blocks(blocks: &[&PlanBlock]) -> String {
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

/// Lists the group's destroyed and replaced resources: always the first, and more until the list has used `share`
/// bytes.
fn list_destructive(group: &PlanGroup<'_>, share: usize, budget: &mut ByteBudget) -> Option<String> {
    let destructive = &group.shown.highlights.destructive;
    if (destructive.is_empty() && group.shown.highlights.removed_outputs.is_empty())
        || !budget.take(group.name.len() + OVERHEAD_BYTES)
    {
        return None;
    }
    let floor = budget.left.saturating_sub(share);
    let mut lines: Vec<_> = destructive
        .iter()
        .map(destructive_line)
        .map_while(|line| if budget.left >= floor { budget.fit(line) } else { None })
        .collect();
    let counts = group.shown.plan.counts();
    let all = counts.count(Action::Destroy) + counts.count(Action::Replace);
    let more = all.max(destructive.len()) - lines.len();
    budget.has_cut |= more > 0;
    if more > 0 {
        lines.push(format!("- and {more} more"));
    }
    Some(lines.join("\n"))
}

fn destructive_line(DestructiveChange { address, replaced }: &DestructiveChange) -> String {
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
    let removed_outputs = shown.highlights.removed_outputs.iter().map(|(name, readers)| {
        format!(
            "💡 The output {} is removed, and is still read by {}, whose next plan would fail.",
            code(name),
            code_list(readers)
        )
    });
    rename.into_iter().chain(removed_outputs).collect::<Vec<_>>().join("\n\n")
}

/// Quotes the warnings of plans without changes. A plan with changes shows its warnings along with the changes.
fn warnings_without_changes(views: &[RootView<'_>], budget: &mut ByteBudget) -> Vec<String> {
    let warned = views.iter().filter(|view| view.is_clean()).map(|view| (view, view.warnings()));
    let groups = group_by(warned.filter(|(_, text)| !text.is_empty()), |(_, text)| text.clone());
    quotes(&groups, budget.left / 4, budget)
}

fn failures(views: &[RootView<'_>], budget: &mut ByteBudget) -> Vec<String> {
    let failed = views.iter().filter_map(|view| match view.line {
        RootLine::PlanFailed { text } | RootLine::ApplyFailed { text, .. } | RootLine::Interrupted { text, .. } => {
            Some((view, text))
        }
        _ => None,
    });
    quotes(&group_by(failed, |(_, text)| *text), budget.left / 2, budget)
}

/// Quotes each group's text under the names of its roots. The groups share `bytes` evenly.
fn quotes<T: AsRef<str>>(groups: &[Vec<(&RootView<'_>, T)>], bytes: usize, budget: &mut ByteBudget) -> Vec<String> {
    let share = (bytes / groups.len().max(1)).max(MIN_QUOTE_BYTES);
    let quote = |group: &Vec<(&RootView<'_>, T)>| {
        let text = group[0].1.as_ref();
        budget.has_cut |= text.len() > share;
        budget.fit(format!(
            "{}\n\n{}",
            name(&group.iter().map(|(view, _)| *view).collect::<Vec<_>>()),
            fenced(&truncate_middle(text, share))
        ))
    };
    groups.iter().filter_map(quote).collect()
}
