//! Errands that wait to be run.

use jiff::Timestamp;

use super::{Store, from_json};
use crate::{
    domain::records::{BackgroundJob, ServerId},
    fault::Fault,
};

pub struct ClaimedJob {
    pub id: String,
    pub job: Result<BackgroundJob, Fault>,
    /// This one included.
    pub attempts: i64,
}

impl Store {
    /// Oldest first. Those in another live server's hands are left out.
    pub async fn due_background_jobs(
        &self,
        server: &ServerId,
        now: Timestamp,
        limit: usize,
    ) -> Result<Vec<String>, Fault> {
        let select = sqlx::query_scalar(
            "SELECT id FROM errands
             WHERE due_at <= $2 AND NOT EXISTS (SELECT 1 FROM servers
             WHERE servers.id = leased_to AND servers.id <> $1)
             ORDER BY due_at LIMIT $3",
        );
        Ok(select.bind(&server.0).bind(now.as_millisecond()).bind(limit as i64).fetch_all(&self.reader).await?)
    }

    /// `None` if another server came first.
    pub async fn claim_background_job(&self, id: String, server: &ServerId) -> Result<Option<ClaimedJob>, Fault> {
        let update = sqlx::query_as::<_, (String, i64)>(
            "UPDATE errands SET leased_to = $2, attempts = attempts + 1
             WHERE id = $1 AND (leased_to IS NULL OR leased_to = $2 OR leased_to NOT IN (SELECT id FROM servers))
             RETURNING record, attempts",
        );
        let row = update.bind(&id).bind(&server.0).fetch_optional(&mut *self.write().await?).await?;
        Ok(row.map(|(record, attempts)| ClaimedJob { id, job: from_json(&record), attempts }))
    }

    pub async fn finish_background_job(&self, id: &str, again_at: Option<Timestamp>) -> Result<(), Fault> {
        let statement = match again_at {
            Some(at) => sqlx::query("UPDATE errands SET leased_to = NULL, due_at = $2 WHERE id = $1")
                .bind(id)
                .bind(at.as_millisecond()),
            None => sqlx::query("DELETE FROM errands WHERE id = $1").bind(id),
        };
        statement.execute(&mut *self.write().await?).await?;
        Ok(())
    }
}
