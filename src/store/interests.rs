//! Finds the pull requests that a change elsewhere concerns, and has them looked at again.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Connection, Store, Transaction, Work, inbox, outbox, syncs::schedule_sync, to_json};
use crate::{
    domain::{
        base::{Repo, SubjectId},
        records::{Interest, SubjectState},
    },
    fault::Fault,
};

impl Store {
    pub async fn announce(&self, interest: &Interest) -> Result<(), Fault> {
        let _guard = self.decision_lock.lock().await;
        let (mut transaction, _) = self.lock_database().await?;
        announce(&mut transaction, interest, None).await?;
        self.commit_and_wake(transaction, &[Work::Syncs]).await
    }

    /// Has each open pull request of the `wanted` repositories looked at again, and each that still waits for an apply.
    pub async fn resync_open_subjects(&self, wanted: impl Fn(&Repo) -> bool) -> Result<(), Fault> {
        let ids: Vec<String> =
            sqlx::query_scalar("SELECT DISTINCT pull FROM interests").fetch_all(&self.reader).await?;
        for id in ids {
            let id: SubjectId = id.parse().map_err(Fault::broken)?;
            if wanted(&id.repo) {
                self.request_resync(&id).await?;
            }
        }
        Ok(())
    }

    /// Returns the other open pull requests that have the head of `subject`.
    pub async fn subjects_sharing_head(&self, subject: &SubjectState) -> Result<Vec<SubjectState>, Fault> {
        let Some(pull) = subject.header.last_seen.as_ref().filter(|_| subject.kind().has_statuses()) else {
            return Ok(Vec::new());
        };
        let ids = interested(&mut self.reader.acquire().await?, &Interest::in_head(pull), Some(&subject.id)).await?;
        let mut others = Vec::new();
        for id in ids {
            others.push(self.subject(&id).await?);
        }
        Ok(others)
    }

    /// Stores the interests of the open pull requests that have none, because an older release has written them.
    pub async fn record_missing_interests(&self) -> Result<(), Fault> {
        let select = sqlx::query_scalar::<_, String>(
            "SELECT id FROM pulls WHERE ended_at IS NULL AND cover IS NOT NULL
             AND NOT EXISTS (SELECT 1 FROM interests WHERE pull = pulls.id)",
        );
        for id in select.fetch_all(&self.reader).await? {
            let id = id.parse().map_err(Fault::broken)?;
            let _guard = self.decision_lock.lock().await;
            let (mut transaction, _) = self.lock_database().await?;
            let subject = self.subjects.current(&mut transaction, &self.cipher, &id).await?;
            save(&mut transaction, &SubjectState::new(id), &subject, Timestamp::now()).await?;
            self.commit_and_wake(transaction, &[Work::Syncs]).await?;
        }
        Ok(())
    }
}

pub(super) async fn announce(
    transaction: &mut Transaction,
    interest: &Interest,
    by: Option<&SubjectId>,
) -> Result<(), Fault> {
    for subject in interested(transaction, interest, by).await? {
        inbox::insert_resync(transaction, &subject, Timestamp::now()).await?;
    }
    Ok(())
}

/// Stores the interests that differ, and has the pull requests that share a head with this one send their statuses.
pub(super) async fn save(
    transaction: &mut Transaction,
    before: &SubjectState,
    after: &SubjectState,
    now: Timestamp,
) -> Result<(), Fault> {
    const INSERT: &str = "INSERT INTO interests (interest, pull) VALUES ($1, $2) ON CONFLICT DO NOTHING";
    const DELETE: &str = "DELETE FROM interests WHERE interest = $1 AND pull = $2";
    let (gained, lost) = after.interest_changes(before);
    for (statement, interests) in [(INSERT, gained), (DELETE, lost)] {
        for interest in interests {
            sqlx::query(statement)
                .bind(to_json(&interest)?)
                .bind(after.id.to_string())
                .execute(&mut *transaction)
                .await?;
        }
    }
    let present = after.head_interest();
    for head in &BTreeSet::from_iter(before.head_interest().into_iter().chain(present.clone())) {
        for other in interested(transaction, head, Some(&after.id)).await? {
            schedule_sync(transaction, &other.to_string(), now).await?;
            // The forge may have a status from this pull request, which no longer corrects it.
            if present.as_ref() != Some(head) {
                outbox::forget_sent_statuses(transaction, &other).await?;
            }
        }
    }
    Ok(())
}

async fn interested(
    connection: &mut Connection,
    interest: &Interest,
    except: Option<&SubjectId>,
) -> Result<Vec<SubjectId>, Fault> {
    let select =
        sqlx::query_scalar::<_, String>("SELECT pull FROM interests WHERE interest = $1 AND pull <> $2 ORDER BY pull");
    let select = select.bind(to_json(interest)?).bind(except.map(ToString::to_string).unwrap_or_default());
    select.fetch_all(connection).await?.iter().map(|id| id.parse().map_err(Fault::broken)).collect()
}
