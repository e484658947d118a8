//! Heartbeats.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::Store;
use crate::{domain::queue::ServerId, fault::Fault};

impl Store {
    pub async fn beat(&self, server: &ServerId, now: Timestamp) -> Result<(), Fault> {
        sqlx::query("INSERT INTO servers (id, seen_at) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET seen_at = $2")
            .bind(&server.0)
            .bind(now.as_millisecond())
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    /// Ends the leases of every server that has been silent since `cutoff`, and returns the others.
    pub async fn forget_servers(&self, cutoff: Timestamp) -> Result<BTreeSet<ServerId>, Fault> {
        sqlx::query("DELETE FROM servers WHERE seen_at < $1")
            .bind(cutoff.as_millisecond())
            .execute(&self.writer)
            .await?;
        let alive: Vec<String> = sqlx::query_scalar("SELECT id FROM servers").fetch_all(&self.writer).await?;
        Ok(alive.into_iter().map(ServerId).collect())
    }
}
