//! Reads subjects and the queue without taking the database lock.

use std::sync::Arc;

use super::{Store, Transaction, is_postgres, subjects};
use crate::{
    domain::{
        base::SubjectId,
        pull::PullRequest,
        records::{Queue, SubjectState},
    },
    fault::Fault,
};

impl Store {
    pub async fn subject(&self, subject_id: &SubjectId) -> Result<SubjectState, Fault> {
        let version = subjects::version_of(&mut self.reader.acquire().await?, subject_id).await?;
        match version.and_then(|version| self.subjects.get(subject_id, &version)) {
            Some(subject) => Ok(subject),
            None => self.subjects.current(&mut self.begin_snapshot().await?, &self.cipher, subject_id).await,
        }
    }

    /// Reads only the subject's pull request, and none of its roots.
    pub async fn last_seen(&self, subject_id: &SubjectId) -> Result<Option<PullRequest>, Fault> {
        Ok(subjects::header(&mut self.reader.acquire().await?, subject_id).await?.last_seen)
    }

    pub async fn queue(&self) -> Result<Arc<Queue>, Fault> {
        self.queue.current(&mut self.begin_snapshot().await?, &self.cipher).await
    }

    /// Reads the subject and the queue from one snapshot of the database.
    pub async fn snapshot(&self, subject_id: &SubjectId) -> Result<(SubjectState, Arc<Queue>), Fault> {
        let mut snapshot = self.begin_snapshot().await?;
        Ok((
            self.subjects.current(&mut snapshot, &self.cipher, subject_id).await?,
            self.queue.current(&mut snapshot, &self.cipher).await?,
        ))
    }

    /// Whether the subject has no sync due and no run in the queue.
    pub async fn is_idle(&self, subject_id: &SubjectId) -> Result<bool, Fault> {
        let mut snapshot = self.begin_snapshot().await?;
        let select = sqlx::query("SELECT id FROM pulls WHERE id = $1 AND due_at IS NOT NULL");
        let is_due = select.bind(subject_id.to_string()).fetch_optional(&mut snapshot).await?.is_some();
        Ok(!is_due && self.queue.current(&mut snapshot, &self.cipher).await?.runs_of(subject_id).next().is_none())
    }

    async fn begin_snapshot(&self) -> Result<Transaction, Fault> {
        let mut transaction = self.reader.begin().await?;
        if is_postgres(&self.url) {
            sqlx::query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ").execute(&mut transaction).await?;
        }
        Ok(transaction)
    }
}
