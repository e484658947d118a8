//! The page of a pull request: its layers, and its plans by resource.

use std::sync::Arc;

use askama::Template;
use serde::Deserialize;

use super::{Frame, Link, Markup, Tone, coloured, kind_of_run, layers, name_of, overview::state_of, sentence, time};
use crate::{
    domain::{
        docket::{Docket, Entry, Standing},
        environment::{EnvName, Environment},
        outline::{Block, Kind, Outline},
        plan::{Action, Tally},
        policy::Policy,
        pull::PullState,
        queue::{Queue, RunRecord},
        root::{Root, RootId},
    },
    render::{Links, count, lines::planned},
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
#[template(path = "pull.html", config = "src/render/askama.toml")]
pub struct PullPage {
    frame: Frame,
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
    tone: Tone,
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
        frame: Frame,
        links: Links,
        (docket, queue, policy): (&Docket, &Queue, &Policy),
        runs: &[RunRecord],
        search: Search,
        can_act: bool,
    ) -> Option<Self> {
        let pull = docket.cover.seen.as_ref()?;
        let state = match pull.state {
            PullState::Draft => "Draft",
            PullState::Open => "Open",
            PullState::Merged { .. } => "Merged",
            PullState::Closed => "Closed",
        };
        let has_plans = docket.entries.values().any(|entry| entry.plan().is_some())
            || queue.holds.values().any(|hold| hold.pull == pull.id);
        let buttons = [
            (queue.runs_of(&pull.id).next().is_some(), ("cancel", "Cancel")),
            (has_plans, ("unlock", "Unlock")),
            (queue.pauses_of(docket, policy).next().is_some(), ("resume", "Resume")),
        ];
        let entries = by_urgency(docket);
        let rules = |root: &Root| policy.rules(&pull.id.repo, root);
        let stage = |root: &Root| stage_of(rules(root).after(), policy.of(&pull.id.repo).environments(), MOST_STAGES);
        let picture = layers::lay_out(&entries.iter().map(|entry| &entry.root).collect::<Vec<_>>(), stage);
        let sum: Tally =
            entries.iter().filter_map(|entry| entry.plan()?.tally.clone()).flat_map(|tally| tally.0).collect();
        let failed = entries.iter().filter(|entry| entry.plan().is_none() && standing(entry).0 == Tone::Bad).count();
        let verdict = [
            (failed > 0).then(|| format!("{} failed", count(failed, "root"))),
            (!sum.0.is_empty()).then(|| planned(&sum).replace("**", "")),
        ];
        let verdict: String = verdict.into_iter().flatten().map(|words| format!(" · {words}")).collect();
        let row = |entry: &Entry| {
            let (name, (tone, state)) = (entry.root.id.to_string(), standing(entry));
            let run = queue.runs_of(&pull.id).find(|run| run.root.id == entry.root.id && !run.is_check());
            RootRow {
                label: shortened(&name),
                place: picture.places[&entry.root.id],
                environment: rules(&entry.root).environment().map(ToString::to_string).unwrap_or_default(),
                detail: sentence(&run.map(|run| state_of(run).1).unwrap_or_default()),
                href: with_query(&links, &[("root", &name)]) + "#plans",
                log: entry.last_run.map(|run| links.run(run)),
                name,
                tone,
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
            size: picture.size,
            arrows: picture.arrows,
            plans: Vec::new(),
            matches: 0,
            frame,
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
pub fn by_urgency(docket: &Docket) -> Vec<&Entry> {
    let mut entries: Vec<_> = docket.entries.values().collect();
    entries.sort_by_cached_key(|entry| standing(entry).0 != Tone::Bad);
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

fn action_of(block: &Block) -> Option<&'static str> {
    Some(match block.kind {
        Kind::Change(Action::Add) => "add",
        Kind::Change(Action::Change) => "change",
        Kind::Change(Action::Replace) => "replace",
        Kind::Change(Action::Destroy) => "destroy",
        Kind::Change(Action::Import) => "import",
        Kind::Change(Action::Move) => "move",
        Kind::Change(Action::Forget) => "forget",
        Kind::Change(Action::Read) => "read",
        Kind::Change(Action::Invoke) => "invoke",
        Kind::Change(Action::Output) => "outputs",
        Kind::Drift => "drift",
        Kind::Remark => "messages",
        Kind::Boilerplate => return None,
    })
}

/// The end of a path says the most.
fn shortened(name: &str) -> String {
    let excess = name.chars().count().saturating_sub(LONGEST_LABEL);
    if excess == 0 { name.to_owned() } else { format!("…{}", name.chars().skip(excess + 1).collect::<String>()) }
}

fn standing(entry: &Entry) -> (Tone, String) {
    let (tone, words) = match &entry.standing {
        Standing::Planned(plan) => match &plan.tally {
            Some(tally) => {
                return (if tally.destroys() { Tone::Bad } else { Tone::Plain }, planned(tally).replace("**", ""));
            }
            None => (Tone::Good, "No changes"),
        },
        Standing::Unplanned => (Tone::Plain, "Not planned"),
        Standing::Planning(_) => (Tone::Busy, "Planning"),
        Standing::PlanFailed => (Tone::Bad, "Plan failed"),
        Standing::InCycle(_) => (Tone::Bad, "In a cycle"),
        Standing::Deferred(_) => (Tone::Plain, "Deferred"),
        Standing::Applying(_) => (Tone::Busy, "Applying"),
        Standing::Applied => (Tone::Good, "Applied"),
        Standing::PartlyApplied => (Tone::Warning, "Partly applied"),
        Standing::ApplyFailed => (Tone::Bad, "Apply failed"),
        Standing::Interrupted(_) => (Tone::Bad, "Interrupted"),
        Standing::Skipped => (Tone::Plain, "Skipped"),
        Standing::Moved => (Tone::Good, "Moved"),
        Standing::Unused => (Tone::Plain, "Not in use"),
    };
    (tone, words.to_owned())
}
