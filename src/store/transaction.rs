//! Runs a pure decision on the queue and on one subject: it takes the database lock, loads both, decides, and stores
//! what differs together with the decision's effects.

use std::{collections::BTreeSet, sync::Arc};

use jiff::Timestamp;

use super::{
    Delivery, Store, Transaction, Work, effects, inbox, interests, inventory, outbox, queue, servers, subjects,
    syncs::schedule_sync,
};
use crate::{
    domain::{
        base::{CommentId, PlanId, ReportId, Serial, SubjectId},
        decide::{QueueTx, SubjectTx},
        records::{Claim, Effect, Queue, ServerId},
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
        let (transaction, before, mut queue_tx) = self.lock_queue().await?;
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
        let (mut transaction, queue, queue_tx) = self.lock_queue().await?;
        match acknowledgement {
            Acknowledgement::None => {}
            Acknowledgement::ServerGone(server) => servers::confirm_gone(&mut transaction, server).await?,
            Acknowledgement::Event(delivery) => inbox::close(&mut transaction, delivery, "handled").await?,
            Acknowledgement::SetAside(delivery) => inbox::close(&mut transaction, delivery, "set_aside").await?,
            Acknowledgement::Comment { report, comment, revision } => {
                outbox::mark_delivered(&mut transaction, report, comment, revision).await?;
            }
        }
        self.decide(transaction, (&queue, queue_tx), subject_id, change).await
    }

    /// Records the end of an apply, unless the same attempt has done so and lost the database's answer.
    pub async fn end_apply(
        &self,
        claim: &Claim,
        plan: PlanId,
        change: impl FnOnce(&mut SubjectTx),
    ) -> Result<(), Fault> {
        let _guard = self.decision_lock.lock().await;
        let (mut transaction, queue, queue_tx) = self.lock_queue().await?;
        let select = sqlx::query("SELECT id FROM plans WHERE id = $1 AND ended_by = $2");
        if select.bind(plan.0).bind(claim.attempt.0).fetch_optional(&mut transaction).await?.is_some() {
            return Ok(());
        }
        let update = sqlx::query("UPDATE plans SET ended_by = $2 WHERE id = $1");
        update.bind(plan.0).bind(claim.attempt.0).execute(&mut transaction).await?;
        self.decide(transaction, (&queue, queue_tx), claim.run.subject(), change).await
    }

    async fn decide<T>(
        &self,
        mut transaction: Transaction,
        (queue, queue_tx): (&Queue, QueueTx),
        subject_id: &SubjectId,
        change: impl FnOnce(&mut SubjectTx) -> T,
    ) -> Result<T, Fault> {
        let subject = self.subjects.current(&mut transaction, &self.cipher, subject_id).await?;
        let mut tx = SubjectTx { subject: subject.clone(), queue_tx };
        let result = change(&mut tx);
        let has_changed = tx.subject != subject;
        if has_changed {
            schedule_sync(&mut transaction, &subject_id.to_string(), tx.queue_tx.now).await?;
            let version =
                subjects::save(&mut transaction, &self.cipher, &subject, &tx.subject, tx.queue_tx.now).await?;
            self.subjects.set(version, tx.subject.clone());
            interests::save(&mut transaction, &subject, &tx.subject, tx.queue_tx.now).await?;
        }
        self.commit(transaction, queue, tx.queue_tx, has_changed).await?;
        Ok(result)
    }

    /// Makes every later id greater than `floor`. Returns whether the counter was behind.
    pub async fn raise_counter(&self, floor: Serial) -> Result<bool, Fault> {
        let update = sqlx::query("UPDATE counter SET serial = $1 WHERE serial < $1");
        Ok(update.bind(floor.0).execute(&mut self.write().await?).await?.rows_affected() > 0)
    }

    /// Begins a transaction and takes the one database lock, which is the row of the counter.
    pub(super) async fn lock_database(&self) -> Result<(Transaction, Serial), Fault> {
        let mut transaction = self.begin().await?;
        let lock = sqlx::query_scalar("UPDATE counter SET serial = serial RETURNING serial");
        let serial = Serial(lock.fetch_one(&mut transaction).await?);
        Ok((transaction, serial))
    }

    async fn lock_queue(&self) -> Result<(Transaction, Arc<Queue>, QueueTx), Fault> {
        let (mut transaction, serial) = self.lock_database().await?;
        let queue = self.queue.current(&mut transaction, &self.cipher).await?;
        let queue_tx = QueueTx::new(self.config.current(), Timestamp::now(), Queue::clone(&queue), serial);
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
        sqlx::query("UPDATE counter SET serial = $1").bind(changes.serial.0).execute(&mut transaction).await?;
        let queue_has_changed = changes.queue != *before;
        let version = if queue_has_changed {
            Some(queue::save(&mut transaction, &self.cipher, before, &changes.queue).await?)
        } else {
            None
        };
        for effect in &changes.effects {
            effects::store(&mut transaction, effect, now).await?;
        }
        let audited = changes
            .effects
            .iter()
            .filter_map(|effect| if let Effect::Audit(record) = effect { Some(&**record) } else { None });
        let witness = self.add_to_audit_trail(&mut transaction, &audited.collect::<Vec<_>>()).await?;
        inventory::store_effects(&mut transaction, &self.config.current(), &changes.effects).await?;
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
        self.commit_and_wake(transaction, &Vec::from_iter(wakeups)).await?;
        self.remember_witness(witness);
        Ok(())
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
