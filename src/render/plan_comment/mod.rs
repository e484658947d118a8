//! The comment for a round of plans. In order, it has the verdict, the progress, a table of roots, the destructive
//! changes, and the other details.

mod details;
mod table;
mod verdict;

use std::collections::BTreeMap;

use super::{
    CommentContext, Links, MAX_COMMENT_BYTES, checks, group_by,
    markdown::{code, code_list, whole_lines},
    progress::PROGRESS_BYTES,
};
use crate::{
    domain::{
        base::{EnvName, RunId, Sha},
        command::CommandName,
        records::{PlanComparison, Report, RootChecks, RootFindings, RootLine, ShownPlan},
        terraform::{RootCondition, RootId, RulesRoot, Unclaimed},
    },
    render::Spelling,
};

const TABLE_BYTES: usize = MAX_COMMENT_BYTES - 20_000;
const NOTES_BYTES: usize = 8_000;
/// Reserved for the wrapper of an outdated comment, and for the note that says what was cut.
const OVERHEAD_BYTES: usize = 1_000;

const NOT_THE_LATEST_NOTE: &str = "The latest plan comment says what is approved and applied, and what to do next.";
const RECHECK_NOTE: &str =
    "The base branch or a state has changed since the last plans, so these roots were planned again.";

/// What the comment needs to know about one root.
struct RootView<'a> {
    root: &'a RootId,
    line: &'a RootLine,
    environment: Option<EnvName>,

    /// The text of the "Checks" cell.
    checks: String,
    has_check_news: bool,
    is_blocked: bool,
    run: Option<RunId>,
}

impl RootView<'_> {
    fn shown(&self) -> Option<&ShownPlan> {
        self.line.shown()
    }

    fn is_clean(&self) -> bool {
        self.shown().is_some_and(|shown| !shown.plan.has_changes())
    }

    /// Returns the engine's warnings, such as that of a failed `check` block.
    fn warnings(&self) -> String {
        let blocks = self.shown().into_iter().flat_map(|shown| &shown.outline.blocks);
        blocks.filter(|block| block.is_a_warning()).map(|block| block.text.as_str()).collect::<Vec<_>>().join("\n\n")
    }

    /// Returns whether the root's workspace is not in use, and no change is left unplanned because of that.
    fn is_unused(&self) -> bool {
        match self.line {
            RootLine::Unused(RootCondition::IfWorkspaceExists { is_changed, .. }) => !is_changed,
            RootLine::Unused(_) => true,
            _ => false,
        }
    }

    fn destroys(&self) -> bool {
        self.shown().is_some_and(|shown| shown.plan.counts().destroys())
    }

    fn has_failed(&self) -> bool {
        matches!(self.line, RootLine::PlanFailed { .. } | RootLine::Unplannable(_))
    }
}

pub fn render(
    head: &Sha,
    dropped: &[RootId],
    part_number: Option<(usize, usize)>,
    unclaimed: &Unclaimed,
    is_recheck: bool,
    report: &Report,
    context: &CommentContext<'_>,
) -> String {
    let views = root_views(&report.lines, &report.checks, &report.runs, context);

    let spelling = context.spelling();
    let numbered = part_number.map(|(number, total)| format!(", part {number} of {total}")).unwrap_or_default();
    let title = format!("Plan for {}{numbered}: {}", code(head.short()), verdict::verdict(&views, unclaimed));

    let page_url = context.links.as_ref().map(Links::subject_url);
    let notes = whole_lines(&verdict::notes(&views, spelling), NOTES_BYTES);
    let mut sections = vec![
        part_number
            .map(|_| "**This comment covers only some of the roots. Read the other parts too.**".to_owned())
            .unwrap_or_default(),
        if is_recheck { RECHECK_NOTE.to_owned() } else { String::new() },
        whole_lines(&super::unclaimed::paragraphs(unclaimed, spelling), NOTES_BYTES / 2),
        whole_lines(&table::table(&views, context.links.as_ref(), spelling), TABLE_BYTES),
        since_last_push(&views, dropped),
        notes.clone(),
        page_url.as_ref().map(|url| format!("[Every resource, with search and logs]({url})")).unwrap_or_default(),
    ];
    let used = |sections: &[String]| {
        sections.iter().map(|section| section.len() + 2).sum::<usize>() + title.len() + PROGRESS_BYTES + OVERHEAD_BYTES
    };
    let checks_section = checks::section(&report.checks, &context.code_url(head), spelling);
    let budget = MAX_COMMENT_BYTES.saturating_sub(used(&sections));
    let where_to_look = match page_url {
        Some(url) => format!("see [every resource, with search and logs]({url})"),
        None => format!("{} gives one root a comment of its own", spelling.with_args(CommandName::Plan, "-d")),
    };
    // The top may have a note already. It is left out only now, so that the room for plans does not depend on the top.
    if let Some((section, top)) = sections.iter_mut().find(|section| **section == notes).zip(report.progress.as_ref()) {
        *section =
            notes.lines().filter(|note| !top.contains(note.trim_start_matches("- "))).collect::<Vec<_>>().join("\n");
    }
    sections.extend(details::sections(&views, checks_section, budget, &where_to_look, spelling));
    sections.retain(|section| !section.is_empty());

    let body = sections.join("\n\n");
    if !report.is_outdated {
        return format!("### {title}\n\n{}\n\n{body}", report.progress.as_deref().unwrap_or(NOT_THE_LATEST_NOTE));
    }
    format!(
        "{}<details><summary><b>Outdated:</b> the plan for <code>{}</code>. It has been replaced or \
         discarded.</summary>\n\n### {title}\n\n{body}\n\n</details>",
        report.progress.as_ref().map(|progress| format!("{progress}\n\n")).unwrap_or_default(),
        head.short()
    )
}

/// Returns what the comments say about these roots, apart from their table and the text of their plans.
pub fn findings(
    RootFindings { lines, checks: root_checks }: &RootFindings,
    unclaimed: &Unclaimed,
    head: &Sha,
    context: &CommentContext<'_>,
    spelling: Spelling<'_>,
) -> String {
    let views = root_views(lines, root_checks, &BTreeMap::new(), context);
    let mut sections = vec![
        super::unclaimed::paragraphs(unclaimed, spelling),
        since_last_push(&views, &[]),
        verdict::notes(&views, spelling),
    ];
    sections.extend(details::findings(&views, checks::section(root_checks, &context.code_url(head), spelling)));
    sections.retain(|section| !section.is_empty());
    sections.join("\n\n")
}

/// The roots that destroy something come first, and then those that have failed.
fn root_views<'a>(
    lines: &'a BTreeMap<RootId, RootLine>,
    all_checks: &BTreeMap<RootId, RootChecks>,
    runs: &BTreeMap<RootId, RunId>,
    context: &CommentContext<'_>,
) -> Vec<RootView<'a>> {
    let to_view = |(root, line): (_, _)| {
        let shown = RootLine::shown(line);
        let by_name =
            || RulesRoot::from(shown.and_then(|shown| shown.protected_alias.as_ref()).unwrap_or(root).clone());
        let rules_root = shown.and_then(|shown| shown.rules_root.clone()).unwrap_or_else(by_name);
        let root_checks = all_checks.get(root);
        let rules = context.config.rules_of(&context.subject_id.repo, &rules_root);
        RootView {
            environment: rules.environment().cloned(),
            checks: root_checks.map(checks::summary).unwrap_or_default(),
            has_check_news: root_checks.is_some_and(checks::has_news),
            is_blocked: root_checks.is_some_and(checks::any_blocks),
            run: runs.get(root).copied(),
            root,
            line,
        }
    };
    let mut views: Vec<RootView<'_>> = lines.iter().map(to_view).collect();
    views.sort_by_key(|view| (!view.destroys(), !view.has_failed()));
    views
}

/// Tells a reviewer of the previous round which roots to look at again.
fn since_last_push(views: &[RootView<'_>], dropped: &[RootId]) -> String {
    let roots = |comparison| {
        views
            .iter()
            .filter(move |view| view.shown().is_some_and(|shown| shown.comparison == Some(comparison)))
            .map(|view| view.root)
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
        same if same == views.len() => news.push("the same changes as before".to_owned()),
        same => news.push(format!("the same as before in {}", super::count(same, "root"))),
    }
    if news.is_empty() { String::new() } else { format!("**Since the last push:** {}.", news.join("; ")) }
}
