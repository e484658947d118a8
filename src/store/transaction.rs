//! Runs a pure decision on the queue and on one subject: it takes the database lock, loads both, decides, and stores
//! what differs together with the decision's effects.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use sqlx::AnyConnection;

use super::{
    Delivery, Store, Transaction, Work, differences, effects, from_json, inbox, interests, inventory, outbox, queue,
    servers, step_cipher::StepCipher, syncs::schedule_sync, to_json,
};
use crate::{
    domain::{
        base::{CommentId, ReportId, Serial, SubjectId},
        decide::{QueueTx, SubjectTx},
        records::{Effect, Queue, RootEntry, ServerId, SubjectState},
    },
    fault::Fault,
};

/// What a decision responds to. It is marked as done in the decision's transaction.
#[derive(Clone, Copy, Debug)]
pub enum Acknowledgement<'a> {
    None,
    Event(&'a Delivery),
    /// The event is kept for an operator to look at.
    SetAside(&'a Delivery),
    /// The decision is stored only if that server has not sent another heartbeat.
    ServerGone(&'a ServerId),
    Comment {
        report: ReportId,
        /// This is `None` when no comment is posted, as for an API request, whose response takes the comment's place.
        comment: Option<CommentId>,
        revision: i64,
    },
}

impl Store {
    pub async fn with_queue<T>(&self, change: impl FnOnce(&mut QueueTx) -> T) -> Result<T, Fault> {
        let _guard = self.decision_lock.lock().await;
        let (transaction, before, mut queue_tx) = self.lock().await?;
        let result = change(&mut queue_tx);
        self.commit(transaction, &before, queue_tx, false).await?;
        Ok(result)
    }

    pub async fn with_subject<T>(
        &self,
        subject_id: &SubjectId,
        acknowledgement: Acknowledgement<'_>,
        change: impl FnOnce(&mut SubjectTx) -> T,
    ) -> Result<T, Fault> {
        let _guard = self.decision_lock.lock().await;
        let (mut transaction, queue, queue_tx) = self.lock().await?;
        match acknowledgement {
            Acknowledgement::None => {}
            Acknowledgement::ServerGone(server) => servers::confirm_gone(&mut transaction, server).await?,
            Acknowledgement::Event(delivery) => inbox::close(&mut transaction, delivery, "handled").await?,
            Acknowledgement::SetAside(delivery) => inbox::close(&mut transaction, delivery, "set_aside").await?,
            Acknowledgement::Comment { report, comment, revision } => {
                outbox::mark_delivered(&mut transaction, report, comment, revision).await?;
            }
        }
        let subject = load_subject(&mut transaction, &self.cipher, subject_id).await?;
        let mut tx = SubjectTx { subject: subject.clone(), queue_tx };
        let result = change(&mut tx);
        let has_changed = tx.subject != subject;
        if has_changed {
            schedule_sync(&mut transaction, &subject_id.to_string(), tx.queue_tx.now).await?;
            save_subject(&mut transaction, &self.cipher, &subject, &tx.subject, tx.queue_tx.now).await?;
            interests::save(&mut transaction, &subject, &tx.subject, tx.queue_tx.now).await?;
        }
        self.commit(transaction, &queue, tx.queue_tx, has_changed).await?;
        Ok(result)
    }

    /// Makes every later id greater than `floor`. Returns whether the counter was behind.
    pub async fn raise_counter(&self, floor: Serial) -> Result<bool, Fault> {
        let update = sqlx::query("UPDATE counter SET serial = $1 WHERE serial < $1");
        Ok(update.bind(floor.0).execute(&mut *self.write().await?).await?.rows_affected() > 0)
    }

    pub async fn subject(&self, subject_id: &SubjectId) -> Result<SubjectState, Fault> {
        load_subject(&mut *self.reader.acquire().await?, &self.cipher, subject_id).await
    }

    pub async fn queue(&self) -> Result<Arc<Queue>, Fault> {
        self.queue.current(&mut *self.begin_snapshot().await?, &self.cipher).await
    }

    /// Reads the subject and the queue from one snapshot of the database.
    pub async fn snapshot(&self, subject_id: &SubjectId) -> Result<(SubjectState, Arc<Queue>), Fault> {
        let mut snapshot = self.begin_snapshot().await?;
        Ok((
            load_subject(&mut snapshot, &self.cipher, subject_id).await?,
            self.queue.current(&mut snapshot, &self.cipher).await?,
        ))
    }

    /// Whether the subject has no sync due and no run in the queue.
    pub async fn is_idle(&self, subject_id: &SubjectId) -> Result<bool, Fault> {
        let mut snapshot = self.begin_snapshot().await?;
        let select = sqlx::query("SELECT id FROM pulls WHERE id = $1 AND due_at IS NOT NULL");
        let is_due = select.bind(subject_id.to_string()).fetch_optional(&mut *snapshot).await?.is_some();
        Ok(!is_due && self.queue.current(&mut snapshot, &self.cipher).await?.runs_of(subject_id).next().is_none())
    }

    async fn begin_snapshot(&self) -> Result<Transaction, Fault> {
        let mut transaction = self.reader.begin().await?;
        if transaction.backend_name() == "PostgreSQL" {
            sqlx::query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ").execute(&mut *transaction).await?;
        }
        Ok(transaction)
    }

    /// Begins a transaction and takes the one database lock, which is the row of the counter.
    pub(super) async fn lock_database(&self) -> Result<(Transaction, Serial), Fault> {
        let mut transaction = self.begin().await?;
        let lock = sqlx::query_scalar("UPDATE counter SET serial = serial RETURNING serial");
        let serial = Serial(lock.fetch_one(&mut *transaction).await?);
        Ok((transaction, serial))
    }

    async fn lock(&self) -> Result<(Transaction, Arc<Queue>, QueueTx), Fault> {
        let (mut transaction, serial) = self.lock_database().await?;
        let queue = self.queue.current(&mut transaction, &self.cipher).await?;
        let queue_tx = QueueTx::new(self.config.clone(), Timestamp::now(), Queue::clone(&queue), serial);
        Ok((transaction, queue, queue_tx))
    }

    async fn commit(
        &self,
        mut transaction: Transaction,
        before: &Queue,
        queue_tx: QueueTx,
        subject_has_changed: bool,
    ) -> Result<(), Fault> {
        let now = queue_tx.now;
        let changes = queue_tx.finish();
        sqlx::query("UPDATE counter SET serial = $1").bind(changes.serial.0).execute(&mut *transaction).await?;
        let queue_has_changed = changes.queue != *before;
        let version = if queue_has_changed {
            Some(queue::save(&mut transaction, &self.cipher, before, &changes.queue).await?)
        } else {
            None
        };
        for effect in &changes.effects {
            effects::store(&mut transaction, effect, now).await?;
        }
        inventory::store_effects(&mut transaction, &self.config, &changes.effects).await?;
        let mut wakeups: BTreeSet<_> = changes.effects.iter().filter_map(work_caused_by).collect();
        if queue_has_changed {
            wakeups.insert(Work::Runs);
        }
        if subject_has_changed {
            wakeups.insert(Work::Syncs);
        }
        // If the commit fails, the cached queue is never used, because no database has its version.
        if let Some(version) = version {
            self.queue.set(version, changes.queue);
        }
        self.commit_and_wake(transaction, &Vec::from_iter(wakeups)).await
    }
}

fn work_caused_by(effect: &Effect) -> Option<Work> {
    match effect {
        Effect::SendReport { .. }
        | Effect::Resync(_)
        | Effect::Announce { .. }
        | Effect::RequestScan(..)
        | Effect::MarkOutdated(_) => Some(Work::Syncs),
        Effect::BackgroundJob(_) => Some(Work::BackgroundJobs),
        _ => None,
    }
}

pub(super) async fn load_subject(
    connection: &mut AnyConnection,
    cipher: &StepCipher,
    subject_id: &SubjectId,
) -> Result<SubjectState, Fault> {
    let mut subject = SubjectState::new(subject_id.clone());
    let select = sqlx::query_scalar::<_, String>("SELECT cover FROM pulls WHERE id = $1 AND cover IS NOT NULL");
    if let Some(header) = select.bind(subject_id.to_string()).fetch_optional(&mut *connection).await? {
        subject.header = from_json(&header)?;
    }
    let select = sqlx::query_scalar::<_, String>("SELECT record FROM entries WHERE pull = $1");
    for record in select.bind(subject_id.to_string()).fetch_all(connection).await? {
        let mut entry: RootEntry = from_json(&record)?;
        cipher.decrypt(&mut entry.root);
        entry.applied_root.iter_mut().for_each(|root| cipher.decrypt(root));
        subject.entries.insert(entry.root.id.clone(), entry);
    }
    Ok(subject)
}

async fn save_subject(
    connection: &mut AnyConnection,
    cipher: &StepCipher,
    before: &SubjectState,
    after: &SubjectState,
    now: Timestamp,
) -> Result<(), Fault> {
    const UPSERT: &str = "INSERT INTO entries (pull, root, record) VALUES ($1, $2, $3)
        ON CONFLICT (pull, root) DO UPDATE SET record = $3";
    let subject_id = after.id.to_string();
    if after.header != before.header {
        let update = sqlx::query("UPDATE pulls SET cover = $2, ended_at = $3 WHERE id = $1");
        update
            .bind(&subject_id)
            .bind(to_json(&after.header)?)
            .bind(after.has_ended().then_some(now.as_millisecond()))
            .execute(&mut *connection)
            .await?;
    }
    if after.kind().drift_monitor().is_some() {
        let upsert = sqlx::query(
            "INSERT INTO watches (pull, thread) VALUES ($1, NULLIF($2, ''))
             ON CONFLICT (pull) DO UPDATE SET thread = excluded.thread",
        );
        upsert
            .bind(&subject_id)
            .bind(after.thread().map(|thread| thread.to_string()).unwrap_or_default())
            .execute(&mut *connection)
            .await?;
    }
    for (root, entry) in differences(&before.entries, &after.entries) {
        let write = match entry.cloned() {
            Some(mut entry) => {
                cipher.encrypt(&mut entry.root)?;
                entry.applied_root.iter_mut().try_for_each(|root| cipher.encrypt(root))?;
                sqlx::query(UPSERT).bind(&subject_id).bind(to_json(root)?).bind(to_json(&entry)?)
            }
            None => {
                sqlx::query("DELETE FROM entries WHERE pull = $1 AND root = $2").bind(&subject_id).bind(to_json(root)?)
            }
        };
        write.execute(&mut *connection).await?;
    }
    Ok(())
}
