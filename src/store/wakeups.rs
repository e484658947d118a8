//! Wakes the loops that wait for work, on this server and on other replicas. Polling finds the same work, only later.

use std::time::Duration;

use sqlx::postgres::PgListener;
use strum::VariantArray;
use tokio::sync::Notify;

use super::{Store, Transaction, is_postgres};
use crate::fault::Fault;

const CHANNEL: &str = "plangate";
const LISTEN_TIME: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::IntoStaticStr, VariantArray)]
pub enum Work {
    #[strum(serialize = "Visits")]
    Syncs,
    Runs,
    #[strum(serialize = "Errands")]
    BackgroundJobs,
}

#[derive(Default)]
pub(super) struct Wakeups([Notify; Work::VARIANTS.len()]);

impl Wakeups {
    pub fn wake(&self, work: Work) {
        self.0[work as usize].notify_one();
    }
}

impl Store {
    /// Each kind of work has one waiter, which misses no wake-up since it last waited.
    pub async fn wait_for(&self, work: Work) {
        self.wakeups.0[work as usize].notified().await;
    }

    pub(super) async fn commit_and_wake(&self, mut transaction: Transaction, wakeups: &[Work]) -> Result<(), Fault> {
        if is_postgres(&self.url) {
            for work in wakeups {
                sqlx::query("SELECT 1 FROM pg_notify($1, $2)")
                    .bind(CHANNEL)
                    .bind(<&str>::from(work))
                    .execute(&mut transaction)
                    .await?;
            }
        }
        transaction.commit().await?;
        for work in wakeups {
            self.wakeups.wake(*work);
        }
        Ok(())
    }

    /// Passes on what other replicas announce, for as long as the server runs.
    pub async fn listen(&self) {
        while is_postgres(&self.url) {
            // A connection that has gone silent looks like a quiet one, so it is replaced from time to time.
            if let Ok(Err(error)) = tokio::time::timeout(LISTEN_TIME, self.relay()).await {
                tracing::debug!(%error, "cannot listen to the database");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }

    async fn relay(&self) -> sqlx::Result<()> {
        let mut listener = PgListener::connect(&self.url).await?;
        listener.listen(CHANNEL).await?;
        loop {
            if let Ok(work) = listener.recv().await?.payload().parse() {
                self.wakeups.wake(work);
            }
        }
    }
}
