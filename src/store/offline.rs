//! Reads the database without a running server, and without migrating it.

use super::{Connection, Cursor, audit, connections, inventory, repo_names};
use crate::{
    domain::{
        base::Repo,
        pull::RepoNames,
        records::{AuditFilter, InventoryRow},
    },
    fault::Fault,
};

pub struct OfflineReader(Box<Connection>);

impl OfflineReader {
    pub async fn open(url: &str) -> Result<Self, Fault> {
        Ok(Self(connections::open_to_read(url).await?))
    }

    pub async fn audit_page(&mut self, filter: &AuditFilter, from: Cursor) -> Result<Vec<(i64, String)>, Fault> {
        let filter = audit::by_stored_name(filter, &self.repo_names().await);
        audit::page(&mut self.0, &filter, from).await
    }

    pub async fn inventory(&mut self, repo: Option<&Repo>) -> Result<Vec<InventoryRow>, Fault> {
        let names = self.repo_names().await;
        inventory::read_by_current_names(&mut self.0, repo, &names).await
    }

    /// A database that no server of this version has opened lacks the table, and knows of no rename.
    async fn repo_names(&mut self) -> RepoNames {
        let names = RepoNames::default();
        names.replace(repo_names::renamed(&mut self.0).await.unwrap_or_default());
        names
    }
}
