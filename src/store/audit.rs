//! Reading the audit trail. Its rows are only ever inserted.

use sqlx::{AnyConnection, Connection};

use crate::fault::Fault;

const PAGE: i64 = 1000;

/// Needs no server, and changes nothing.
pub struct AuditReader {
    connection: AnyConnection,
    after: i64,
}

impl AuditReader {
    pub async fn open(url: &str) -> Result<Self, Fault> {
        sqlx::any::install_default_drivers();
        Ok(Self { connection: AnyConnection::connect(url).await?, after: 0 })
    }

    /// The next records as JSON, oldest first. Empty at the end.
    pub async fn next_page(&mut self, repo: Option<&str>, pull: Option<i64>) -> Result<Vec<String>, Fault> {
        let rows: Vec<(i64, String)> = sqlx::query_as(
            "SELECT id, record FROM audit WHERE id > $1 AND ($2 = '' OR LOWER(repo) = LOWER($2)) AND ($3 = 0 OR number = $3)
             ORDER BY id LIMIT $4",
        )
        .bind(self.after)
        .bind(repo.unwrap_or_default())
        .bind(pull.unwrap_or_default())
        .bind(PAGE)
        .fetch_all(&mut self.connection)
        .await?;
        self.after = rows.last().map_or(self.after, |(id, _)| *id);
        Ok(rows.into_iter().map(|(_, record)| record).collect())
    }
}
