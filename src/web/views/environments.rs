//! The first page: each repository's roots down, and its environments across.

use std::collections::BTreeMap;

use askama::Template;
use strum::VariantArray;

use super::{
    Activity, ActivityData, Layout, Link,
    root::{Applied, RootAddress, owed},
    root_search::{GridRow, RootQuery, RootSearch, SearchedRepo},
    status::Color,
};
use crate::{
    domain::{
        base::{EnvName, Repo},
        records::{InventoryEntry, InventoryStatus, Run},
        rules::PromotionOrder,
        terraform::RootId,
    },
    render::count,
};

/// The first page shows this many notes and runs, and the queue's page has the others.
const FIRST_FEW: usize = 5;

#[derive(Template)]
#[template(path = "environments.html", config = "src/web/askama.toml")]
pub struct EnvironmentsPage {
    layout: Layout,
    activity: Activity,
    query: RootQuery,
    counts: Vec<(Color, &'static str, usize)>,
    tables: Vec<Table>,
    previous_page: Option<String>,
    next_page: Option<String>,
}

struct Table {
    repo: String,
    columns: Vec<Column>,
    /// Each row's name, and the roots that it has in each column.
    rows: Vec<(String, Vec<Vec<Cell>>)>,
}

struct Column {
    environment: Option<EnvName>,
    badges: Vec<(Color, String)>,
}

struct Cell {
    name: String,
    href: String,
    color: Color,
    status: &'static str,
    applied: Option<Applied>,
    owed: Vec<Link>,
}

impl EnvironmentsPage {
    pub fn new(activity: Activity, layout: Layout, search: &RootSearch) -> Self {
        let counts = search.counts.iter().map(|(status, count)| ((*status).into(), status.into(), *count)).collect();
        let (previous_page, next_page) = search.adjacent_pages();
        Self { layout, activity, query: search.query.clone(), counts, tables: Vec::new(), previous_page, next_page }
    }

    /// `entries` has the inventory's entries for the roots of `rows`.
    pub fn add_table(
        &mut self,
        repo: &SearchedRepo,
        rows: &[&GridRow],
        entries: &BTreeMap<RootId, InventoryEntry>,
        data: &ActivityData,
    ) {
        let order = PromotionOrder::of(data.config.for_repo(&repo.stored).environments());
        let mut environments: Vec<_> = repo.environments.iter().map(Option::as_ref).collect();
        environments.sort_by_cached_key(|name| (name.is_none(), order.place(*name)));
        let applying =
            data.queue.runs.values().filter(|run| run.has_started_applying() && run.subject().repo == repo.stored);
        let applying: Vec<_> = applying.collect();
        let cells = |row: &GridRow, environment: Option<&EnvName>| {
            let roots = row.roots.iter().filter(|root| root.environment.as_ref() == environment);
            roots
                .filter_map(|root| Some(Cell::new(&self.layout.prefix, entries.get(&root.root)?, &applying, data)))
                .collect()
        };
        let rows =
            rows.iter().map(|row| (row.name.clone(), environments.iter().map(|name| cells(row, *name)).collect()));
        self.tables.push(Table {
            repo: repo.name.full_name().to_owned(),
            rows: rows.collect(),
            columns: environments.iter().map(|name| Column::new(&repo.stored, *name, data)).collect(),
        });
    }

    fn statuses(&self) -> impl Iterator<Item = &'static str> {
        InventoryStatus::VARIANTS.iter().map(Into::into)
    }
}

impl Column {
    fn new(repo: &Repo, name: Option<&EnvName>, data: &ActivityData) -> Self {
        let mut badges = Vec::new();
        let listed = data
            .config
            .for_repo(repo)
            .environments()
            .iter()
            .find(|listed| name.is_some_and(|name| listed.name.is(name)));
        if listed.map_or(name.is_some_and(EnvName::is_prod), |listed| listed.protected) {
            badges.push((Color::Plain, "protected".to_owned()));
        }
        if let Some(listed) = listed {
            badges.extend(listed.approval.count.map(|needed| (Color::Plain, count(needed, "approval"))));
            match listed.closed_period(data.now, data.queue.deploy_freezes_of(repo)) {
                Some(_) => badges.push((Color::Warning, "closed".to_owned())),
                None if !listed.calendar.windows.is_empty() => badges.push((Color::Good, "window open".to_owned())),
                None => {}
            }
        }
        let monitor = data
            .monitors
            .iter()
            .find(|(id, monitor)| id.repo == *repo && name.is_some_and(|name| monitor.environment.is(name)));
        badges.extend(monitor.and_then(|(_, monitor)| {
            let day = monitor.scanned.as_ref()?.1.strftime("%Y-%m-%d");
            Some(if monitor.is_clear() {
                (Color::Good, format!("no drift on {day}"))
            } else {
                (Color::Warning, "drift".to_owned())
            })
        }));
        Self { environment: name.cloned(), badges }
    }

    fn name(&self) -> &str {
        self.environment.as_ref().map_or("no environment", EnvName::as_str)
    }
}

impl Cell {
    /// While one of the `applying` runs is for this root, the cell shows that run and not the last one.
    fn new(prefix: &str, entry: &InventoryEntry, applying: &[&Run], data: &ActivityData) -> Self {
        let (color, status, applied) = match applying.iter().find(|run| run.root.id == entry.root) {
            Some(run) => (Color::Busy, "applying", Some(Applied::of_run(prefix, run, &data.config))),
            None => {
                let applied =
                    entry.last_apply.as_ref().map(|apply| Applied::new(prefix, &entry.repo, apply, &data.config));
                (entry.status().into(), entry.status().into(), applied)
            }
        };
        Self {
            name: entry.root.to_string(),
            href: RootAddress::url(prefix, &entry.repo, &entry.root),
            owed: owed(prefix, entry, &data.config),
            color,
            status,
            applied,
        }
    }
}
