//! The sessions of the web pages. They are in the database so that signing out ends one on every replica.

use jiff::Timestamp;

use super::Store;
use crate::fault::Fault;

impl Store {
    pub async fn begin_session(&self, id: &str, expires_at: Timestamp) -> Result<(), Fault> {
        let insert = sqlx::query("INSERT INTO sessions (id, expires_at) VALUES ($1, $2)");
        insert.bind(id).bind(expires_at.as_millisecond()).execute(&mut self.write().await?).await?;
        Ok(())
    }

    pub async fn has_session(&self, id: &str) -> Result<bool, Fault> {
        Ok(sqlx::query("SELECT id FROM sessions WHERE id = $1").bind(id).fetch_optional(&self.reader).await?.is_some())
    }

    pub async fn end_session(&self, id: &str) -> Result<(), Fault> {
        sqlx::query("DELETE FROM sessions WHERE id = $1").bind(id).execute(&mut self.write().await?).await?;
        Ok(())
    }
}
