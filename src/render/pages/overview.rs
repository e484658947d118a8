//! The page of environments: what runs, who waits and why.

use std::collections::{BTreeMap, BTreeSet};

use askama::Template;
use jiff::Timestamp;

use super::{Frame, Link, Markup, Tone, kind_of_run, link_to_pull, sentence, time};
use crate::{
    domain::{
        drift::Watch,
        environment::EnvName,
        holds::Grip,
        names::{PullId, Repo},
        policy::Policy,
        queue::{Phase, Queue, Run, RunRecord, Stop},
        rules::Rules,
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
    pub policy: &'a Policy,
    pub queue: &'a Queue,
    pub watches: &'a [(PullId, Watch)],
    /// Newest first.
    pub latest: &'a [RunRecord],
    pub readable: &'a BTreeSet<Repo>,
    pub now: Timestamp,
}

#[derive(Template)]
#[template(path = "overview.html", config = "src/render/askama.toml")]
pub struct Overview {
    frame: Frame,
    stop: Option<Stop>,
    is_admin: bool,
    /// By repository and environment.
    cards: BTreeMap<(Repo, String), Card>,
    recent: Vec<(Link, String, String)>,
}

#[derive(Default)]
struct Card {
    badges: Vec<(Tone, String)>,
    notes: Vec<(Tone, Markup, Option<Link>)>,
    runs: Vec<RunRow>,
}

struct RunRow {
    tone: Tone,
    run: Link,
    root: String,
    pull: Link,
    state: Markup,
}

impl Overview {
    pub fn new(frame: Frame, sources: &Sources<'_>, is_admin: bool) -> Self {
        let stop = sources.queue.stop.clone().filter(|_| is_admin || !sources.readable.is_empty());
        let mut page = Self { frame, stop, is_admin, cards: BTreeMap::new(), recent: Vec::new() };
        page.add_rules(sources);
        page.add_queue(sources);
        page.add_drift(sources);
        let mut seen = BTreeSet::new();
        for run in sources
            .latest
            .iter()
            .filter(|run| sources.readable.contains(&run.pull.repo) && seen.insert(&run.pull))
            .take(RECENT_PULLS)
        {
            page.recent.push((
                link_to_pull(&page.frame.prefix, &run.pull),
                format!("{} of {}", kind_of_run(run.kind), run.root),
                time(run.at),
            ));
        }
        page
    }

    fn card(&mut self, repo: &Repo, environment: Option<&EnvName>) -> &mut Card {
        self.cards.entry((repo.clone(), environment.map_or("other roots", EnvName::as_str).to_owned())).or_default()
    }

    fn add_rules(&mut self, Sources { policy, readable, now, .. }: &Sources<'_>) {
        for (repo, environment) in
            readable.iter().flat_map(|repo| policy.of(repo).environments().iter().map(move |found| (repo, found)))
        {
            let card = self.card(repo, Some(&environment.name));
            card.badges.extend(environment.protected.then(|| (Tone::Plain, "protected".to_owned())));
            card.badges.extend(environment.approval.count.map(|needed| (Tone::Plain, count(needed, "approval"))));
            match environment.calendar.closure(*now) {
                Some(closure) => card.notes.push((
                    Tone::Warning,
                    sentence(&format!("{} Applies go on {}.", closed(&closure), opening(&closure))),
                    None,
                )),
                None if !environment.calendar.windows.is_empty() => {
                    card.badges.push((Tone::Good, "window open".to_owned()))
                }
                None => {}
            }
        }
    }

    fn add_queue(&mut self, Sources { policy, queue, readable, .. }: &Sources<'_>) {
        let (prefix, is_seen) = (self.frame.prefix.clone(), |pull: &PullId| readable.contains(&pull.repo));
        let mut note = |pull: &PullId, rules: Rules, tone, text: String| {
            self.card(&pull.repo, rules.environment()).notes.push((
                tone,
                sentence(&text),
                Some(link_to_pull(&prefix, pull)),
            ));
        };
        for pause in queue.pauses.values().filter(|pause| is_seen(&pause.pull)) {
            let text = format!(
                "**Applies are paused**: that of {} did not end cleanly. Check it, and resume on",
                code(&pause.root.id)
            );
            note(&pause.pull, policy.rules(&pause.pull.repo, &pause.root), Tone::Bad, text);
        }
        for hold in queue.holds.values().filter(|hold| is_seen(&hold.pull) && hold.grip == Grip::Applied) {
            note(
                &hold.pull,
                hold.rules(policy),
                Tone::Plain,
                format!("{} is applied and not merged, and so held by", code(&hold.root)),
            );
        }
        let mut runs: Vec<_> = queue.runs.values().filter(|run| is_seen(run.pull())).collect();
        runs.sort_by_key(|run| run.lease().is_none());
        for run in runs {
            let (tone, state) = state_of(run);
            let link =
                Link { text: kind_of_run((&run.job).into()).to_owned(), href: format!("{prefix}/runs/{}", run.id) };
            let row = RunRow {
                tone,
                run: link,
                root: run.root.id.to_string(),
                pull: link_to_pull(&prefix, run.pull()),
                state: sentence(&state),
            };
            self.card(&run.pull().repo, policy.rules(&run.pull().repo, &run.root).environment()).runs.push(row);
        }
    }

    fn add_drift(&mut self, Sources { watches, readable, .. }: &Sources<'_>) {
        for (id, watch) in watches.iter().filter(|(id, _)| readable.contains(&id.repo)) {
            let card = self.card(&id.repo, Some(&watch.environment));
            let issue = watch
                .open_issue()
                .map(|issue| Link { text: format!("Issue #{}", issue.number), href: issue.url.clone() });
            match watch.scanned.as_ref().map(|(_, at)| time(*at)) {
                Some(at) if !watch.is_clear() => card.notes.push((
                    Tone::Warning,
                    sentence(&format!("**Drift**: {}, at {at}.", extent(watch))),
                    issue,
                )),
                Some(at) => card.badges.push((Tone::Good, format!("no drift at {at}"))),
                None => {}
            }
        }
    }
}

pub(super) fn state_of(run: &Run) -> (Tone, String) {
    match &run.phase {
        Phase::Queued(None) => (Tone::Plain, "Queued".to_owned()),
        Phase::Queued(Some(why)) => (Tone::Warning, wait(why)),
        Phase::Postponed { .. } => (Tone::Warning, "It goes on by itself after an outage.".to_owned()),
        Phase::Working(_) => (Tone::Busy, "Running".to_owned()),
        Phase::Applying { .. } => (Tone::Busy, "Applying".to_owned()),
        Phase::Stopping(_) => (Tone::Plain, "Stopping".to_owned()),
    }
}
