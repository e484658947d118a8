//! Reads the database without a running server, and without migrating it.

use sqlx::{AnyConnection, Connection};

use super::{AuditFilter, Cursor, audit, inventory};
use crate::{
    domain::{base::Repo, records::InventoryRow},
    fault::Fault,
};

pub struct OfflineReader(AnyConnection);

impl OfflineReader {
    pub async fn open(url: &str) -> Result<Self, Fault> {
        sqlx::any::install_default_drivers();
        Ok(Self(AnyConnection::connect(url).await?))
    }

    pub async fn audit_page(&mut self, filter: &AuditFilter, from: Cursor) -> Result<Vec<(i64, String)>, Fault> {
        audit::page(&mut self.0, filter, from).await
    }

    pub async fn inventory(&mut self, repo: Option<&Repo>) -> Result<Vec<InventoryRow>, Fault> {
        inventory::read_all(&mut self.0, repo).await
    }
}
