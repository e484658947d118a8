//! The page of the inventory: what is applied where, and what is owed.

use askama::Template;
use serde::Deserialize;
use strum::VariantArray;

use super::{Color, Layout, Link, subject_link, time};
use crate::{
    domain::{
        base::{EnvName, Repo, SubjectId, SubjectNumber},
        records::{InventoryRow, InventoryStatus, LastApply},
        rules::ServerConfig,
    },
    render::Spelling,
};

const ROWS_PER_PAGE: usize = 200;

/// An empty text matches every root.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct InventoryQuery {
    repo: String,
    root: String,
    environment: String,
    status: String,
    from: usize,
}

#[derive(Template)]
#[template(path = "inventory.html", config = "src/web/askama.toml")]
pub struct InventoryPage {
    layout: Layout,
    query: InventoryQuery,
    /// How many of the matching roots have each status.
    counts: Vec<(Color, &'static str, usize)>,
    rows: Vec<Row>,
    next_page: Option<String>,
}

struct Row {
    repo: String,
    root: String,
    environment: String,
    color: Color,
    status: &'static str,
    /// The link to the last apply's run, its pull request, and who applied when.
    last_apply: Option<(Link, Option<Link>, String)>,
    /// The same for the last apply that succeeded with other code, which is what a revert goes back to.
    last_good: Option<(Link, Option<Link>, String)>,
    owed_pulls: Vec<Link>,
    owed_commits: Vec<String>,
}

impl InventoryQuery {
    pub fn wants_repo(&self, name: &Repo) -> bool {
        contains(name.as_str(), &self.repo)
    }

    fn wants(&self, InventoryRow { entry, environment }: &InventoryRow) -> bool {
        contains(&entry.root.to_string(), &self.root)
            && contains(environment.as_ref().map_or("", EnvName::as_str), &self.environment)
            && (self.status.is_empty() || self.status == <&str>::from(entry.status()))
    }

    fn page_from(&self, from: usize) -> String {
        let Self { repo, root, environment, status, .. } = self;
        let pairs = [
            ("repo", repo),
            ("root", root),
            ("environment", environment),
            ("status", status),
            ("from", &from.to_string()),
        ];
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    }
}

impl InventoryPage {
    /// `repos` has the stored name and the rows of each repository. The roots that need attention come first.
    pub fn new(
        layout: Layout,
        query: InventoryQuery,
        repos: &[(Repo, Vec<InventoryRow>)],
        config: &ServerConfig,
    ) -> Self {
        let all = repos.iter().flat_map(|(repo, rows)| rows.iter().map(move |row| (repo, row)));
        let mut matching: Vec<_> = all.filter(|(_, row)| query.wants(row)).collect();
        matching.sort_by_cached_key(|(_, row)| BY_URGENCY.iter().position(|(status, _)| *status == row.entry.status()));
        let count = |(status, color): &(InventoryStatus, Color)| {
            (*color, status.into(), matching.iter().filter(|(_, row)| row.entry.status() == *status).count())
        };
        let next = query.from.saturating_add(ROWS_PER_PAGE);
        let shown = matching.iter().skip(query.from).take(ROWS_PER_PAGE);
        Self {
            counts: BY_URGENCY.iter().map(count).filter(|(.., count)| *count > 0).collect(),
            rows: shown.map(|(repo, row)| Row::new(&layout.prefix, repo, row, config)).collect(),
            next_page: (matching.len() > next).then(|| query.page_from(next)),
            layout,
            query,
        }
    }

    fn statuses(&self) -> impl Iterator<Item = &'static str> {
        InventoryStatus::VARIANTS.iter().map(Into::into)
    }
}

const BY_URGENCY: [(InventoryStatus, Color); 5] = [
    (InventoryStatus::Failed, Color::Bad),
    (InventoryStatus::Behind, Color::Warning),
    (InventoryStatus::Ahead, Color::Busy),
    (InventoryStatus::Unknown, Color::Plain),
    (InventoryStatus::Current, Color::Good),
];

impl Row {
    fn new(
        prefix: &str,
        stored: &Repo,
        InventoryRow { entry, environment }: &InventoryRow,
        config: &ServerConfig,
    ) -> Self {
        let pull_link = |number: u64| {
            let id = SubjectId { repo: stored.clone(), number: SubjectNumber::Pull(number) };
            Link { text: Spelling::new(config, stored).pull(number), ..subject_link(prefix, &id, config) }
        };
        let describe = |apply: &LastApply| {
            let run = Link { text: apply.commit.short().to_owned(), href: format!("{prefix}/runs/{}", apply.run) };
            let by = apply.by.as_ref().map(|by| format!("by {by}, ")).unwrap_or_default();
            (run, apply.pull.map(pull_link), format!("{by}{}", time(apply.at)))
        };
        let mut owed: Vec<_> = entry.owed().filter_map(|debt| debt.change.pull).collect();
        owed.dedup();
        let without_pull = entry.owed().filter(|debt| debt.change.pull.is_none());
        let status = entry.status();
        Self {
            repo: entry.repo.full_name().to_owned(),
            root: format!("{}{}", entry.root, if entry.root.former_state.is_some() { " (former state)" } else { "" }),
            environment: environment.as_ref().map(ToString::to_string).unwrap_or_default(),
            color: BY_URGENCY.iter().find(|(known, _)| *known == status).map_or(Color::Plain, |(_, color)| *color),
            status: status.into(),
            last_apply: entry.last_apply.as_ref().map(describe),
            last_good: entry.last_good.as_ref().map(describe),
            owed_pulls: owed.into_iter().map(pull_link).collect(),
            owed_commits: without_pull.map(|debt| debt.change.commit.short().to_owned()).collect(),
        }
    }
}

fn contains(text: &str, part: &str) -> bool {
    text.to_lowercase().contains(&part.trim().to_lowercase())
}
