//! Reads the audit trail. Its rows are only ever inserted.

use sqlx::AssertSqlSafe;

use super::{Connection, Store};
use crate::{domain::pull::RepoNames, fault::Fault};

/// An empty text, or 0, matches every record.
#[derive(Clone, Default)]
pub struct AuditFilter {
    pub repo: String,
    pub pull: i64,
    pub event: String,
    pub by: String,
}

/// The record number at which a page of the trail starts, and its direction.
#[derive(Clone, Copy)]
pub enum Cursor {
    After(i64),
    Before(i64),
}

pub const AUDIT_PAGE: usize = 500;

impl AuditFilter {
    /// A record keeps its repository's stored name, so that a rename does not split the trail.
    pub(super) fn by_stored_name(&self, names: &RepoNames) -> Self {
        let repo = self.repo.parse().map_or_else(|_| self.repo.clone(), |name| names.stored(&name).to_string());
        Self { repo, ..self.clone() }
    }
}

impl Store {
    pub async fn audit_page(&self, filter: &AuditFilter, from: Cursor) -> Result<Vec<(i64, String)>, Fault> {
        page(&mut self.reader.acquire().await?, &filter.by_stored_name(&self.config.current().repo_names), from).await
    }
}

/// Returns the number and the JSON of each record on the page, or nothing at the end of the trail.
pub(super) async fn page(
    connection: &mut Connection,
    filter: &AuditFilter,
    from: Cursor,
) -> Result<Vec<(i64, String)>, Fault> {
    let (id, side, order) = match from {
        Cursor::After(id) => (id, ">", "ASC"),
        Cursor::Before(id) => (id, "<", "DESC"),
    };
    // The conditions are chosen here, because an OR in SQL would keep the database from using its indexes.
    let repo = if filter.repo.is_empty() { "$2 = ''" } else { "repo = $2" };
    let pull = if filter.pull == 0 { "$3 = 0" } else { "number = $3" };
    let select = format!(
        "SELECT id, record FROM audit WHERE id {side} $1 AND {repo} AND {pull}
         AND $4 IN ('', event) AND $5 IN ('', login) ORDER BY id {order} LIMIT {AUDIT_PAGE}"
    );
    let select = sqlx::query_as(AssertSqlSafe(select)).bind(id).bind(filter.repo.to_lowercase()).bind(filter.pull);
    Ok(select.bind(&filter.event).bind(filter.by.to_lowercase()).fetch_all(connection).await?)
}
