//! The page of a root: what is applied there, what is owed, where to go back to, and its history.

use std::collections::BTreeSet;

use askama::Template;
use jiff::Timestamp;
use serde::Deserialize;

use super::{
    AuditLine, Layout, Link,
    activity::{HeldBy, Note, RunRow},
    audit::AuditRow,
    query_string,
    status::Color,
    time,
};
use crate::domain::{
    base::{Login, Repo, RunId, Sha},
    records::{ApplyResult, HoldState, InventoryEntry, InventoryStatus, LastApply, Queue, Run},
    rules::ServerConfig,
    terraform::{RootId, StateKey},
};

const HISTORY_ROWS: usize = 50;

/// The query that names a root in its page's address.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RootAddress {
    dir: String,
    workspace: String,
    name: Option<String>,
    former_state: Option<String>,
}

#[derive(Template)]
#[template(path = "root.html", config = "src/web/askama.toml")]
pub struct RootPage {
    layout: Layout,
    root: RootId,
    repo: Repo,
    environment: Option<String>,
    state: Option<String>,
    color: Color,
    status: &'static str,
    meaning: &'static str,
    last_apply: Option<(Applied, ApplyResult)>,
    last_good: Option<Applied>,
    owed: Vec<Link>,
    notes: Vec<Note>,
    runs: Vec<RunRow>,
    /// This changes whenever the root's applies do, so that the history need not be read for every update of the page.
    pub history_version: String,
    history: Vec<AuditRow>,
}

/// An apply, as the commit that links to its run, and its pull request.
pub(super) struct Applied {
    pub commit: Sha,
    pub run_url: String,
    pub pull: Option<Link>,
    pub by_and_when: String,
}

impl RootAddress {
    pub(super) fn url(prefix: &str, repo: &Repo, root: &RootId) -> String {
        let query = query_string(&[
            ("dir", root.dir.as_str()),
            ("workspace", if root.workspace.is_default() { "" } else { root.workspace.as_str() }),
            ("name", root.name.as_deref().unwrap_or_default()),
            ("former_state", root.former_state.as_ref().map_or("", |state| state.0.as_str())),
        ]);
        format!("{prefix}/roots/{repo}{query}")
    }

    pub fn root(&self) -> Option<RootId> {
        Some(RootId {
            dir: self.dir.parse().ok()?,
            workspace: if self.workspace.is_empty() { Default::default() } else { self.workspace.parse().ok()? },
            name: self.name.clone(),
            former_state: self.former_state.as_deref().map(str::parse).transpose().ok()?.map(StateKey),
        })
    }
}

impl RootPage {
    pub fn new(
        layout: Layout,
        entry: &InventoryEntry,
        (queue, config, now): (&Queue, &ServerConfig, Timestamp),
        readable: &BTreeSet<Repo>,
    ) -> Self {
        let (prefix, repo) = (&layout.prefix, &entry.repo);
        let runs: Vec<_> =
            queue.runs.values().filter(|run| run.subject().repo == *repo && run.root.id == entry.root).collect();
        let holds = queue.holds.values().filter(|hold| {
            hold.holder.repo == *repo && hold.root == entry.root && hold.hold_state == HoldState::Applied
        });
        let notes: Vec<_> = holds
            .map(|hold| {
                HeldBy::of(hold, Some(entry), queue).note(&[hold], Link::to_subject(prefix, &hold.holder, config), now)
            })
            .collect();
        let (color, status, meaning) = if runs.iter().any(|run| run.has_started_applying()) {
            (Color::Busy, "applying", "An apply is changing this root's resources now.")
        } else {
            (entry.status().into(), entry.status().into(), meaning(entry.status()))
        };
        let applied = |apply| Applied::new(prefix, repo, apply, config);
        let applies = runs
            .iter()
            .filter(|run| run.is_apply())
            .map(|run| run.id)
            .chain(entry.last_apply.as_ref().map(|apply| apply.run));
        Self {
            root: entry.root.clone(),
            repo: config.repo_names.current(repo),
            environment: entry.rules(config).environment().map(ToString::to_string),
            state: entry.state.as_ref().map(|state| state.address.clone()),
            last_apply: entry.last_apply.as_ref().map(|apply| (applied(apply), apply.result)),
            last_good: entry.last_good.as_ref().map(applied),
            owed: owed(prefix, entry, config),
            runs: runs.iter().map(|run| RunRow::new(prefix, run, (config, now), readable)).collect(),
            // The minute is part of it, because a refusal or a skip changes nothing else that is read here.
            history_version: format!(
                "{status}-{}-{}-{}",
                notes.len(),
                applies.map(|run| run.to_string()).collect::<Vec<_>>().join("."),
                now.as_second() / 60
            ),
            history: Vec::new(),
            color,
            status,
            meaning,
            notes,
            layout,
        }
    }

    /// `rows` are the root's audit records, newest first.
    pub fn add_history(&mut self, rows: &[(i64, String)], config: &ServerConfig) {
        let lines = rows.iter().take(HISTORY_ROWS).map(|(number, text)| AuditLine::new(*number, text.clone()));
        self.history = lines.map(|line| AuditRow::new(&self.layout.prefix, &line, config)).collect();
    }

    fn audit_query(&self) -> String {
        query_string(&[("repo", self.repo.as_str()), ("dir", self.root.dir.as_str())])
    }
}

impl Applied {
    pub fn new(prefix: &str, repo: &Repo, apply: &LastApply, config: &ServerConfig) -> Self {
        Self::of(
            prefix,
            (apply.run, &apply.commit),
            apply.pull.map(|number| Link::to_pull(prefix, repo, number, config)),
            apply.by.as_ref(),
            apply.at,
        )
    }

    pub fn of_run(prefix: &str, run: &Run, config: &ServerConfig) -> Self {
        let (subject, request) = (run.subject(), &run.request);
        let pull = subject.number.pull_number().map(|number| Link::to_pull(prefix, &subject.repo, number, config));
        Self::of(prefix, (run.id, &request.head), pull, request.by.as_ref(), request.at)
    }

    fn of(prefix: &str, (run, commit): (RunId, &Sha), pull: Option<Link>, by: Option<&Login>, at: Timestamp) -> Self {
        let by = by.map(|by| format!("by {by}, ")).unwrap_or_default();
        Self {
            commit: commit.clone(),
            run_url: format!("{prefix}/runs/{run}"),
            pull,
            by_and_when: format!("{by}{}", time(at)),
        }
    }
}

/// Links to the merged changes that are not applied in the root. A commit without a pull request has no page of its own.
pub(super) fn owed(prefix: &str, entry: &InventoryEntry, config: &ServerConfig) -> Vec<Link> {
    let links = entry.owed().map(|debt| match debt.change.pull {
        Some(number) => Link::to_pull(prefix, &entry.repo, number, config),
        None => Link::new(debt.change.commit.short(), RootAddress::url(prefix, &entry.repo, &entry.root)),
    });
    let mut links: Vec<_> = links.collect();
    links.dedup_by(|one, other| one.text == other.text);
    links
}

fn meaning(status: InventoryStatus) -> &'static str {
    match status {
        InventoryStatus::Current => "Its last apply or clean plan had the code that the default branch has now.",
        InventoryStatus::Ahead => "It has code applied that is not merged.",
        InventoryStatus::Behind => "The default branch has code that is not applied here.",
        InventoryStatus::Failed => "Its last apply failed or was interrupted, so some changes may have been made.",
        InventoryStatus::Unknown => "This server has neither applied it nor seen it plan without changes.",
    }
}
