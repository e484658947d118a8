//! Batches the inserts of events on SQLite. Events that arrive during a write share the next transaction, and so its
//! flush to the disk.

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::oneshot;

use super::{Pool, inbox::IncomingEvent};
use crate::{fault::Fault, system::sync::lock};

#[derive(Default)]
pub(super) struct EventBatch {
    waiting: Mutex<Vec<WaitingEvent>>,
    writing: tokio::sync::Mutex<()>,
}

struct WaitingEvent {
    incoming: IncomingEvent,
    reply: oneshot::Sender<Result<bool, Fault>>,
}

impl EventBatch {
    /// Stores the event. Returns `false` if it was already known.
    pub async fn store(self: &Arc<Self>, writer: &Pool, incoming: IncomingEvent) -> Result<bool, Fault> {
        let (reply, replied) = oneshot::channel();
        self.waiting().push(WaitingEvent { incoming, reply });
        // The write has a task of its own, so that a client that disconnects does not cancel the write of other events.
        tokio::spawn(self.clone().write_all(writer.clone()));
        replied.await.map_err(Fault::outage)?
    }

    async fn write_all(self: Arc<Self>, writer: Pool) {
        let _guard = self.writing.lock().await;
        if self.waiting().is_empty() {
            return;
        }
        let transaction = writer.begin().await;
        let batch = std::mem::take(&mut *self.waiting());
        let written = async {
            let mut transaction = transaction?;
            let mut are_new = Vec::new();
            for event in &batch {
                are_new.push(event.incoming.insert(&mut transaction).await?);
            }
            transaction.commit().await?;
            Ok::<_, Fault>(are_new)
        };
        let written = written.await;
        for (index, event) in batch.into_iter().enumerate() {
            _ = event.reply.send(written.as_ref().map(|are_new| are_new[index]).map_err(Fault::clone));
        }
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<WaitingEvent>> {
        lock(&self.waiting)
    }
}
