//! Deletes old records. The audit trail stays, and so does the record that detects replayed webhooks.

use jiff::{SignedDuration, Timestamp};

use super::{Store, millis_before};
use crate::fault::Fault;

/// How long handled events, plans and reports are kept.
const HISTORY_RETENTION: SignedDuration = SignedDuration::from_hours(30 * 24);
/// How long a subject is kept after its end. Until then a merged pull request can be applied as it was reviewed.
const SUBJECT_RETENTION: SignedDuration = SignedDuration::from_hours(90 * 24);
/// Rows are deleted in batches, so that no statement keeps a webhook waiting.
const BATCH_SIZE: i64 = 200;

const HANDLED_EVENTS: &str = "DELETE FROM inbox WHERE delivery IN
    (SELECT delivery FROM inbox WHERE state <> 'pending' AND received_at < $1 LIMIT $2)";
const PLANS: &str = "DELETE FROM plans WHERE id IN (SELECT id FROM plans WHERE made_at < $1 LIMIT $2)";
/// `$3` keeps the reports that a run may still write to.
const REPORTS: &str = "DELETE FROM reports WHERE id IN
    (SELECT id FROM reports WHERE opened_at < $1 AND due_at IS NULL AND id < $3 LIMIT $2)";

impl Store {
    pub async fn remove_old_records(&self, now: Timestamp) -> Result<(), Fault> {
        let before = |age| millis_before(now, age);
        let queue = self.queue().await?;
        let in_use = queue.runs.values().map(|run| run.report.0).min().unwrap_or(i64::MAX);
        for (statement, spared) in [(HANDLED_EVENTS, None), (PLANS, None), (REPORTS, Some(in_use))] {
            loop {
                let mut delete = sqlx::query(statement).bind(before(HISTORY_RETENTION)?).bind(BATCH_SIZE);
                if let Some(id) = spared {
                    delete = delete.bind(id);
                }
                if delete.execute(&mut self.write().await?).await?.rows_affected() == 0 {
                    break;
                }
            }
        }

        let delete = sqlx::query("DELETE FROM pushes WHERE pushed_at < $1").bind(before(SUBJECT_RETENTION)?);
        delete.execute(&mut self.write().await?).await?;

        let delete = sqlx::query("DELETE FROM sessions WHERE expires_at < $1").bind(now.as_millisecond());
        delete.execute(&mut self.write().await?).await?;

        let ended = sqlx::query_scalar::<_, String>("SELECT id FROM pulls WHERE ended_at < $1");
        for id in ended.bind(before(SUBJECT_RETENTION)?).fetch_all(&self.reader).await? {
            if id.parse().is_ok_and(|id| !queue.has_work_of(&id)) {
                let delete = sqlx::query("DELETE FROM pulls WHERE id = $1 AND ended_at < $2 AND due_at IS NULL");
                delete.bind(id).bind(before(SUBJECT_RETENTION)?).execute(&mut self.write().await?).await?;
            }
        }
        Ok(())
    }
}
