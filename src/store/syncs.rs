//! Leases on subjects. One server at a time syncs a subject: it handles the subject's events and sends its comments.

use jiff::Timestamp;

use super::{Store, Transaction, Work, from_millis, outbox};
use crate::{
    domain::{base::SubjectId, records::ServerId},
    fault::Fault,
};

#[derive(Debug)]
pub struct SyncLease {
    pub subject: SubjectId,
    /// How many syncs in a row have ended in a fault.
    pub failures: u32,
    /// The subject's count of calls to [`schedule_sync`] when this sync began.
    wakes: i64,
}

impl Store {
    /// Lists the subjects that need a sync, now or later, soonest first. Subjects that another live server has leased
    /// are left out. This server's own are included, which is how a restart takes them back.
    pub async fn due_subjects(&self, server: &ServerId, per_repo: usize) -> Result<Vec<(SubjectId, Timestamp)>, Fault> {
        let rows: Vec<(String, i64)> = sqlx::query_as(
            // A subject's id without its number stands for its repository.
            "SELECT id, due_at FROM (
                 SELECT id, due_at, ROW_NUMBER() OVER (PARTITION BY RTRIM(id, '0123456789') ORDER BY due_at) AS place
                 FROM pulls WHERE due_at IS NOT NULL
                 AND NOT EXISTS (SELECT 1 FROM servers WHERE servers.id = leased_to AND servers.id <> $1)
             ) AS due WHERE place <= $2 ORDER BY due_at",
        )
        .bind(&server.0)
        .bind(per_repo as i64)
        .fetch_all(&self.reader)
        .await?;
        rows.into_iter().map(|(id, due)| Ok((id.parse().map_err(Fault::broken)?, from_millis(due)))).collect()
    }

    /// Returns `None` if another server has leased the subject first.
    pub async fn begin_sync(&self, subject_id: &SubjectId, server: &ServerId) -> Result<Option<SyncLease>, Fault> {
        let row: Option<(i64, i64)> = sqlx::query_as(
            "UPDATE pulls SET leased_to = $2
             WHERE id = $1 AND due_at IS NOT NULL
               AND (leased_to IS NULL OR leased_to = $2 OR leased_to NOT IN (SELECT id FROM servers))
             RETURNING wakes, setbacks",
        )
        .bind(subject_id.to_string())
        .bind(&server.0)
        .fetch_optional(&mut self.write().await?)
        .await?;
        Ok(row.map(|(wakes, failures)| SyncLease {
            subject: subject_id.clone(),
            wakes,
            failures: failures.try_into().unwrap_or(u32::MAX),
        }))
    }

    /// Drops the events and comments of a subject that the forge no longer has.
    pub async fn abandon_sync(&self, subject_id: &SubjectId) -> Result<(), Fault> {
        let (mut transaction, _) = self.lock_database().await?;
        for statement in [
            "UPDATE pulls SET due_at = NULL, wakes = wakes + 1, setbacks = 0 WHERE id = $1",
            "UPDATE inbox SET state = 'handled' WHERE pull = $1 AND state <> 'handled'",
            "UPDATE reports SET due_at = NULL, news_due_at = NULL WHERE pull = $1",
        ] {
            sqlx::query(statement).bind(subject_id.to_string()).execute(&mut transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Gives the lease back. The next sync is at `next`, unless another was scheduled during this one.
    pub async fn end_sync(
        &self,
        lease: &SyncLease,
        server: &ServerId,
        next: Option<Timestamp>,
        fault: Option<&Fault>,
    ) -> Result<(), Fault> {
        let ended = sqlx::query(
            "UPDATE pulls SET leased_to = NULL, setbacks = $3, problem = NULLIF($6, ''),
             due_at = CASE WHEN wakes = $4 THEN $5 ELSE due_at END
             WHERE id = $1 AND leased_to = $2",
        )
        .bind(lease.subject.to_string())
        .bind(&server.0)
        .bind(fault.map_or(0, |_| i64::from(lease.failures) + 1))
        .bind(lease.wakes)
        .bind(next.map(Timestamp::as_millisecond))
        .bind(fault.map(ToString::to_string).unwrap_or_default())
        .execute(&mut self.write().await?)
        .await?;
        if ended.rows_affected() == 0 {
            // Another server took over meanwhile, and a late write of this server may have undone that server's last
            // write.
            let mut transaction = self.begin().await?;
            schedule_sync(&mut transaction, &lease.subject.to_string(), Timestamp::now()).await?;
            outbox::forget_sent_statuses(&mut transaction, &lease.subject).await?;
            self.commit_and_wake(transaction, &[Work::Syncs]).await?;
        }
        Ok(())
    }
}

/// Schedules a sync for no later than `at`. Returns a number that grows with each call for this subject.
pub(super) async fn schedule_sync(
    transaction: &mut Transaction,
    subject_id: &str,
    at: Timestamp,
) -> Result<i64, Fault> {
    let wakes = sqlx::query_scalar(
        "INSERT INTO pulls (id, due_at) VALUES ($1, $2)
         ON CONFLICT (id) DO UPDATE
         SET wakes = pulls.wakes + 1, versioned_wakes = pulls.versioned_wakes + 1,
         due_at = CASE WHEN pulls.due_at < $2 THEN pulls.due_at ELSE $2 END
         RETURNING wakes",
    );
    Ok(wakes.bind(subject_id).bind(at.as_millisecond()).fetch_one(&mut *transaction).await?)
}
