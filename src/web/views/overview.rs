//! The page of environments: what runs, who waits and why.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use jiff::Timestamp;

use super::{Color, Layout, Link, Markup, kind_of_run, link_to_pull, sentence, time};
use crate::{
    domain::{
        base::{EnvName, Repo, SubjectId},
        records::{ApplyStop, DriftMonitor, HoldState, Queue, Run, RunRecord, RunState},
        rules::{Rules, ServerConfig},
    },
    render::{
        count,
        drift::extent,
        markdown::code,
        obstacles::{closed, opening},
        waits::wait,
    },
};

const RECENT_PULLS: usize = 15;

pub struct Sources<'a> {
    pub config: &'a ServerConfig,
    pub queue: &'a Queue,
    pub monitors: &'a [(SubjectId, DriftMonitor)],
    /// Newest first.
    pub latest: &'a [RunRecord],
    pub readable: &'a BTreeSet<Repo>,
    pub now: Timestamp,
}

#[derive(Template)]
#[template(path = "overview.html", config = "src/web/askama.toml")]
pub struct Overview {
    layout: Layout,
    stop: Option<ApplyStop>,
    is_admin: bool,
    /// By repository and environment.
    cards: BTreeMap<(Repo, String), Card>,
    recent: Vec<(Link, String, String)>,
}

#[derive(Default)]
struct Card {
    badges: Vec<(Color, String)>,
    notes: Vec<(Color, Markup, Option<Link>)>,
    runs: Vec<RunRow>,
}

struct RunRow {
    color: Color,
    run: Link,
    root: String,
    pull: Link,
    state: Markup,
}

impl Overview {
    pub fn new(layout: Layout, sources: &Sources<'_>, is_admin: bool) -> Self {
        let stop = sources.queue.stop.clone().filter(|_| is_admin || !sources.readable.is_empty());
        let mut page = Self { layout, stop, is_admin, cards: BTreeMap::new(), recent: Vec::new() };
        page.add_rules(sources);
        page.add_queue(sources);
        page.add_drift(sources);
        let mut seen = BTreeSet::new();
        for run in sources
            .latest
            .iter()
            .filter(|run| sources.readable.contains(&run.subject.repo) && seen.insert(&run.subject))
            .take(RECENT_PULLS)
        {
            page.recent.push((
                link_to_pull(&page.layout.prefix, &run.subject),
                format!("{} of {}", kind_of_run(run.kind), run.root),
                time(run.at),
            ));
        }
        page
    }

    fn card(&mut self, repo: &Repo, environment: Option<&EnvName>) -> &mut Card {
        self.cards.entry((repo.clone(), environment.map_or("other roots", EnvName::as_str).to_owned())).or_default()
    }

    fn add_rules(&mut self, Sources { config, readable, now, .. }: &Sources<'_>) {
        for (repo, environment) in
            readable.iter().flat_map(|repo| config.for_repo(repo).environments().iter().map(move |found| (repo, found)))
        {
            let card = self.card(repo, Some(&environment.name));
            card.badges.extend(environment.protected.then(|| (Color::Plain, "protected".to_owned())));
            card.badges.extend(environment.approval.count.map(|needed| (Color::Plain, count(needed, "approval"))));
            match environment.calendar.closed_period(*now) {
                Some(closure) => card.notes.push((
                    Color::Warning,
                    sentence(&format!("{} Applies go on {}.", closed(&closure), opening(&closure))),
                    None,
                )),
                None if !environment.calendar.windows.is_empty() => {
                    card.badges.push((Color::Good, "window open".to_owned()))
                }
                None => {}
            }
        }
    }

    fn add_queue(&mut self, Sources { config, queue, readable, .. }: &Sources<'_>) {
        let (prefix, is_seen) = (self.layout.prefix.clone(), |pull: &SubjectId| readable.contains(&pull.repo));
        let mut note = |pull: &SubjectId, rules: Rules, color, text: String| {
            self.card(&pull.repo, rules.environment()).notes.push((
                color,
                sentence(&text),
                Some(link_to_pull(&prefix, pull)),
            ));
        };
        for pause in queue.pauses.values().filter(|pause| is_seen(&pause.subject)) {
            let text = format!(
                "**Applies are paused**: that of {} did not end cleanly. Check it, and resume on",
                code(&pause.root.id)
            );
            note(&pause.subject, config.rules(&pause.subject.repo, &pause.root), Color::Bad, text);
        }
        for hold in queue.holds.values().filter(|hold| is_seen(&hold.holder) && hold.hold_state == HoldState::Applied) {
            note(
                &hold.holder,
                hold.rules(config),
                Color::Plain,
                format!("{} is applied and not merged, and so held by", code(&hold.root)),
            );
        }
        let mut runs: Vec<_> = queue.runs.values().filter(|run| is_seen(run.subject())).collect();
        runs.sort_by_key(|run| run.lease().is_none());
        for run in runs {
            let (color, state) = state_of(run);
            let link =
                Link { text: kind_of_run((&run.job).into()).to_owned(), href: format!("{prefix}/runs/{}", run.id) };
            let row = RunRow {
                color,
                run: link,
                root: run.root.id.to_string(),
                pull: link_to_pull(&prefix, run.subject()),
                state: sentence(&state),
            };
            self.card(&run.subject().repo, config.rules(&run.subject().repo, &run.root).environment()).runs.push(row);
        }
    }

    fn add_drift(&mut self, Sources { monitors, readable, .. }: &Sources<'_>) {
        for (id, monitor) in monitors.iter().filter(|(id, _)| readable.contains(&id.repo)) {
            let card = self.card(&id.repo, Some(&monitor.environment));
            let issue = monitor
                .open_issue()
                .map(|issue| Link { text: format!("Issue #{}", issue.number), href: issue.url.clone() });
            match monitor.scanned.as_ref().map(|(_, at)| time(*at)) {
                Some(at) if !monitor.is_clear() => card.notes.push((
                    Color::Warning,
                    sentence(&format!("**Drift**: {}, at {at}.", extent(monitor))),
                    issue,
                )),
                Some(at) => card.badges.push((Color::Good, format!("no drift at {at}"))),
                None => {}
            }
        }
    }
}

pub(super) fn state_of(run: &Run) -> (Color, String) {
    match &run.run_state {
        RunState::Queued(None) => (Color::Plain, "Queued".to_owned()),
        RunState::Queued(Some(why)) => (Color::Warning, wait(why)),
        RunState::Postponed { .. } => (Color::Warning, "It goes on by itself after an outage.".to_owned()),
        RunState::Working(_) => (Color::Busy, "Running".to_owned()),
        RunState::Applying { .. } => (Color::Busy, "Applying".to_owned()),
        RunState::Stopping(_) => (Color::Plain, "Stopping".to_owned()),
    }
}
