//! The events that have been accepted, and wait to be handled.

use jiff::Timestamp;

use super::{
    Backlog, Store, Transaction, Work, from_json, from_millis, is_postgres, replays, syncs::schedule_sync, to_json,
};
use crate::{
    domain::{
        base::{Digest, Login, Repo, SubjectId},
        pull::PullRequest,
        records::{Button, Event, ScanRequest},
    },
    fault::Fault,
};

/// The id of an event, which is the same each time that the event is delivered.
#[derive(Clone, Debug, PartialEq)]
pub struct Delivery(pub String);

impl Delivery {
    /// Makes an id for an event that comes from no webhook.
    pub(super) fn random() -> Result<Self, Fault> {
        super::random_name().map(Self)
    }
}

#[derive(Debug)]
pub struct PendingEvent {
    pub delivery: Delivery,
    pub event: Result<Event, Fault>,
    /// The number of attempts that failed or never ended, not counting outages.
    pub attempts: i64,
    pub received_at: Timestamp,
}

/// An event on its way into the inbox.
pub(super) struct IncomingEvent {
    delivery: Delivery,
    subject_id: SubjectId,
    event: Event,
    /// The digest of the webhook's body, if a replay of the webhook could change anything.
    body: Option<Digest>,
}

impl IncomingEvent {
    /// Returns `false` if the event was already known.
    pub async fn insert(&self, transaction: &mut Transaction) -> Result<bool, Fault> {
        if let Some(body) = &self.body
            && !replays::record(transaction, &self.delivery, body).await?
        {
            return Ok(false);
        }
        insert(transaction, &self.delivery, &self.subject_id, &self.event, Timestamp::now()).await
    }
}

impl Store {
    /// Once this returns, the event survives a crash. Returns `false` if the event was already known.
    pub async fn accept(&self, delivery: &Delivery, subject_id: &SubjectId, event: &Event) -> Result<bool, Fault> {
        self.enqueue(IncomingEvent {
            delivery: delivery.clone(),
            subject_id: subject_id.clone(),
            event: event.clone(),
            body: None,
        })
        .await
    }

    /// Like [`Self::accept`], but a command or a push stays known after its row in the inbox is deleted. `signed` is
    /// the digest of what the webhook's signature covers.
    pub async fn accept_webhook(
        &self,
        delivery: Delivery,
        subject_id: SubjectId,
        event: Event,
        signed: Digest,
    ) -> Result<bool, Fault> {
        let body = event.must_not_be_replayed().then_some(signed);
        self.enqueue(IncomingEvent { delivery, subject_id, event, body }).await
    }

    async fn enqueue(&self, incoming: IncomingEvent) -> Result<bool, Fault> {
        // Only SQLite needs batches. PostgreSQL has group commit, and batches of several replicas could deadlock.
        if !is_postgres(&self.url) {
            return self.event_batch.store(&self.writer, incoming).await.inspect(|_| self.wakeups.wake(Work::Syncs));
        }
        let mut transaction = self.writer.begin().await?;
        let is_new = incoming.insert(&mut transaction).await?;
        if is_new {
            self.commit_and_wake(transaction, &[Work::Syncs]).await?;
        }
        Ok(is_new)
    }

    /// Accepts a press of a button on the web pages.
    pub async fn accept_button(&self, subject_id: &SubjectId, by: Login, button: Button) -> Result<(), Fault> {
        self.accept(&Delivery::random()?, subject_id, &Event::ButtonPressed { by, button }).await.map(drop)
    }

    /// Returns the drift monitor that will make the scan.
    pub async fn request_scan(&self, repo: &Repo, scan: ScanRequest) -> Result<SubjectId, Fault> {
        let monitor = self.monitor_for(repo, &scan).await?;
        self.accept(&Delivery::random()?, &monitor, &Event::Scan(scan)).await.map(|_| monitor)
    }

    /// Adds an event that makes a handler read the subject from the forge again.
    pub async fn request_resync(&self, subject_id: &SubjectId) -> Result<(), Fault> {
        let mut transaction = self.begin().await?;
        insert_resync(&mut transaction, subject_id, Timestamp::now()).await?;
        self.commit_and_wake(transaction, &[Work::Syncs]).await
    }

    pub async fn next_event(&self, subject_id: &SubjectId) -> Result<Option<PendingEvent>, Fault> {
        let row: Option<(String, String, i64, i64)> = sqlx::query_as(
            "SELECT delivery, event, attempts, received_at FROM inbox
             WHERE pull = $1 AND state = 'pending'
             ORDER BY position LIMIT 1",
        )
        .bind(subject_id.to_string())
        .fetch_optional(&self.reader)
        .await?;
        Ok(row.map(|(delivery, event, attempts, received_at)| PendingEvent {
            received_at: from_millis(received_at),
            delivery: Delivery(delivery),
            event: from_json(&event),
            attempts,
        }))
    }

    /// Whether the subject has a pending event beside `first`.
    pub async fn has_event_after(&self, subject_id: &SubjectId, first: &Delivery) -> Result<bool, Fault> {
        let select =
            sqlx::query("SELECT 1 FROM inbox WHERE pull = $1 AND state = 'pending' AND delivery <> $2 LIMIT 1");
        Ok(select.bind(subject_id.to_string()).bind(&first.0).fetch_optional(&self.reader).await?.is_some())
    }

    /// Whoever the pull request's pending events name as the pushers of its head.
    pub async fn pushers_in_inbox(&self, pull: &PullRequest) -> Result<Vec<Login>, Fault> {
        let select = sqlx::query_scalar("SELECT event FROM inbox WHERE pull = $1 AND state = 'pending'");
        let events: Vec<String> = select.bind(pull.id.to_string()).fetch_all(&self.reader).await?;
        // An event that cannot be read is reported when its turn comes.
        let pusher = |event: &String| from_json::<Event>(event).ok()?.pusher_of(&pull.head).cloned();
        Ok(events.iter().filter_map(pusher).collect())
    }

    pub async fn inbox_backlog(&self) -> Result<Backlog, Fault> {
        self.backlog("SELECT COUNT(*), MIN(received_at) FROM inbox WHERE state = 'pending' AND received_at <= $1").await
    }

    pub async fn set_attempts(&self, delivery: &Delivery, attempts: i64) -> Result<(), Fault> {
        let update = sqlx::query("UPDATE inbox SET attempts = $2 WHERE delivery = $1");
        update.bind(&delivery.0).bind(attempts).execute(&mut self.write().await?).await?;
        Ok(())
    }
}

pub(super) async fn insert(
    transaction: &mut Transaction,
    delivery: &Delivery,
    subject_id: &SubjectId,
    event: &Event,
    now: Timestamp,
) -> Result<bool, Fault> {
    let subject_id = subject_id.to_string();
    let position = schedule_sync(transaction, &subject_id, now).await?;
    let inserted = sqlx::query(
        "INSERT INTO inbox (delivery, pull, position, event, received_at) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (delivery) DO NOTHING",
    )
    .bind(&delivery.0)
    .bind(&subject_id)
    .bind(position)
    .bind(to_json(event)?)
    .bind(now.as_millisecond())
    .execute(&mut *transaction)
    .await?;
    Ok(inserted.rows_affected() == 1)
}

/// Adds a resync, unless one waits that no handler has begun. So resyncs do not pile up, and none comes too early.
pub(super) async fn insert_resync(
    transaction: &mut Transaction,
    subject_id: &SubjectId,
    now: Timestamp,
) -> Result<(), Fault> {
    let (subject, event) = (subject_id.to_string(), to_json(&Event::Resync)?);
    // The update locks the row, so that no handler begins that resync before this transaction is committed.
    let keep = sqlx::query(
        "UPDATE inbox SET attempts = 0 WHERE pull = $1 AND state = 'pending' AND attempts = 0 AND event = $2",
    );
    if keep.bind(&subject).bind(&event).execute(&mut *transaction).await?.rows_affected() > 0 {
        return schedule_sync(transaction, &subject, now).await.map(drop);
    }
    let forget = sqlx::query("DELETE FROM inbox WHERE pull = $1 AND state = 'handled' AND event = $2");
    forget.bind(&subject).bind(&event).execute(&mut *transaction).await?;
    insert(transaction, &Delivery::random()?, subject_id, &Event::Resync, now).await.map(drop)
}

/// Marks the event as no longer pending. If another server has handled it, this fails, and so does the whole
/// transaction.
pub(super) async fn close(transaction: &mut Transaction, delivery: &Delivery, state: &str) -> Result<(), Fault> {
    let update = sqlx::query("UPDATE inbox SET state = $2 WHERE delivery = $1 AND state = 'pending'");
    match update.bind(&delivery.0).bind(state).execute(&mut *transaction).await?.rows_affected() {
        1 => Ok(()),
        _ => Err(Fault::outage("another server has handled this event")),
    }
}
