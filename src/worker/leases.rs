//! Sends this server's heartbeats, and takes over the runs of servers whose heartbeats have stopped.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use jiff::Timestamp;

use crate::{
    app::Server,
    domain::records::Claim,
    fault::Fault,
    store::{Acknowledgement, Store},
};

const HEARTBEATS_PER_LEASE: u32 = 6;

pub struct Leases {
    pub store: Arc<Store>,
    pub server: Arc<Server>,
}

impl Leases {
    /// Sends the first heartbeat, and warns of replicas whose settings do not match. Call this before claiming any
    /// work.
    pub async fn register(&self) -> Result<(), Fault> {
        let server = &self.server;
        let now = self.heartbeat().await?;
        let replicas = self.store.servers(now.checked_sub(server.lease_time).map_err(Fault::broken)?).await?;
        let others = replicas.iter().filter(|(id, _)| **id != server.id);
        for mismatch in others.flat_map(|(_, other)| server.profile.mismatches(other)).collect::<BTreeSet<_>>() {
            tracing::warn!("{mismatch}");
        }
        Ok(())
    }

    /// Confirms that this server still has the run. Returns the claim as it is now, and a time up to which no other
    /// server can take the run.
    pub(super) async fn confirm_claim(&self, claim: &Claim) -> Result<(Claim, Timestamp), Fault> {
        let renewed_at = self.heartbeat().await?;
        // This reads under the database lock, where another server would see the heartbeat before it took the run.
        let current = self.store.with_queue(|queue_tx| queue_tx.queue.claimed_run(claim)?.claim()).await?;
        let current = current.ok_or_else(|| Fault::broken("another server has taken the run"))?;
        Ok((current, renewed_at.checked_add(self.server.lease_time / 2).map_err(Fault::broken)?))
    }

    /// Sends heartbeats and looks for dead servers, for as long as this server runs.
    pub(super) async fn renew_and_reclaim(&self) {
        let lease = self.server.lease_time;
        // After an outage of the database every server looks dead, so a server judges the others only once its own
        // heartbeats have arrived for a whole lease.
        let mut healthy_since = Instant::now();
        loop {
            let started = Instant::now();
            tokio::time::sleep(lease / HEARTBEATS_PER_LEASE).await;
            let renewed = self.heartbeat().await.map(drop);
            if renewed.is_err() || started.elapsed() > lease / 2 {
                healthy_since = Instant::now();
            }
            let result = if healthy_since.elapsed() >= lease { self.reclaim_abandoned_runs().await } else { renewed };
            if let Err(fault) = result {
                tracing::warn!(%fault, "cannot renew or check leases");
            }
        }
    }

    async fn heartbeat(&self) -> Result<Timestamp, Fault> {
        let now = Timestamp::now();
        self.store.heartbeat(&self.server.id, &self.server.profile, now).await?;
        Ok(now)
    }

    async fn reclaim_abandoned_runs(&self) -> Result<(), Fault> {
        let cutoff = Timestamp::now().checked_sub(self.server.lease_time).map_err(Fault::broken)?;
        let queue = self.store.queue().await?;
        let alive = self.store.remove_dead_servers(cutoff).await?;
        let leased = queue.runs.values().filter_map(|run| run.claim().zip(run.lease()));
        for (claim, lease) in leased.filter(|(_, lease)| !alive.contains(&lease.server)) {
            tracing::warn!(run = %claim.run.id, "taking over from a server that is gone");
            let gone = Acknowledgement::ServerGone(&lease.server);
            self.store.with_subject(claim.run.subject(), gone, |tx| tx.reclaim(&claim)).await?;
        }
        Ok(())
    }
}
