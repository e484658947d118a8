//! The page of a pull request: its layers, and its plans by resource.

use std::sync::Arc;

use askama::Template;
use serde::Deserialize;

use super::{Color, Layout, Link, Markup, coloured, kind_of_run, layers, name_of, overview::state_of, sentence, time};
use crate::{
    domain::{
        base::EnvName,
        pull::PullState,
        records::{Queue, RootEntry, RootStatus, RunRecord, SubjectState},
        rules::{Environment, ServerConfig},
        terraform::{Action, BlockKind, ChangeCounts, Outline, PlanBlock, PlanSummary, Root, RootId},
    },
    render::{Links, count, root_line::planned},
};

const RESOURCES_ON_A_PAGE: usize = 500;
const UNFOLDED: usize = 10;
const MOST_STAGES: usize = 6;
const LONGEST_LABEL: usize = 23;
const ACTIONS: [&str; 11] =
    ["destroy", "replace", "add", "change", "import", "move", "forget", "read", "outputs", "drift", "messages"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    q: String,
    action: String,
    root: String,
    /// How many matches to pass over.
    from: usize,
    /// A button has just been pressed.
    asked: bool,
}

#[derive(Template)]
#[template(path = "pull.html", config = "src/web/askama.toml")]
pub struct PullPage {
    layout: Layout,
    links: Links,
    title: String,
    facts: String,
    on_the_forge: String,
    /// Each one's command and label.
    buttons: Vec<(&'static str, &'static str)>,
    size: (usize, usize),
    arrows: Vec<String>,
    roots: Vec<RootRow>,
    search: Search,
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
        search: Search,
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
        let entries = by_urgency(subject);
        let rules = |root: &Root| config.rules(&pull.id.repo, root);
        let stage =
            |root: &Root| stage_of(rules(root).after(), config.for_repo(&pull.id.repo).environments(), MOST_STAGES);
        let diagram = layers::lay_out(&entries.iter().map(|entry| &entry.root).collect::<Vec<_>>(), stage);
        let sum: ChangeCounts =
            entries.iter().filter_map(|entry| entry.plan()).flat_map(|plan| plan.counts().0.clone()).collect();
        let failed = entries.iter().filter(|entry| entry.plan().is_none() && status(entry).0 == Color::Bad).count();
        let verdict = [
            (failed > 0).then(|| format!("{} failed", count(failed, "root"))),
            (!sum.0.is_empty()).then(|| planned(&sum).replace("**", "")),
        ];
        let verdict: String = verdict.into_iter().flatten().map(|words| format!(" · {words}")).collect();
        let row = |entry: &RootEntry| {
            let (name, (color, state)) = (entry.root.id.to_string(), status(entry));
            let run = queue.runs_of(&pull.id).find(|run| run.root.id == entry.root.id && !run.is_check());
            RootRow {
                label: shortened(&name),
                place: diagram.places[&entry.root.id],
                environment: rules(&entry.root).environment().map(ToString::to_string).unwrap_or_default(),
                detail: sentence(&run.map(|run| state_of(run).1).unwrap_or_default()),
                href: with_query(&links, &[("root", &name)]) + "#plans",
                log: entry.last_run.map(|run| links.run(run)),
                name,
                color,
                state,
            }
        };
        let past = |run: &RunRecord| {
            (
                Link { text: kind_of_run(run.kind).to_owned(), href: links.run(run.id) },
                run.root.to_string(),
                time(run.at),
            )
        };
        Some(Self {
            title: Some(pull.details.title.clone())
                .filter(|title| !title.is_empty())
                .unwrap_or_else(|| name_of(&pull.id)),
            facts: format!(
                "{} · {state} · by {} · {} into {}{verdict}",
                name_of(&pull.id),
                pull.author,
                pull.head.short(),
                pull.base
            ),
            on_the_forge: Some(pull.details.url.clone()).filter(|url| url.starts_with("http")).unwrap_or_default(),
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

    /// Past one page, it is enough to know that there is more.
    pub fn wants(&self, root: &RootId) -> bool {
        (self.search.root.is_empty() || self.search.root == root.to_string()) && self.next_page().is_none()
    }

    pub fn add_plan(&mut self, root: &RootId, outline: &Outline) {
        let (Search { q, action, from, .. }, mut resources) = (&self.search, Vec::new());
        let sought = q.trim().to_lowercase();
        let mut blocks: Vec<_> = outline.blocks.iter().filter_map(|block| Some((action_of(block)?, block))).collect();
        blocks.retain(|(own, block)| {
            (action.is_empty() || action == own) && (sought.is_empty() || block.text.to_lowercase().contains(&sought))
        });
        blocks.sort_by_key(|(own, _)| ACTIONS.iter().position(|action| action == own));
        for (action, block) in blocks {
            if (*from..from.saturating_add(RESOURCES_ON_A_PAGE)).contains(&self.matches) {
                resources.push(Resource {
                    action,
                    address: block.address.clone(),
                    text: coloured(&block.text),
                    is_dangerous: block.destroys(),
                });
            }
            self.matches += 1;
        }
        self.plans.extend((!resources.is_empty()).then(|| (root.to_string(), resources)));
    }

    fn next_page(&self) -> Option<String> {
        let (Search { q, action, root, .. }, next) =
            (&self.search, self.search.from.saturating_add(RESOURCES_ON_A_PAGE));
        (self.matches > next).then(|| {
            with_query(&self.links, &[("q", q), ("action", action), ("root", root), ("from", &next.to_string())])
                + "#plans"
        })
    }
}

/// Those that have failed or destroy come first.
pub fn by_urgency(subject: &SubjectState) -> Vec<&RootEntry> {
    let mut entries: Vec<_> = subject.entries.values().collect();
    entries.sort_by_cached_key(|entry| status(entry).0 != Color::Bad);
    entries
}

/// How many environments are applied one after the other, up to the last of `names`.
fn stage_of(names: &[EnvName], all: &[Arc<Environment>], most: usize) -> usize {
    let earlier = all.iter().filter(|environment| most > 0 && names.iter().any(|name| environment.name.is(name)));
    earlier
        .map(|environment| 1 + stage_of(&environment.after, all, most - 1))
        .max()
        .unwrap_or(usize::from(!names.is_empty()))
}

fn with_query(links: &Links, pairs: &[(&str, &String)]) -> String {
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
    format!("{}{}{query}", links.pull(), if links.pass.is_some() { '&' } else { '?' })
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

/// The end of a path says the most.
fn shortened(name: &str) -> String {
    let excess = name.chars().count().saturating_sub(LONGEST_LABEL);
    if excess == 0 { name.to_owned() } else { format!("…{}", name.chars().skip(excess + 1).collect::<String>()) }
}

fn status(entry: &RootEntry) -> (Color, String) {
    let (color, words) = match &entry.status {
        RootStatus::Planned(plan) => match &plan.summary {
            PlanSummary::Changes(counts) => {
                return (if counts.destroys() { Color::Bad } else { Color::Plain }, planned(counts).replace("**", ""));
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
