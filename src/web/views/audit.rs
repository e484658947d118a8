//! The page of the audit trail, and the filter that its form stands for.

use std::{fmt::Display, str::FromStr};

use askama::Template;
use serde::Deserialize;
use strum::VariantNames;

use super::{AuditLine, Layout, Link, query_string, time};
use crate::domain::{
    base::{Repo, SubjectId, SubjectNumber},
    records::{AuditEvent, AuditFilter},
    rules::ServerConfig,
};

/// The fields have the names of the flags of `plangate audit`.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct AuditQuery {
    repo: String,
    pull: String,
    environment: String,
    dir: String,
    event: String,
    by: String,
    since: String,
    until: String,
    pub before: String,
    pub format: String,
}

#[derive(Template)]
#[template(path = "audit.html", config = "src/web/askama.toml")]
pub struct AuditPage {
    layout: Layout,
    query: AuditQuery,
    problem: Option<String>,
    rows: Vec<AuditRow>,
    older: Option<i64>,
}

pub(super) struct AuditRow {
    pub number: i64,
    pub at: String,
    pub event: String,
    pub run_url: Option<String>,
    pub by: String,
    pub through: &'static str,
    pub repo: String,
    pub pull: Option<Link>,
    pub root: String,
    pub environment: String,
    pub details: String,
}

impl AuditQuery {
    /// `known` are the repositories that the requester can read, so that their names work without the host.
    pub fn filter(&self, known: &[Repo]) -> Result<AuditFilter, String> {
        let event = |name: &str| {
            AuditEvent::VARIANTS.contains(&name).then(|| name.to_owned()).ok_or("choose one from the list")
        };
        let filter = AuditFilter {
            repo: field("Repository", &self.repo, |name| AuditFilter::parse_repo(name, known))?,
            pull: field("Pull request", &self.pull, AuditFilter::parse_pull)?,
            environment: field("Environment", &self.environment, FromStr::from_str)?,
            dir: field("Directory", &self.dir, FromStr::from_str)?,
            event: field("Event", &self.event, event)?,
            by: field("By", &self.by, AuditFilter::parse_login)?,
            run: None,
            since: field("First day", &self.since, AuditFilter::parse_day)?,
            until: field("Last day", &self.until, AuditFilter::parse_day)?,
        };
        filter.check_days()?;
        Ok(filter)
    }
}

fn field<T, E: Display>(
    label: &str,
    text: &str,
    parse: impl FnOnce(&str) -> Result<T, E>,
) -> Result<Option<T>, String> {
    let filled = Some(text.trim()).filter(|text| !text.is_empty());
    filled.map(parse).transpose().map_err(|problem| format!("“{label}” cannot be read: {problem}"))
}

impl AuditPage {
    pub fn new(
        layout: Layout,
        query: AuditQuery,
        lines: &[AuditLine],
        older: Option<i64>,
        config: &ServerConfig,
    ) -> Self {
        let rows = lines.iter().map(|line| AuditRow::new(&layout.prefix, line, config)).collect();
        Self { layout, query, problem: None, rows, older }
    }

    pub fn with_problem(layout: Layout, query: AuditQuery, problem: String) -> Self {
        Self { layout, query, problem: Some(problem), rows: Vec::new(), older: None }
    }

    fn older_page(&self) -> Option<String> {
        let AuditQuery { repo, pull, environment, dir, event, by, since, until, .. } = &self.query;
        Some(query_string(&[
            ("repo", repo),
            ("pull", pull),
            ("environment", environment),
            ("dir", dir),
            ("event", event),
            ("by", by),
            ("since", since),
            ("until", until),
            ("before", &self.older?.to_string()),
        ]))
    }
}

impl AuditRow {
    pub fn new(prefix: &str, line: &AuditLine, config: &ServerConfig) -> Self {
        let subject = line
            .repo()
            .zip(line.get("/pull").parse().ok())
            .map(|(repo, number)| SubjectId { repo, number: SubjectNumber::Pull(number) });
        let filled = |text: String| Some(text).filter(|text| !text.is_empty());
        Self {
            number: line.number,
            at: line.get("/at").parse().map(time).unwrap_or_default(),
            event: line.get("/event").replace('_', " "),
            run_url: filled(line.get("/run")).map(|run| format!("{prefix}/runs/{run}")),
            by: filled(line.get("/by")).unwrap_or_else(|| "the server".to_owned()),
            through: match line.get("/through").as_str() {
                "page" => "on the page",
                "api" => "through the API",
                _ if line.get("/by").is_empty() => "",
                "drift_issue" => "on a drift issue",
                "pull_request" => "on the forge",
                _ => "",
            },
            repo: line.repo().map(|repo| config.repo_names.current(&repo).full_name().to_owned()).unwrap_or_default(),
            pull: subject.map(|id| Link::to_subject(prefix, &id, config)),
            root: line.root(),
            environment: line.get("/rules/environment"),
            details: line.details(),
        }
    }
}
