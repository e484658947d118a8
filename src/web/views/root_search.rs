//! Searches the inventory's roots, and puts the same root of several environments in one row.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;

use super::{SearchWords, query_string};
use crate::{
    domain::{
        base::{EnvName, Repo},
        records::{InventoryStatus, RootSummary},
    },
    web::error::{PageError, parameter},
};

const ROWS_PER_PAGE: usize = 100;

/// An empty text matches every root.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct RootQuery {
    pub(super) repo: String,
    pub(super) root: String,
    pub(super) environment: String,
    pub(super) status: String,
    from: String,
}

pub struct RootSearch {
    pub(super) query: RootQuery,
    words: SearchWords,
    status: Option<InventoryStatus>,
    /// How many rows to skip, for paging.
    from: usize,
    repos: Vec<SearchedRepo>,
    rows: Vec<GridRow>,
    /// How many of the matching roots have each status.
    pub(super) counts: BTreeMap<InventoryStatus, usize>,
}

pub struct SearchedRepo {
    pub stored: Repo,
    pub(super) name: Repo,
    /// The environments of all its roots, whether they match or not. `None` stands for the roots that are in none.
    pub(super) environments: BTreeSet<Option<EnvName>>,
}

/// A row has at least one root that matches. The others are there to compare with.
pub struct GridRow {
    /// The place of the row's repository among those that were searched.
    repo: usize,
    pub(super) name: String,
    pub roots: Vec<RootSummary>,
    /// The most urgent status among the roots that match.
    urgency: InventoryStatus,
}

impl RootSearch {
    pub fn new(query: RootQuery) -> Result<Self, PageError> {
        Ok(Self {
            words: SearchWords::new(&query.root),
            status: parameter("status", &query.status, "current, ahead, behind, failed or unknown")?,
            from: parameter("from", &query.from, "a number")?.unwrap_or_default(),
            query,
            repos: Vec::new(),
            rows: Vec::new(),
            counts: BTreeMap::new(),
        })
    }

    pub fn wants_repo(&self, name: &Repo) -> bool {
        SearchWords::new(&self.query.repo).are_all_in(&[name.as_str()])
    }

    pub fn add(&mut self, stored: &Repo, name: &Repo, roots: Vec<RootSummary>) {
        let environments = roots.iter().map(|root| root.environment.clone()).collect();
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for root in roots {
            by_name.entry(root.name_across_environments()).or_default().push(root);
        }
        for (row_name, roots) in by_name {
            let matching: Vec<_> =
                roots.iter().filter(|root| self.wants(name, &row_name, root)).map(|root| root.status).collect();
            matching.iter().for_each(|status| *self.counts.entry(*status).or_default() += 1);
            if let Some(urgency) = matching.into_iter().min() {
                let name = if let [only] = &roots[..] { only.root.to_string() } else { row_name };
                self.rows.push(GridRow { repo: self.repos.len(), name, roots, urgency });
            }
        }
        self.repos.push(SearchedRepo { stored: stored.clone(), name: name.clone(), environments });
    }

    fn wants(&self, repo: &Repo, row_name: &str, summary: &RootSummary) -> bool {
        let environment = summary.environment.as_ref();
        let asked = self.query.environment.trim().to_lowercase();
        let is_asked = |name: &EnvName| name.as_str().contains(&asked) || name.spellings().contains(&asked.as_str());
        self.status.is_none_or(|status| status == summary.status)
            && (asked.is_empty() || environment.is_some_and(is_asked))
            && self.words.are_all_in(&[
                repo.full_name(),
                row_name,
                &summary.root.to_string(),
                environment.map_or("", EnvName::as_str),
            ])
    }

    /// The rows that need attention come first, so that they are on the first page whichever repository has them.
    pub fn rows_of_this_page(&self) -> Vec<(&SearchedRepo, Vec<&GridRow>)> {
        let mut rows: Vec<_> = self.rows.iter().collect();
        rows.sort_by_key(|row| row.urgency);
        let mut tables = Vec::<(usize, Vec<_>)>::new();
        for row in rows.into_iter().skip(self.first_row()).take(ROWS_PER_PAGE) {
            match tables.iter_mut().find(|(repo, _)| *repo == row.repo) {
                Some((_, rows)) => rows.push(row),
                None => tables.push((row.repo, vec![row])),
            }
        }
        tables.into_iter().map(|(repo, rows)| (&self.repos[repo], rows)).collect()
    }

    /// Rows can disappear while a later page is open. The last page is shown then.
    fn first_row(&self) -> usize {
        if self.from < self.rows.len() { self.from } else { self.rows.len().saturating_sub(ROWS_PER_PAGE) }
    }

    /// Returns the queries of the pages before and after this one.
    pub(super) fn adjacent_pages(&self) -> (Option<String>, Option<String>) {
        let RootQuery { repo, root, environment, status, .. } = &self.query;
        let page = |from: usize| {
            query_string(&[
                ("repo", repo),
                ("root", root),
                ("environment", environment),
                ("status", status),
                ("from", &from.to_string()),
            ])
        };
        let next = self.first_row() + ROWS_PER_PAGE;
        let previous = self.first_row().saturating_sub(ROWS_PER_PAGE);
        ((self.first_row() > 0).then(|| page(previous)), (self.rows.len() > next).then(|| page(next)))
    }
}
