//! The servers' heartbeats. A server's leases last as long as its row does.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::{Store, Transaction, from_json, to_json};
use crate::{
    domain::{records::ServerId, rules::ServerProfile},
    fault::Fault,
};

impl Store {
    pub async fn heartbeat(&self, server: &ServerId, profile: &ServerProfile, now: Timestamp) -> Result<(), Fault> {
        let upsert = sqlx::query(
            "INSERT INTO servers (id, profile, seen_at) VALUES ($1, $2, $3)
             ON CONFLICT (id) DO UPDATE SET profile = $2, seen_at = $3",
        );
        upsert
            .bind(&server.0)
            .bind(to_json(profile)?)
            .bind(now.as_millisecond())
            .execute(&mut self.write().await?)
            .await?;
        Ok(())
    }

    /// Fails unless a webhook could be stored now. Reading would not tell, so this repeats the server's heartbeat.
    pub async fn check_writable(&self, server: &ServerId) -> Result<(), Fault> {
        let update = sqlx::query("UPDATE servers SET seen_at = $2 WHERE id = $1");
        update.bind(&server.0).bind(Timestamp::now().as_millisecond()).execute(&mut self.write().await?).await?;
        Ok(())
    }

    /// Ends the server's leases at once.
    pub async fn sign_off(&self, server: &ServerId) -> Result<(), Fault> {
        sqlx::query("DELETE FROM servers WHERE id = $1").bind(&server.0).execute(&mut self.write().await?).await?;
        Ok(())
    }

    /// Ends the leases of every server that has been silent since `cutoff`, and returns the others.
    pub async fn remove_dead_servers(&self, cutoff: Timestamp) -> Result<BTreeSet<ServerId>, Fault> {
        sqlx::query("DELETE FROM servers WHERE seen_at < $1")
            .bind(cutoff.as_millisecond())
            .execute(&mut self.write().await?)
            .await?;
        let alive: Vec<String> =
            sqlx::query_scalar("SELECT id FROM servers").fetch_all(&mut self.write().await?).await?;
        Ok(alive.into_iter().map(ServerId).collect())
    }

    /// Lists the servers that have sent a heartbeat since `cutoff`.
    pub async fn servers(&self, cutoff: Timestamp) -> Result<BTreeMap<ServerId, ServerProfile>, Fault> {
        let select = sqlx::query_as::<_, (String, String)>("SELECT id, profile FROM servers WHERE seen_at >= $1");
        let rows = select.bind(cutoff.as_millisecond()).fetch_all(&self.reader).await?;
        rows.into_iter().map(|(id, profile)| Ok((ServerId(id), from_json(&profile)?))).collect()
    }
}

pub(super) async fn confirm_gone(transaction: &mut Transaction, server: &ServerId) -> Result<(), Fault> {
    let found =
        sqlx::query("SELECT id FROM servers WHERE id = $1").bind(&server.0).fetch_optional(&mut *transaction).await?;
    found.map_or(Ok(()), |_| Err(Fault::outage("the server that was silent is back")))
}
