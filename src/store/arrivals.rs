//! Events that come while others are being written share the next transaction, and its flush to the disk.

use std::sync::{Arc, Mutex, MutexGuard};

use sqlx::AnyPool;
use tokio::sync::oneshot;

use super::inbox::Incoming;
use crate::{fault::Fault, system::sync::lock};

#[derive(Default)]
pub(super) struct Arrivals {
    waiting: Mutex<Vec<Arrival>>,
    writing: tokio::sync::Mutex<()>,
}

struct Arrival {
    incoming: Incoming,
    answer: oneshot::Sender<Result<bool, Fault>>,
}

impl Arrivals {
    /// `false` if the event was known already.
    pub async fn store(self: &Arc<Self>, writer: &AnyPool, incoming: Incoming) -> Result<bool, Fault> {
        let (answer, answered) = oneshot::channel();
        self.waiting().push(Arrival { incoming, answer });
        // A task of its own, so that a sender who hangs up takes no other's event along.
        tokio::spawn(self.clone().write_all(writer.clone()));
        answered.await.map_err(Fault::outage)?
    }

    async fn write_all(self: Arc<Self>, writer: AnyPool) {
        let _turn = self.writing.lock().await;
        if self.waiting().is_empty() {
            return;
        }
        let transaction = writer.begin().await;
        let arrivals = std::mem::take(&mut *self.waiting());
        let written = async {
            let (mut transaction, mut are_new) = (transaction?, Vec::new());
            for arrival in &arrivals {
                are_new.push(arrival.incoming.insert(&mut transaction).await?);
            }
            transaction.commit().await?;
            Ok::<_, Fault>(are_new)
        };
        let written = written.await;
        for (index, arrival) in arrivals.into_iter().enumerate() {
            _ = arrival.answer.send(written.as_ref().map(|are_new| are_new[index]).map_err(Fault::clone));
        }
    }

    fn waiting(&self) -> MutexGuard<'_, Vec<Arrival>> {
        lock(&self.waiting)
    }
}
