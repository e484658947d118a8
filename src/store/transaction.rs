//! Runs a pure change on the queue and a docket: lock, load, decide, and store what differs.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;
use sqlx::AnyConnection;

use super::{
    Delivery, Store, Transaction, Work, differences, effects, from_json, inbox, outbox, queue, servers, syncs::wake,
    to_json, workflows::StepCipher,
};
use crate::{
    domain::{
        base::{CommentId, ReportId, Serial, SubjectId},
        decide::{QueueTx, SubjectTx},
        records::{Effect, Queue, RootEntry, ServerId, SubjectState},
    },
    fault::Fault,
};

/// What a change is the answer to. It is ticked off in the same transaction.
#[derive(Clone, Copy, Debug)]
pub enum Acknowledgement<'a> {
    None,
    Event(&'a Delivery),
    /// The event is kept for an operator to look at.
    SetAside(&'a Delivery),
    /// The change stands only if this server has not been heard from again.
    ServerGone(&'a ServerId),
    Comment {
        report: ReportId,
        /// `None` for a call of the API, whose answer takes the comment's place.
        comment: Option<CommentId>,
        revision: i64,
    },
}

impl Store {
    pub async fn with_queue<T>(&self, change: impl FnOnce(&mut QueueTx) -> T) -> Result<T, Fault> {
        let _turn = self.deciding.lock().await;
        let (transaction, before, mut queue_tx) = self.lock().await?;
        let result = change(&mut queue_tx);
        self.commit(transaction, &before, queue_tx, false).await?;
        Ok(result)
    }

    pub async fn with_subject<T>(
        &self,
        pull: &SubjectId,
        receipt: Acknowledgement<'_>,
        change: impl FnOnce(&mut SubjectTx) -> T,
    ) -> Result<T, Fault> {
        let _turn = self.deciding.lock().await;
        let (mut transaction, queue, queue_tx) = self.lock().await?;
        match receipt {
            Acknowledgement::None => {}
            Acknowledgement::ServerGone(server) => servers::confirm_gone(&mut transaction, server).await?,
            Acknowledgement::Event(delivery) => inbox::close(&mut transaction, delivery, "handled").await?,
            Acknowledgement::SetAside(delivery) => inbox::close(&mut transaction, delivery, "set_aside").await?,
            Acknowledgement::Comment { report, comment, revision } => {
                outbox::mark_delivered(&mut transaction, report, comment, revision).await?;
            }
        }
        let subject = load_subject(&mut transaction, &self.cipher, pull).await?;
        let mut tx = SubjectTx { subject: subject.clone(), queue_tx };
        let result = change(&mut tx);
        let has_changed = tx.subject != subject;
        if has_changed {
            wake(&mut transaction, &pull.to_string(), tx.queue_tx.now).await?;
            save_subject(&mut transaction, &self.cipher, &subject, &tx.subject, tx.queue_tx.now).await?;
        }
        self.commit(transaction, &queue, tx.queue_tx, has_changed).await?;
        Ok(result)
    }

    /// Makes every later id greater than `floor`. Returns whether the counter was behind.
    pub async fn raise_counter(&self, floor: Serial) -> Result<bool, Fault> {
        let update = sqlx::query("UPDATE counter SET serial = $1 WHERE serial < $1");
        Ok(update.bind(floor.0).execute(&mut *self.write().await?).await?.rows_affected() > 0)
    }

    pub async fn subject(&self, pull: &SubjectId) -> Result<SubjectState, Fault> {
        load_subject(&mut *self.reader.acquire().await?, &self.cipher, pull).await
    }

    pub async fn queue(&self) -> Result<Arc<Queue>, Fault> {
        self.queue.current(&mut *self.moment().await?, &self.cipher).await
    }

    /// The docket and the queue at one moment.
    pub async fn snapshot(&self, pull: &SubjectId) -> Result<(SubjectState, Arc<Queue>), Fault> {
        let mut moment = self.moment().await?;
        Ok((load_subject(&mut moment, &self.cipher, pull).await?, self.queue.current(&mut moment, &self.cipher).await?))
    }

    /// Whether nothing more will happen to it by itself.
    pub async fn is_idle(&self, pull: &SubjectId) -> Result<bool, Fault> {
        let mut moment = self.moment().await?;
        let select = sqlx::query("SELECT id FROM pulls WHERE id = $1 AND due_at IS NOT NULL");
        let is_due = select.bind(pull.to_string()).fetch_optional(&mut *moment).await?.is_some();
        Ok(!is_due && self.queue.current(&mut moment, &self.cipher).await?.runs_of(pull).next().is_none())
    }

    async fn moment(&self) -> Result<Transaction, Fault> {
        let mut transaction = self.reader.begin().await?;
        if transaction.backend_name() == "PostgreSQL" {
            sqlx::query("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ").execute(&mut *transaction).await?;
        }
        Ok(transaction)
    }

    async fn lock(&self) -> Result<(Transaction, Arc<Queue>, QueueTx), Fault> {
        let mut transaction = self.begin().await?;
        let lock = sqlx::query_scalar("UPDATE counter SET serial = serial RETURNING serial");
        let serial = Serial(lock.fetch_one(&mut *transaction).await?);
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
        let closed = queue_tx.finish();
        sqlx::query("UPDATE counter SET serial = $1").bind(closed.serial.0).execute(&mut *transaction).await?;
        let queue_has_changed = closed.queue != *before;
        let version = if queue_has_changed {
            Some(queue::save(&mut transaction, &self.cipher, before, &closed.queue).await?)
        } else {
            None
        };
        for effect in &closed.effects {
            effects::store(&mut transaction, effect, now).await?;
        }
        let called_for = closed.effects.iter().filter_map(|effect| match effect {
            Effect::SendReport { .. } | Effect::Resync(_) | Effect::RequestScan(..) | Effect::MarkOutdated(_) => {
                Some(Work::Syncs)
            }
            Effect::BackgroundJob(_) => Some(Work::BackgroundJobs),
            _ => None,
        });
        let changed = [(queue_has_changed, Work::Runs), (subject_has_changed, Work::Syncs)];
        let news: BTreeSet<_> =
            called_for.chain(changed.into_iter().filter_map(|(has, work)| has.then_some(work))).collect();
        let news = Vec::from_iter(news);
        // If the commit fails, no database has this version.
        if let Some(version) = version {
            self.queue.keep(version, closed.queue);
        }
        self.commit_and_wake(transaction, &news).await
    }
}

async fn load_subject(
    connection: &mut AnyConnection,
    cipher: &StepCipher,
    pull: &SubjectId,
) -> Result<SubjectState, Fault> {
    let mut subject = SubjectState::new(pull.clone());
    let select = sqlx::query_scalar::<_, String>("SELECT cover FROM pulls WHERE id = $1 AND cover IS NOT NULL");
    if let Some(header) = select.bind(pull.to_string()).fetch_optional(&mut *connection).await? {
        subject.header = from_json(&header)?;
    }
    let select = sqlx::query_scalar::<_, String>("SELECT record FROM entries WHERE pull = $1");
    for record in select.bind(pull.to_string()).fetch_all(connection).await? {
        let mut entry: RootEntry = from_json(&record)?;
        cipher.decrypt(&mut entry.root);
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
    let pull = after.id.to_string();
    if after.header != before.header {
        let update = sqlx::query("UPDATE pulls SET cover = $2, ended_at = $3 WHERE id = $1");
        update
            .bind(&pull)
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
            .bind(&pull)
            .bind(after.thread().map(|thread| thread.to_string()).unwrap_or_default())
            .execute(&mut *connection)
            .await?;
    }
    for (root, entry) in differences(&before.entries, &after.entries) {
        let write = match entry.cloned() {
            Some(mut entry) => {
                cipher.encrypt(&mut entry.root)?;
                sqlx::query(UPSERT).bind(&pull).bind(to_json(root)?).bind(to_json(&entry)?)
            }
            None => sqlx::query("DELETE FROM entries WHERE pull = $1 AND root = $2").bind(&pull).bind(to_json(root)?),
        };
        write.execute(&mut *connection).await?;
    }
    Ok(())
}
