//! The page of a pull request: its layers, and its plans by resource.

use std::sync::Arc;

use askama::Template;
use serde::Deserialize;

use super::{
    Color, Layout, Link, Markup, highlight, inline_markup, layers, overview::queued_run_state, run_kind_label,
    subject_name, time,
};
use crate::{
    domain::{
        base::EnvName,
        pull::PullState,
        records::{Queue, RootEntry, RootStatus, RunRecord, SubjectState},
        rules::{Environment, ServerConfig},
        terraform::{Action, BlockKind, ChangeCounts, Outline, PlanBlock, PlanSummary, Root, RootId},
    },
    render::{Links, Spelling, count, root_line::plain_counts},
};

const RESOURCES_PER_PAGE: usize = 500;
const MAX_UNFOLDED: usize = 10;
const MAX_ENVIRONMENT_DEPTH: usize = 6;
const MAX_LABEL_CHARS: usize = 23;
const ACTIONS: [&str; 11] =
    ["destroy", "replace", "add", "change", "import", "move", "forget", "read", "outputs", "drift", "messages"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PlanSearch {
    q: String,
    action: String,
    root: String,
    /// How many matches to skip, for paging.
    from: usize,
    /// Whether a button has just been pressed.
    asked: bool,
}

#[derive(Template)]
#[template(path = "pull.html", config = "src/web/askama.toml")]
pub struct PullPage {
    layout: Layout,
    links: Links,
    title: String,
    facts: String,
    forge_url: String,
    /// Each button's command and label.
    buttons: Vec<(&'static str, &'static str)>,
    size: (usize, usize),
    arrows: Vec<String>,
    roots: Vec<RootRow>,
    search: PlanSearch,
    plans: Vec<(String, Vec<Resource>)>,
    matches: usize,
    runs: Vec<(Link, String, String)>,
}

struct RootRow {
    name: String,
    label: String,
    place: (usize, usize),
    environment: String,
    color: Color,
    state: String,
    detail: Markup,
    href: String,
    log: Option<String>,
}

struct Resource {
    action: &'static str,
    address: String,
    text: Markup,
    is_dangerous: bool,
}

impl PullPage {
    /// `None` for a pull request that plangate has never seen.
    pub fn new(
        layout: Layout,
        links: Links,
        (subject, queue, config): (&SubjectState, &Queue, &ServerConfig),
        runs: &[RunRecord],
        search: PlanSearch,
        can_act: bool,
    ) -> Option<Self> {
        let pull = subject.header.last_seen.as_ref()?;
        let state = match pull.state {
            PullState::Draft => "Draft",
            PullState::Open => "Open",
            PullState::Merged { .. } => "Merged",
            PullState::Closed => "Closed",
        };
        let has_plans = subject.entries.values().any(|entry| entry.plan().is_some())
            || queue.holds.values().any(|hold| hold.holder == pull.id);
        let buttons = [
            (queue.runs_of(&pull.id).next().is_some(), ("cancel", "Cancel")),
            (has_plans, ("unlock", "Unlock")),
            (queue.pauses_of(subject, config).next().is_some(), ("resume", "Resume")),
        ];
        let entries = entries_by_urgency(subject);
        let rules = |root: &Root| config.rules(&pull.id.repo, root);
        let depth = |root: &Root| {
            environment_depth(rules(root).after(), config.for_repo(&pull.id.repo).environments(), MAX_ENVIRONMENT_DEPTH)
        };
        let diagram = layers::lay_out(&entries.iter().map(|entry| &entry.root).collect::<Vec<_>>(), depth);
        let sum: ChangeCounts =
            entries.iter().filter_map(|entry| entry.plan()).flat_map(|plan| plan.counts().0.clone()).collect();
        let failed = entries.iter().filter(|entry| entry.plan().is_none() && status(entry).0 == Color::Bad).count();
        let verdict = [
            (failed > 0).then(|| format!("{} failed", count(failed, "root"))),
            (!sum.0.is_empty()).then(|| plain_counts(&sum)),
        ];
        let verdict: String = verdict.into_iter().flatten().map(|words| format!(" · {words}")).collect();
        let row = |entry: &RootEntry| {
            let name = entry.root.id.to_string();
            let (color, state) = status(entry);
            let run = queue.runs_of(&pull.id).find(|run| run.root.id == entry.root.id && !run.is_check());
            RootRow {
                label: shortened(&name),
                place: diagram.places[&entry.root.id],
                environment: rules(&entry.root).environment().map(ToString::to_string).unwrap_or_default(),
                detail: inline_markup(
                    &run.map(|run| queued_run_state(run, Spelling::new(config, &run.subject().repo)).1)
                        .unwrap_or_default(),
                ),
                href: with_query(&links, &[("root", &name)]) + "#plans",
                log: entry.last_run.map(|run| links.run_url(run)),
                name,
                color,
                state,
            }
        };
        let past = |run: &RunRecord| {
            (
                Link { text: run_kind_label(run.kind).to_owned(), href: links.run_url(run.id) },
                run.root.to_string(),
                time(run.at),
            )
        };
        Some(Self {
            title: Some(pull.details.title.clone())
                .filter(|title| !title.is_empty())
                .unwrap_or_else(|| subject_name(&config.repo_names.in_current_repo(pull).id, config)),
            facts: format!(
                "{} · {state} · by {} · {} into {}{verdict}",
                subject_name(&config.repo_names.in_current_repo(pull).id, config),
                pull.author,
                pull.head.short(),
                pull.base
            ),
            forge_url: Some(pull.details.url.clone()).filter(|url| url.starts_with("http")).unwrap_or_default(),
            buttons: buttons.into_iter().filter(|(applies, _)| *applies && can_act).map(|(_, button)| button).collect(),
            roots: entries.into_iter().map(row).collect(),
            runs: runs.iter().map(past).collect(),
            size: diagram.size,
            arrows: diagram.arrows,
            plans: Vec::new(),
            matches: 0,
            layout,
            links,
            search,
        })
    }

    /// Returns whether the page needs this root's plan. Once the page is full and has a next page, it needs no more
    /// plans.
    pub fn wants(&self, root: &RootId) -> bool {
        (self.search.root.is_empty() || self.search.root == root.to_string()) && self.next_page().is_none()
    }

    pub fn add_plan(&mut self, root: &RootId, outline: &Outline) {
        let PlanSearch { q, action, from, .. } = &self.search;
        let mut resources = Vec::new();
        let needle = q.trim().to_lowercase();
        let mut blocks: Vec<_> = outline.blocks.iter().filter_map(|block| Some((action_of(block)?, block))).collect();
        blocks.retain(|(block_action, block)| {
            (action.is_empty() || action == block_action)
                && (needle.is_empty() || block.text.to_lowercase().contains(&needle))
        });
        blocks.sort_by_key(|(block_action, _)| ACTIONS.iter().position(|action| action == block_action));
        for (action, block) in blocks {
            if (*from..from.saturating_add(RESOURCES_PER_PAGE)).contains(&self.matches) {
                resources.push(Resource {
                    action,
                    address: block.address.clone(),
                    text: highlight(&block.text),
                    is_dangerous: block.destroys(),
                });
            }
            self.matches += 1;
        }
        if !resources.is_empty() {
            self.plans.push((root.to_string(), resources));
        }
    }

    fn next_page(&self) -> Option<String> {
        let PlanSearch { q, action, root, from, .. } = &self.search;
        let next = from.saturating_add(RESOURCES_PER_PAGE);
        (self.matches > next).then(|| {
            with_query(&self.links, &[("q", q), ("action", action), ("root", root), ("from", &next.to_string())])
                + "#plans"
        })
    }
}

/// Returns the subject's roots, with failed and destructive ones first.
pub fn entries_by_urgency(subject: &SubjectState) -> Vec<&RootEntry> {
    let mut entries: Vec<_> = subject.entries.values().collect();
    entries.sort_by_cached_key(|entry| status(entry).0 != Color::Bad);
    entries
}

/// Returns the length of the longest chain of `after` settings that ends at one of `names`.
fn environment_depth(names: &[EnvName], all: &[Arc<Environment>], max_depth: usize) -> usize {
    let earlier = all.iter().filter(|environment| max_depth > 0 && names.iter().any(|name| environment.name.is(name)));
    earlier
        .map(|environment| 1 + environment_depth(&environment.after, all, max_depth - 1))
        .max()
        .unwrap_or(usize::from(!names.is_empty()))
}

fn with_query(links: &Links, pairs: &[(&str, &String)]) -> String {
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    format!("{}{}{query}", links.subject_url(), if links.token.is_some() { '&' } else { '?' })
}

fn action_of(block: &PlanBlock) -> Option<&'static str> {
    Some(match block.kind {
        BlockKind::Change(Action::Add) => "add",
        BlockKind::Change(Action::Change) => "change",
        BlockKind::Change(Action::Replace) => "replace",
        BlockKind::Change(Action::Destroy) => "destroy",
        BlockKind::Change(Action::Import) => "import",
        BlockKind::Change(Action::Move) => "move",
        BlockKind::Change(Action::Forget) => "forget",
        BlockKind::Change(Action::Read) => "read",
        BlockKind::Change(Action::Invoke) => "invoke",
        BlockKind::Change(Action::Output) => "outputs",
        BlockKind::Drift => "drift",
        BlockKind::Remark => "messages",
        BlockKind::Boilerplate => return None,
    })
}

/// Shortens a long name from the start, because the end of a path tells roots apart best.
fn shortened(name: &str) -> String {
    let excess = name.chars().count().saturating_sub(MAX_LABEL_CHARS);
    if excess == 0 { name.to_owned() } else { format!("…{}", name.chars().skip(excess + 1).collect::<String>()) }
}

fn status(entry: &RootEntry) -> (Color, String) {
    let (color, words) = match &entry.status {
        RootStatus::Planned(plan) => match &plan.summary {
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
