//! The comment for a round of plans: the verdict, the next step, a table, what is dangerous, and then the rest.

mod details;
mod table;
mod verdict;

use std::collections::{BTreeMap, BTreeSet};

use super::{
    CommentContext, MAX_COMMENT_BYTES, addressed, checks,
    markdown::{code, code_list, whole_lines},
};
use crate::domain::{
    base::{EnvName, RunId, Sha},
    records::{PlanComparison, Report, RootLine, ShownPlan},
    terraform::{RootCondition, RootId, RulesRoot, Unclaimed},
};

const TABLE_BYTES: usize = MAX_COMMENT_BYTES - 20_000;
const NOTES_BYTES: usize = 8_000;
/// For the words around an outdated comment, and those that say what was cut.
const FRAME_BYTES: usize = 1_000;

/// One root's part in the round.
struct Part<'a> {
    root: &'a RootId,
    line: &'a RootLine,
    environment: Option<EnvName>,
    /// The environments with work in this round that are applied first.
    after: Vec<EnvName>,
    /// In a few words.
    checks: String,
    is_blocked: bool,
    run: Option<RunId>,
}

impl Part<'_> {
    fn shown(&self) -> Option<&ShownPlan> {
        self.line.shown()
    }

    fn is_clean(&self) -> bool {
        self.shown().is_some_and(|shown| !shown.plan.has_changes())
    }

    /// The engine's, such as that of a failed `check` block.
    fn warnings(&self) -> String {
        let blocks = self.shown().into_iter().flat_map(|shown| &shown.outline.blocks);
        blocks.filter(|block| block.is_a_warning()).map(|block| block.text.as_str()).collect::<Vec<_>>().join("\n\n")
    }

    /// Whether its workspace is not in use, and nothing of the change is left out for that.
    fn is_unused(&self) -> bool {
        matches!(self.line, RootLine::Unused(condition) if !matches!(condition, RootCondition::IfWorkspaceExists { is_changed: true, .. }))
    }

    fn destroys(&self) -> bool {
        self.shown().is_some_and(|shown| shown.plan.counts().destroys())
    }

    fn has_failed(&self) -> bool {
        matches!(self.line, RootLine::PlanFailed { .. } | RootLine::Unplannable(_))
    }
}

/// Each key once, in the order of its first item.
fn group_by<T, K: Ord>(items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> K) -> Vec<Vec<T>> {
    let (mut places, mut groups) = (BTreeMap::new(), Vec::<Vec<T>>::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        groups.resize_with(groups.len().max(place + 1), Vec::new);
        groups[place].push(item);
    }
    groups
}

pub fn render(
    head: &Sha,
    dropped: &[RootId],
    number: Option<(usize, usize)>,
    unclaimed: &Unclaimed,
    report: &Report,
    context: &CommentContext<'_>,
) -> String {
    let part = |(root, line): (_, _)| {
        let shown = RootLine::shown(line);
        let by_name =
            || RulesRoot::from(shown.and_then(|shown| shown.protected_alias.as_ref()).unwrap_or(root).clone());
        let rules_root = shown.and_then(|shown| shown.rules_root.clone()).unwrap_or_else(by_name);
        let own = report.checks.get(root);
        let rules = context.config.rules_of(&context.pull.repo, &rules_root);
        Part {
            environment: rules.environment().cloned(),
            after: rules.after().to_vec(),
            checks: own.map(checks::summary).unwrap_or_default(),
            is_blocked: own.is_some_and(checks::any_blocks),
            run: report.runs.get(root).copied(),
            root,
            line,
        }
    };
    let mut parts: Vec<Part<'_>> = report.lines.iter().map(part).collect();
    let busy: BTreeSet<_> = parts
        .iter()
        .filter(|part| !part.is_clean())
        .filter_map(|part| Some(part.environment.as_ref()?.key().to_owned()))
        .collect();
    parts.iter_mut().for_each(|part| part.after.retain(|name| busy.contains(name.key())));
    parts.sort_by_key(|part| (!part.destroys(), !part.has_failed()));

    let ours = |text: String| addressed(&text, &context.config.commands.bot_name);
    let numbered = number.map(|(number, of)| format!(", part {number} of {of}")).unwrap_or_default();
    let title = format!("Plan for {}{numbered}: {}", code(head.short()), verdict::verdict(&parts, unclaimed));
    let next_steps = verdict::next_steps(&parts, unclaimed);
    let page = context.links.as_ref().map(|links| format!("[Every resource, with search and logs]({})", links.pull()));
    let mut sections = vec![
        number
            .map(|_| "**This speaks only for its own roots. Read the other parts too.**".to_owned())
            .unwrap_or_default(),
        if report.is_outdated { String::new() } else { whole_lines(&ours(next_steps), NOTES_BYTES) },
        whole_lines(&ours(super::unclaimed::paragraphs(unclaimed)), NOTES_BYTES / 2),
        whole_lines(&table::table(&parts, context.links.as_ref()), TABLE_BYTES),
        novelties(&parts, dropped),
        whole_lines(&ours(verdict::notes(&parts)), NOTES_BYTES),
        page.clone().unwrap_or_default(),
    ];
    let used = |sections: &[String]| {
        sections.iter().map(|section| section.len() + 2).sum::<usize>() + title.len() + FRAME_BYTES
    };
    let checked = checks::section(
        &report.checks,
        &context.account.code_url(&context.pull.repo, head),
        &ours("`/approve_policies`".to_owned()),
    );
    let room = MAX_COMMENT_BYTES.saturating_sub(used(&sections));
    sections.extend(details::sections(
        &parts,
        checked,
        room,
        &page.map_or_else(
            || ours("`/plan -d` gives one root a comment of its own".to_owned()),
            |link| format!("see {}", link.replacen("Every", "every", 1)),
        ),
    ));
    sections.retain(|section| !section.is_empty());

    let body = sections.join("\n\n");
    match report.is_outdated {
        false => format!("### {title}\n\n{body}"),
        true => format!(
            "<details><summary><b>Outdated:</b> the plan for <code>{}</code>. It has been replaced or \
             discarded.</summary>\n\n### {title}\n\n{body}\n\n</details>",
            head.short()
        ),
    }
}

/// What a reviewer who has seen the round before must look at again.
fn novelties(parts: &[Part<'_>], dropped: &[RootId]) -> String {
    let roots = |comparison| {
        parts
            .iter()
            .filter(move |part| part.shown().is_some_and(|shown| shown.comparison == Some(comparison)))
            .map(|part| part.root)
    };
    let listed = [
        ("other changes in", code_list(roots(PlanComparison::Different))),
        ("new:", code_list(roots(PlanComparison::New))),
        ("no longer affected:", code_list(dropped)),
    ];
    let mut news: Vec<_> =
        listed.iter().filter(|(_, list)| !list.is_empty()).map(|(words, list)| format!("{words} {list}")).collect();
    match roots(PlanComparison::Same).count() {
        0 => {}
        same if same == parts.len() => news.push("the same changes as before".to_owned()),
        same => news.push(format!("the same as before in {}", super::count(same, "root"))),
    }
    if news.is_empty() { String::new() } else { format!("**Since the last push:** {}.", news.join("; ")) }
}
