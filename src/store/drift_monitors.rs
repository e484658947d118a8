//! Finds drift monitors. Their table is `watches`.

use super::{Connection, Store, from_json};
use crate::{
    domain::{
        base::{Repo, SubjectId},
        pull::Thread,
        records::{DriftMonitor, Header, ScanRequest},
    },
    fault::Fault,
};

impl Store {
    pub async fn monitor_for(&self, repo: &Repo, scan: &ScanRequest) -> Result<SubjectId, Fault> {
        find(&mut self.reader.acquire().await?, repo, scan).await
    }

    /// Returns `None` unless `issue` is the latest issue of a drift monitor.
    pub async fn monitor_of_issue(&self, issue: &Thread) -> Result<Option<SubjectId>, Fault> {
        let select = sqlx::query_scalar::<_, String>("SELECT pull FROM watches WHERE LOWER(thread) = LOWER($1)");
        select
            .bind(issue.to_string())
            .fetch_optional(&self.reader)
            .await?
            .map(|id| id.parse().map_err(Fault::broken))
            .transpose()
    }

    pub async fn drift_monitors(&self) -> Result<Vec<(SubjectId, DriftMonitor)>, Fault> {
        let select = sqlx::query_as::<_, (String, String)>(
            "SELECT id, cover FROM pulls JOIN watches ON pull = id WHERE cover IS NOT NULL ORDER BY id",
        );
        let mut monitors = Vec::new();
        for (id, header) in select.fetch_all(&self.reader).await? {
            let id = id.parse().map_err(Fault::broken)?;
            if let Some(monitor) = from_json::<Header>(&header)?.kind.drift_monitor() {
                monitors.push((id, monitor.clone()));
            }
        }
        Ok(monitors)
    }
}

/// Returns the id of the monitor that makes `scan`. Forges ignore the letter case of a repository's name, so a monitor
/// keeps the spelling that it began with, which is the forge's own if that is known.
pub(super) async fn find(connection: &mut Connection, repo: &Repo, scan: &ScanRequest) -> Result<SubjectId, Fault> {
    let monitor = sqlx::query_scalar::<_, String>("SELECT pull FROM watches WHERE LOWER(pull) = LOWER($1)");
    if let Some(known) = monitor.bind(scan.monitor_id(repo).to_string()).fetch_optional(&mut *connection).await? {
        return known.parse().map_err(Fault::broken);
    }
    let spelling = sqlx::query_scalar::<_, String>("SELECT id FROM repos WHERE LOWER(id) = LOWER($1)");
    let spelling = spelling.bind(repo.as_str()).fetch_optional(connection).await?;
    Ok(scan.monitor_id(spelling.and_then(|name| name.parse().ok()).as_ref().unwrap_or(repo)))
}
