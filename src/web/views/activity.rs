//! What runs, who waits and why, and what stands in the way of applies.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use askama::Template;
use jiff::Timestamp;

use super::{
    Layout, Link, Markup, since,
    status::{self, Color, RunStatus},
    time,
};
use crate::{
    domain::{
        base::{Repo, SubjectId},
        records::{AppliedCode, ApplyStop, DriftMonitor, Hold, HoldState, InventoryEntry, Queue, Run, RunRecord},
        rules::ServerConfig,
        terraform::RootId,
    },
    render::{
        Spelling,
        drift::drift_summary,
        markdown::{code, code_list},
        obstacles::{when_open, why_closed},
    },
};

const RECENT_PULLS: usize = 15;
const MAX_RUNS: usize = 500;

pub struct ActivityData {
    pub config: Arc<ServerConfig>,
    pub queue: Arc<Queue>,
    pub monitors: Vec<(SubjectId, DriftMonitor)>,
    /// The inventory's entries of the roots whose states are held.
    pub held: BTreeMap<Repo, BTreeMap<RootId, InventoryEntry>>,
    pub readable_repos: BTreeSet<Repo>,
    pub can_stop_applies: bool,
    pub now: Timestamp,
}

pub struct Activity {
    pub(super) stop: Option<ApplyStop>,
    pub(super) can_stop_applies: bool,
    /// The most urgent note comes first.
    pub(super) notes: Vec<Note>,
    /// The runs that have begun come first.
    pub(super) runs: Vec<RunRow>,
    pub(super) all_runs: usize,
}

pub(super) struct Note {
    pub color: Color,
    pub text: Markup,
    pub link: Option<Link>,
}

pub(super) struct RunRow {
    pub run: Link,
    pub root: String,
    pub subject: Link,
    pub status: RunStatus,
}

/// The state of the apply that has taken a hold.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum HeldBy {
    FailedApply,
    RunningApply,
    Apply,
}

#[derive(Template)]
#[template(path = "queue.html", config = "src/web/askama.toml")]
pub struct QueuePage {
    layout: Layout,
    activity: Activity,
    /// Each pull request, its latest run, and when that was requested.
    recent: Vec<(Link, String, String)>,
}

impl QueuePage {
    /// `latest` are the latest runs, newest first.
    pub fn new(activity: Activity, layout: Layout, latest: &[RunRecord], data: &ActivityData) -> Self {
        let mut seen = BTreeSet::new();
        let visible = latest.iter().filter(|run| data.is_visible(&run.subject) && seen.insert(&run.subject));
        let row = |run: &RunRecord| {
            let link = Link::to_subject(&layout.prefix, &run.subject, &data.config);
            (link, format!("{} of {}", status::run_kind(run.kind), run.root), time(run.at))
        };
        Self { recent: visible.take(RECENT_PULLS).map(row).collect(), layout, activity }
    }
}

impl Activity {
    pub fn new(prefix: &str, data: &ActivityData) -> Self {
        let mut runs: Vec<_> = data.queue.runs.values().filter(|run| data.is_visible(run.subject())).collect();
        runs.sort_by_key(|run| (!run.has_started_applying(), run.lease().is_none(), !run.is_apply()));
        let mut notes: Vec<_> = [data.pauses(prefix), data.closed_periods(), data.drift(), data.holds(prefix)]
            .into_iter()
            .flatten()
            .collect();
        notes.sort_by_key(|note| (note.color != Color::Bad, note.color != Color::Warning));
        Self {
            stop: data.queue.stop.clone().filter(|_| data.can_stop_applies || !data.readable_repos.is_empty()),
            can_stop_applies: data.can_stop_applies,
            notes,
            all_runs: runs.len(),
            runs: runs
                .into_iter()
                .take(MAX_RUNS)
                .map(|run| RunRow::new(prefix, run, (&data.config, data.now), &data.readable_repos))
                .collect(),
        }
    }
}

impl RunRow {
    pub fn new(prefix: &str, run: &Run, (config, now): (&ServerConfig, Timestamp), readable: &BTreeSet<Repo>) -> Self {
        Self {
            run: Link::new(status::run_kind((&run.job).into()), format!("{prefix}/runs/{}", run.id)),
            root: run.root.id.to_string(),
            subject: Link::to_subject(prefix, run.subject(), config),
            status: status::of_queued(run, Spelling::new(config, &run.subject().repo).for_reader_of(readable), now),
        }
    }
}

impl HeldBy {
    /// A hold is taken when its apply starts, and stays if that fails.
    pub fn of(hold: &Hold, entry: Option<&InventoryEntry>, queue: &Queue) -> Self {
        let is_its_apply = |run: &Run| run.has_started_applying() && run.state_key() == Some(&hold.state);
        if queue.runs.values().any(is_its_apply) {
            Self::RunningApply
        } else if entry.is_some_and(|entry| entry.code == AppliedCode::Failed) {
            Self::FailedApply
        } else {
            Self::Apply
        }
    }

    /// `holds` must be one subject's, and `link` must lead to that subject.
    pub fn note(self, holds: &[&Hold], link: Link, now: Timestamp) -> Note {
        let (color, words) = match self {
            Self::RunningApply => (Color::Busy, "Applying"),
            Self::FailedApply => (Color::Bad, "**Apply failed** or was interrupted, and not merged"),
            Self::Apply => (Color::Plain, "Applied and not merged"),
        };
        let (roots, first) =
            (code_list(holds.iter().map(|hold| &hold.root)), holds.iter().map(|hold| hold.since).min());
        let text = format!("{words}: {roots}. Held since {} by", since(first.unwrap_or(now), now));
        Note { color, text: Markup::inline(&text), link: Some(link) }
    }
}

impl ActivityData {
    fn is_visible(&self, subject: &SubjectId) -> bool {
        self.readable_repos.contains(&subject.repo)
    }

    fn name_of(&self, repo: &Repo) -> String {
        code(self.config.repo_names.current(repo).full_name())
    }

    fn pauses(&self, prefix: &str) -> Vec<Note> {
        let pauses = self.queue.pauses.values().filter(|pause| self.is_visible(&pause.subject));
        let notes = pauses.map(|pause| {
            let text = format!(
                "**Applies are paused** in {}: the apply of {} did not end cleanly. Check its state, then resume on",
                code(&pause.group),
                code(&pause.root.id)
            );
            Note {
                color: Color::Bad,
                text: Markup::inline(&text),
                link: Some(Link::to_subject(prefix, &pause.subject, &self.config)),
            }
        });
        notes.collect()
    }

    /// One entry of `repos.yaml` often serves many repositories, so those with the same closed period share a note.
    fn closed_periods(&self) -> Vec<Note> {
        let mut repos_by_text = BTreeMap::<_, Vec<_>>::new();
        for repo in &self.readable_repos {
            for environment in self.config.for_repo(repo).environments() {
                let Some(period) = environment.closed_period(self.now, self.queue.deploy_freezes_of(repo)) else {
                    continue;
                };
                let text = format!("{} Applies continue {}.", why_closed(&period), when_open(&period));
                let name = self.config.repo_names.current(repo).full_name().to_owned();
                repos_by_text.entry((environment.name.clone(), text)).or_default().push(name);
            }
        }
        let notes = repos_by_text.into_iter().map(|((environment, text), repos)| {
            let text = format!("**{}** of {}: {text}", code(environment), code_list(repos));
            Note { color: Color::Warning, text: Markup::inline(&text), link: None }
        });
        notes.collect()
    }

    fn drift(&self) -> Vec<Note> {
        let drifted = self.monitors.iter().filter(|(id, monitor)| self.is_visible(id) && !monitor.is_clear());
        let notes = drifted.filter_map(|(id, monitor)| {
            let (environment, at) = (code(&monitor.environment), time(monitor.scanned.as_ref()?.1));
            let text = format!(
                "**Drift** in {environment} of {}: {}, at {at}.",
                self.name_of(&id.repo),
                drift_summary(monitor)
            );
            let link =
                monitor.open_issue().map(|issue| Link::new(format!("Issue #{}", issue.number), issue.url.clone()));
            Some(Note { color: Color::Warning, text: Markup::inline(&text), link })
        });
        notes.collect()
    }

    fn holds(&self, prefix: &str) -> Vec<Note> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for hold in self
            .queue
            .holds
            .values()
            .filter(|hold| self.is_visible(&hold.holder) && hold.hold_state == HoldState::Applied)
        {
            let entry = self.held.get(&hold.holder.repo).and_then(|entries| entries.get(&hold.root));
            groups.entry((HeldBy::of(hold, entry, &self.queue), &hold.holder)).or_default().push(hold);
        }
        let notes = groups.into_iter().map(|((held_by, holder), mut holds)| {
            holds.sort_by_key(|hold| &hold.root);
            held_by.note(&holds, Link::to_subject(prefix, holder, &self.config), self.now)
        });
        notes.collect()
    }
}
