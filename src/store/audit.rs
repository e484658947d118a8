//! Reads the audit trail. `audit_chain` adds to it, and nothing changes or deletes its rows.

use sqlx::AssertSqlSafe;

use super::{Connection, Store, repo_key, to_json};
use crate::{
    audit::Record,
    domain::{base::Repo, pull::RepoNames, records::AuditFilter, terraform::RootId},
    fault::Fault,
};

/// The record number at which a page of the trail starts, and its direction.
#[derive(Clone, Copy)]
pub enum Cursor {
    After(i64),
    Before(i64),
}

pub const AUDIT_PAGE: usize = 500;
/// A record's first field is `at`, so its day always stands at the same place.
const DAY: &str = "substr(record, 8, 10)";
/// Rows from before the column `root` are found by their text, as in [`Conditions::contains_any`].
const LATEST_OF_ROOT: &str = "SELECT id, record FROM audit WHERE repo = $1 AND root = $2 \
    UNION ALL SELECT id, record FROM audit WHERE repo = $1 AND root IS NULL AND replace(record, $3, '') <> record \
    ORDER BY id DESC LIMIT $4";

/// The conditions of a `WHERE` clause, and the texts that they compare with.
#[derive(Default)]
struct Conditions {
    sql: String,
    values: Vec<String>,
}

impl Store {
    pub async fn audit_page(&self, filter: &AuditFilter, from: Cursor) -> Result<Vec<(i64, String)>, Fault> {
        page(&mut self.reader.acquire().await?, &by_stored_name(filter, &self.config.current().repo_names), from).await
    }

    /// Returns a page of the latest records about `root`, the newest first. `repo` is the stored name.
    pub async fn audit_records_of_root(&self, repo: &Repo, root: &RootId) -> Result<Vec<(i64, String)>, Fault> {
        let root = to_json(root)?;
        let select = sqlx::query_as(LATEST_OF_ROOT)
            .bind(repo_key(repo))
            .bind(root.clone())
            .bind(format!(r#""root":{root},"#))
            .bind(i64::try_from(AUDIT_PAGE).map_err(Fault::broken)?);
        Ok(numbered_lines(select.fetch_all(&self.reader).await?))
    }
}

/// A record keeps its repository's stored name, so that a rename does not split the trail.
pub(super) fn by_stored_name(filter: &AuditFilter, names: &RepoNames) -> AuditFilter {
    AuditFilter { repo: filter.repo.as_ref().map(|name| names.stored(name)), ..filter.clone() }
}

/// Returns the number and the line of each record on the page, or nothing at the end of the trail.
pub(super) async fn page(
    connection: &mut Connection,
    filter: &AuditFilter,
    from: Cursor,
) -> Result<Vec<(i64, String)>, Fault> {
    let (id, side, order) = match from {
        Cursor::After(id) => (id, ">", "ASC"),
        Cursor::Before(id) => (id, "<", "DESC"),
    };
    let Conditions { sql, values } = Conditions::of(filter)?;
    let select =
        format!("SELECT id, record FROM audit WHERE id {side} {id}{sql} ORDER BY id {order} LIMIT {AUDIT_PAGE}");
    let select = values.into_iter().fold(sqlx::query_as(AssertSqlSafe(select)), |select, value| select.bind(value));
    Ok(numbered_lines(select.fetch_all(connection).await?))
}

fn numbered_lines(rows: Vec<(i64, String)>) -> Vec<(i64, String)> {
    rows.into_iter().map(|(number, stored)| (number, Record::line_of_row(number, stored))).collect()
}

impl Conditions {
    fn of(filter: &AuditFilter) -> Result<Self, Fault> {
        let AuditFilter { repo, pull, environment, dir, event, by, run, since, until } = filter;
        let mut all = Self::default();
        all.compare("repo =", repo.as_ref().map(repo_key));
        all.sql.extend(pull.map(|number| format!(" AND number = {number}")));
        all.compare("event =", event.as_ref());
        all.compare("login =", by.as_ref());
        all.compare(&format!("{DAY} >="), since.as_ref());
        all.compare(&format!("{DAY} <="), until.as_ref());
        if let Some(environment) = environment {
            let field = |name| Ok(format!(r#""rules":{{"environment":{},"#, to_json(&name)?));
            all.contains_any(environment.spellings().into_iter().map(field).collect::<Result<Vec<_>, Fault>>()?);
        }
        if let Some(dir) = dir {
            all.contains_any([format!(r#""root":{{"dir":{},"#, to_json(dir)?)]);
        }
        if let Some(run) = run {
            all.contains_any([format!(r#""run":{run},"#)]);
        }
        Ok(all)
    }

    fn compare(&mut self, left: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            let placeholder = self.bind(value.to_string());
            self.sql += &format!(" AND {left} {placeholder}");
        }
    }

    /// The two databases share no JSON functions, so a field is found by its text. No string in a record can pass for a
    /// field, because the quotes in a string are escaped. `LIKE` would ignore the letter case on SQLite.
    fn contains_any(&mut self, parts: impl IntoIterator<Item = String>) {
        let tests: Vec<_> =
            parts.into_iter().map(|part| format!("replace(record, {}, '') <> record", self.bind(part))).collect();
        self.sql += &format!(" AND ({})", tests.join(" OR "));
    }

    fn bind(&mut self, value: String) -> String {
        self.values.push(value);
        format!("${}", self.values.len())
    }
}
