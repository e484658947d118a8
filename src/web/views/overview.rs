//! The page of environments: what runs, who waits and why.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use jiff::Timestamp;

use super::{Color, Layout, Link, Markup, inline_markup, run_kind_label, subject_link, time};
use crate::{
    domain::{
        base::{EnvName, Repo, SubjectId},
        records::{ApplyStop, DriftMonitor, HoldState, Queue, Run, RunRecord, RunState},
        rules::{Rules, ServerConfig},
    },
    render::{
        Spelling, count,
        drift::drift_summary,
        markdown::code,
        obstacles::{when_open, why_closed},
        waits::wait_sentence,
    },
};

const RECENT_PULLS: usize = 15;

pub struct OverviewData<'a> {
    pub config: &'a ServerConfig,
    pub queue: &'a Queue,
    pub monitors: &'a [(SubjectId, DriftMonitor)],
    /// The latest runs, newest first.
    pub latest: &'a [RunRecord],
    pub readable_repos: &'a BTreeSet<Repo>,
    pub now: Timestamp,
}

#[derive(Template)]
#[template(path = "overview.html", config = "src/web/askama.toml")]
pub struct Overview {
    layout: Layout,
    stop: Option<ApplyStop>,
    is_admin: bool,
    /// One card for each repository and environment.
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
    subject: Link,
    state: Markup,
}

impl Overview {
    pub fn new(layout: Layout, sources: &OverviewData<'_>, is_admin: bool) -> Self {
        let stop = if is_admin || !sources.readable_repos.is_empty() { sources.queue.stop.clone() } else { None };
        let mut page = Self { layout, stop, is_admin, cards: BTreeMap::new(), recent: Vec::new() };
        page.add_rules(sources);
        page.add_queue(sources);
        page.add_drift(sources);
        let mut seen = BTreeSet::new();
        for run in sources
            .latest
            .iter()
            .filter(|run| sources.readable_repos.contains(&run.subject.repo) && seen.insert(&run.subject))
            .take(RECENT_PULLS)
        {
            page.recent.push((
                subject_link(&page.layout.prefix, &run.subject, sources.config),
                format!("{} of {}", run_kind_label(run.kind), run.root),
                time(run.at),
            ));
        }
        page
    }

    fn card(&mut self, repo: &Repo, environment: Option<&EnvName>) -> &mut Card {
        self.cards.entry((repo.clone(), environment.map_or("other roots", EnvName::as_str).to_owned())).or_default()
    }

    fn add_rules(&mut self, OverviewData { config, queue, readable_repos, now, .. }: &OverviewData<'_>) {
        for (repo, environment) in readable_repos
            .iter()
            .flat_map(|repo| config.for_repo(repo).environments().iter().map(move |found| (repo, found)))
        {
            let card = self.card(repo, Some(&environment.name));
            if environment.protected {
                card.badges.push((Color::Plain, "protected".to_owned()));
            }
            card.badges.extend(environment.approval.count.map(|needed| (Color::Plain, count(needed, "approval"))));
            match environment.closed_period(*now, queue.deploy_freezes_of(repo)) {
                Some(period) => card.notes.push((
                    Color::Warning,
                    inline_markup(&format!("{} Applies continue {}.", why_closed(&period), when_open(&period))),
                    None,
                )),
                None if !environment.calendar.windows.is_empty() => {
                    card.badges.push((Color::Good, "window open".to_owned()))
                }
                None => {}
            }
        }
    }

    fn add_queue(&mut self, OverviewData { config, queue, readable_repos, .. }: &OverviewData<'_>) {
        let prefix = self.layout.prefix.clone();
        let is_visible = |subject: &SubjectId| readable_repos.contains(&subject.repo);
        let mut note = |subject: &SubjectId, rules: Rules, color, text: String| {
            self.card(&subject.repo, rules.environment()).notes.push((
                color,
                inline_markup(&text),
                Some(subject_link(&prefix, subject, config)),
            ));
        };
        for pause in queue.pauses.values().filter(|pause| is_visible(&pause.subject)) {
            let text = format!(
                "**Applies are paused**: the apply of {} did not end cleanly. Check its state, then resume on",
                code(&pause.root.id)
            );
            note(&pause.subject, config.rules(&pause.subject.repo, &pause.root), Color::Bad, text);
        }
        for hold in
            queue.holds.values().filter(|hold| is_visible(&hold.holder) && hold.hold_state == HoldState::Applied)
        {
            note(
                &hold.holder,
                hold.rules(config),
                Color::Plain,
                format!("{} is applied and not merged, so its state is held by", code(&hold.root)),
            );
        }
        let mut runs: Vec<_> = queue.runs.values().filter(|run| is_visible(run.subject())).collect();
        runs.sort_by_key(|run| run.lease().is_none());
        for run in runs {
            let (color, state) = queued_run_state(run, Spelling::new(config, &run.subject().repo));
            let link =
                Link { text: run_kind_label((&run.job).into()).to_owned(), href: format!("{prefix}/runs/{}", run.id) };
            let row = RunRow {
                color,
                run: link,
                root: run.root.id.to_string(),
                subject: subject_link(&prefix, run.subject(), config),
                state: inline_markup(&state),
            };
            self.card(&run.subject().repo, config.rules(&run.subject().repo, &run.root).environment()).runs.push(row);
        }
    }

    fn add_drift(&mut self, OverviewData { monitors, readable_repos, .. }: &OverviewData<'_>) {
        for (id, monitor) in monitors.iter().filter(|(id, _)| readable_repos.contains(&id.repo)) {
            let card = self.card(&id.repo, Some(&monitor.environment));
            let issue = monitor
                .open_issue()
                .map(|issue| Link { text: format!("Issue #{}", issue.number), href: issue.url.clone() });
            match monitor.scanned.as_ref().map(|(_, at)| time(*at)) {
                Some(at) if !monitor.is_clear() => card.notes.push((
                    Color::Warning,
                    inline_markup(&format!("**Drift**: {}, at {at}.", drift_summary(monitor))),
                    issue,
                )),
                Some(at) => card.badges.push((Color::Good, format!("no drift at {at}"))),
                None => {}
            }
        }
    }
}

pub(super) fn queued_run_state(run: &Run, spelling: Spelling<'_>) -> (Color, String) {
    match &run.run_state {
        RunState::Queued(None) => (Color::Plain, "Queued".to_owned()),
        RunState::Queued(Some(why)) => (Color::Warning, wait_sentence(why, spelling)),
        RunState::Postponed { .. } => {
            (Color::Warning, "The run is retried automatically after this outage.".to_owned())
        }
        RunState::Working(_) => (Color::Busy, "Running".to_owned()),
        RunState::Applying { .. } => (Color::Busy, "Applying".to_owned()),
        RunState::Stopping(_) => (Color::Plain, "Stopping".to_owned()),
    }
}
