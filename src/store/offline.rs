//! Reads the database without a running server, and without migrating it.

use super::{Connection, Cursor, audit, connections, from_json, inventory, repo_names};
use crate::{
    domain::{
        base::Repo,
        pull::RepoNames,
        records::{AuditFilter, InventoryRow},
        rules::ServerProfile,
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

    /// Lists each repository by its stored name and by its current one.
    pub async fn repos(&mut self) -> Result<Vec<Repo>, Fault> {
        let names = self.repo_names().await;
        let stored: Vec<String> = sqlx::query_scalar("SELECT id FROM repos").fetch_all(&mut *self.0).await?;
        Ok(stored.iter().filter_map(|name| name.parse().ok()).flat_map(|repo| [names.current(&repo), repo]).collect())
    }

    pub async fn server_profiles(&mut self) -> Result<Vec<ServerProfile>, Fault> {
        let profiles: Vec<String> = sqlx::query_scalar("SELECT profile FROM servers").fetch_all(&mut *self.0).await?;
        profiles.iter().map(|profile| from_json(profile)).collect()
    }

    /// A database that no server of this version has opened lacks the table, and knows of no rename.
    async fn repo_names(&mut self) -> RepoNames {
        let names = RepoNames::default();
        names.replace(repo_names::renamed(&mut self.0).await.unwrap_or_default());
        names
    }
}
