//! The page of a run.

use std::collections::BTreeSet;

use askama::{Template, filters::HtmlSafe};
use jiff::Timestamp;

use super::{
    Layout, Link, Markup,
    status::{self, Color},
    subject_name, time,
};
use crate::{
    domain::{
        base::Repo,
        decide::Progress,
        records::{Queue, RootEntry, RootLine, RunRecord, RunResult, ShownPlan, SubjectState},
        rules::ServerConfig,
    },
    render::{
        self, Links, Spelling,
        root_line::{describe_root, plan_notes},
    },
};

/// A log only grows, and has its own route for that. So an update of the page never loads it.
pub const LOG_VERSION: &str = "log";

#[derive(Template)]
#[template(path = "run.html", config = "src/web/askama.toml")]
pub struct RunPage {
    layout: Layout,
    links: Links,
    subject: String,
    record: RunRecord,
    banner: RunBanner,
    excerpt: LogExcerpt,
}

/// The next part of a log.
#[derive(Default)]
pub struct LogExcerpt {
    pub html: Markup,
    /// The position at which the next excerpt starts.
    pub after: String,
    pub is_partial: bool,
}

/// How things stand now with a run's subject.
pub struct BannerData<'a> {
    pub subject: &'a SubjectState,
    pub queue: &'a Queue,
    pub config: &'a ServerConfig,
    /// The other repositories that the page may name.
    pub readable: &'a BTreeSet<Repo>,
    pub now: Timestamp,
}

/// A run's state or result, and what follows from it now.
#[derive(Template)]
#[template(path = "run_banner.html", config = "src/web/askama.toml")]
pub struct RunBanner {
    pub goes_on: bool,
    color: Color,
    result: String,
    notes: Vec<Markup>,
    later_run: Option<Link>,
}

impl RunPage {
    pub fn new(
        layout: Layout,
        links: Links,
        record: RunRecord,
        banner: RunBanner,
        excerpt: LogExcerpt,
        config: &ServerConfig,
    ) -> Self {
        Self { subject: subject_name(&record.subject, config), layout, links, record, banner, excerpt }
    }

    fn next_excerpt_url(&self) -> String {
        let separator = if self.links.token.is_some() { '&' } else { '?' };
        format!("{}{separator}after={}", self.links.run_url(self.record.id), self.excerpt.after)
    }
}

impl HtmlSafe for RunBanner {}

impl RunBanner {
    pub fn new(record: &RunRecord, result: &RunResult, data: &BannerData<'_>, links: &Links) -> Self {
        let spelling = Spelling::new(data.config, &record.subject.repo).for_reader_of(data.readable);
        if let Some(run) = data.queue.runs.get(&record.id) {
            let status = status::of_queued(run, spelling, data.now);
            let notes = vec![status.why, status.asked];
            return Self { goes_on: true, color: status.color, result: status.word.to_owned(), notes, later_run: None };
        }
        let entry = data.subject.entries.get(&record.root);
        let notes = match result {
            RunResult::Line(line) => data.notes(record, line, entry, spelling),
            RunResult::Checks(..) | RunResult::Overwritten => Vec::new(),
        };
        let later_run = entry.and_then(|entry| entry.last_run).filter(|run| *run > record.id);
        let (color, result) = status::of_ended(record, result, spelling);
        Self {
            goes_on: false,
            color,
            result,
            notes: notes.iter().map(|note| Markup::inline(note)).collect(),
            later_run: later_run.map(|run| Link::new("The root's latest run", links.run_url(run))),
        }
    }
}

impl BannerData<'_> {
    /// A comment's notes say what to do next, so they are left out once something else has happened to the root.
    fn notes(
        &self,
        record: &RunRecord,
        line: &RootLine,
        entry: Option<&RootEntry>,
        spelling: Spelling<'_>,
    ) -> Vec<String> {
        let is_current = entry.is_some_and(|entry| entry.is_described_by(line));
        let is_the_latest = entry.is_some_and(|entry| entry.last_run == Some(record.id));
        match (line, line.shown()) {
            (_, Some(shown)) if is_current => {
                let progress = Progress::of(self.subject, self.queue, self.config, self.now);
                let next =
                    progress.map(|progress| format!("**Next:** {}", render::next_step(&progress.next, spelling)));
                let held_by = entry.and_then(|entry| self.queue.other_holder(&record.subject, &entry.root));
                let shown = ShownPlan { held_by, ..shown.clone() };
                plan_notes(&record.root, &shown, spelling).into_iter().chain(next).collect()
            }
            (_, Some(shown)) => match entry.filter(|entry| entry.latest_plan() == Some(shown.plan.id)) {
                Some(entry) => vec![format!("What has become of this plan: **{}**.", status::of_entry(entry).1)],
                None => vec!["**This plan is no longer current**, and cannot be applied.".to_owned()],
            },
            (RootLine::Applied { replanned, .. }, _) if *replanned || is_the_latest => {
                describe_root(&record.root, line, spelling).notes
            }
            (RootLine::PlanFailed { .. } | RootLine::ApplyFailed { .. } | RootLine::Interrupted { .. }, _)
                if !is_current =>
            {
                Vec::new()
            }
            _ if is_current && !self.queue.is_paused_by(&record.subject, &record.root) => {
                describe_root(&record.root, &line.clone().resumed(), spelling).notes
            }
            _ if is_current || is_the_latest => describe_root(&record.root, line, spelling).notes,
            _ => Vec::new(),
        }
    }
}
