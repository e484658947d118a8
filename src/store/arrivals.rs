//! Events that come while others are being written share the next transaction, and its flush to the disk.

use std::sync::{Arc, Mutex, MutexGuard};

use jiff::Timestamp;
use sqlx::AnyPool;
use tokio::sync::oneshot;

use super::{Delivery, inbox};
use crate::{
    domain::{event::Event, names::PullId},
    fault::Fault,
    sync::lock,
};

#[derive(Default)]
pub(super) struct Arrivals {
    waiting: Mutex<Vec<Arrival>>,
    writing: tokio::sync::Mutex<()>,
}

struct Arrival {
    delivery: Delivery,
    pull: PullId,
    event: Event,
    answer: oneshot::Sender<Result<bool, Fault>>,
}

impl Arrivals {
    /// `false` if the event was known already.
    pub async fn store(
        self: &Arc<Self>,
        writer: &AnyPool,
        delivery: &Delivery,
        pull: &PullId,
        event: &Event,
    ) -> Result<bool, Fault> {
        let (answer, answered) = oneshot::channel();
        self.waiting().push(Arrival { delivery: delivery.clone(), pull: pull.clone(), event: event.clone(), answer });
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
            for Arrival { delivery, pull, event, .. } in &arrivals {
                are_new.push(inbox::insert(&mut transaction, delivery, pull, event, Timestamp::now()).await?);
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
