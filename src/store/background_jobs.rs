//! The background jobs that wait to be run. Their table is `errands`.

use jiff::Timestamp;

use super::{Store, from_json};
use crate::{
    domain::{
        base::Repo,
        records::{BackgroundJob, ServerId},
    },
    fault::Fault,
};

pub struct ClaimedJob {
    pub id: String,
    pub job: Result<BackgroundJob, Fault>,
    /// The number of attempts so far, including this one. An attempt during which the server died counts four times,
    /// because the job may be the cause.
    pub attempts: i64,
}

impl Store {
    /// Once this returns, the job survives a crash. A job that is added twice with one `id` while it waits runs once.
    pub async fn add_background_job(&self, id: &str, job: &BackgroundJob) -> Result<(), Fault> {
        let mut transaction = self.writer.begin().await?;
        let insert =
            sqlx::query("INSERT INTO errands (id, record, due_at) VALUES ($1, $2, $3) ON CONFLICT (id) DO NOTHING");
        insert
            .bind(id)
            .bind(super::to_json(job)?)
            .bind(Timestamp::now().as_millisecond())
            .execute(&mut transaction)
            .await?;
        self.commit_and_wake(transaction, &[super::Work::BackgroundJobs]).await
    }

    /// Lists the id and the repository of the due jobs, oldest first, except for jobs that another live server has claimed.
    pub async fn due_background_jobs(
        &self,
        server: &ServerId,
        now: Timestamp,
    ) -> Result<Vec<(String, Option<Repo>)>, Fault> {
        let select = sqlx::query_as::<_, (String, String)>(
            "SELECT id, record FROM errands WHERE due_at <= $2
             AND NOT EXISTS (SELECT 1 FROM servers WHERE servers.id = leased_to AND servers.id <> $1)
             ORDER BY due_at LIMIT 200",
        );
        let rows = select.bind(&server.0).bind(now.as_millisecond()).fetch_all(&self.reader).await?;
        let repo_of = |record: &str| from_json::<BackgroundJob>(record).ok()?.repo().cloned();
        Ok(rows.into_iter().map(|(id, record)| (id, repo_of(&record))).collect())
    }

    /// Returns `None` if another server has claimed the job first.
    pub async fn claim_background_job(&self, id: String, server: &ServerId) -> Result<Option<ClaimedJob>, Fault> {
        let update = sqlx::query_as::<_, (String, i64)>(
            "UPDATE errands SET leased_to = $2, attempts = attempts + CASE WHEN leased_to IS NULL THEN 1 ELSE 4 END
             WHERE id = $1 AND (leased_to IS NULL OR leased_to = $2 OR leased_to NOT IN (SELECT id FROM servers))
             RETURNING record, attempts",
        );
        let row = update.bind(&id).bind(&server.0).fetch_optional(&mut self.write().await?).await?;
        Ok(row.map(|(record, attempts)| ClaimedJob { id, job: from_json(&record), attempts }))
    }

    /// Schedules the job's next attempt for `retry_at`, or without a time deletes the job.
    pub async fn finish_background_job(&self, id: &str, retry_at: Option<Timestamp>) -> Result<(), Fault> {
        let statement = match retry_at {
            Some(at) => sqlx::query("UPDATE errands SET leased_to = NULL, due_at = $2 WHERE id = $1")
                .bind(id)
                .bind(at.as_millisecond()),
            None => sqlx::query("DELETE FROM errands WHERE id = $1").bind(id),
        };
        statement.execute(&mut self.write().await?).await?;
        Ok(())
    }
}
