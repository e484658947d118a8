//! Forgetting what is no longer of use. The audit trail stays, and so does the record against replayed webhooks.

use jiff::{SignedDuration, Timestamp};

use super::Store;
use crate::fault::Fault;

/// For this long a handled event or a run can be looked at.
const HISTORY: SignedDuration = SignedDuration::from_hours(30 * 24);
/// How long after its end a pull request can still be applied as it was reviewed.
const AFTERLIFE: SignedDuration = SignedDuration::from_hours(90 * 24);
/// So that no statement keeps a webhook waiting.
const BATCH: i64 = 200;

const HANDLED_EVENTS: &str = "DELETE FROM inbox WHERE delivery IN
    (SELECT delivery FROM inbox WHERE state <> 'pending' AND received_at < $1 LIMIT $2)";
const PLANS: &str = "DELETE FROM plans WHERE id IN (SELECT id FROM plans WHERE made_at < $1 LIMIT $2)";
/// `$3` spares those that a run may yet write to.
const COMMENTS: &str = "DELETE FROM reports WHERE id IN
    (SELECT id FROM reports WHERE opened_at < $1 AND due_at IS NULL AND id < $3 LIMIT $2)";

impl Store {
    pub async fn remove_old_records(&self, now: Timestamp) -> Result<(), Fault> {
        let before = |age| now.checked_sub(age).map(Timestamp::as_millisecond).map_err(Fault::broken);
        let queue = self.queue().await?;
        let in_use = queue.runs.values().map(|run| run.report.0).min().unwrap_or(i64::MAX);
        for (statement, spared) in [(HANDLED_EVENTS, None), (PLANS, None), (COMMENTS, Some(in_use))] {
            loop {
                let delete = sqlx::query(statement).bind(before(HISTORY)?).bind(BATCH);
                let delete = spared.into_iter().fold(delete, |delete, id| delete.bind(id));
                if delete.execute(&mut *self.write().await?).await?.rows_affected() == 0 {
                    break;
                }
            }
        }

        let ended = sqlx::query_scalar::<_, String>("SELECT id FROM pulls WHERE ended_at < $1");
        for pull in ended.bind(before(AFTERLIFE)?).fetch_all(&self.reader).await? {
            if pull.parse().is_ok_and(|pull| !queue.has_work_of(&pull)) {
                let delete = sqlx::query("DELETE FROM pulls WHERE id = $1 AND ended_at < $2 AND due_at IS NULL");
                delete.bind(pull).bind(before(AFTERLIFE)?).execute(&mut *self.write().await?).await?;
            }
        }
        Ok(())
    }
}
