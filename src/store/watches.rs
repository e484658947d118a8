//! Finding the watches over drift.

use super::{Store, from_json};
use crate::{
    domain::{
        docket::Cover,
        drift::Watch,
        names::{PullId, Repo},
    },
    fault::Fault,
};

impl Store {
    /// Those in which anything has been planned.
    pub async fn repos(&self) -> Result<Vec<Repo>, Fault> {
        let names: Vec<String> = sqlx::query_scalar("SELECT id FROM repos ORDER BY id").fetch_all(&self.reader).await?;
        names.iter().map(|name| name.parse().map_err(Fault::broken)).collect()
    }

    /// `None` if that is no drift issue, or not the latest.
    pub async fn watch_behind(&self, issue: &PullId) -> Result<Option<PullId>, Fault> {
        let select = sqlx::query_scalar::<_, String>("SELECT pull FROM watches WHERE thread = $1");
        select
            .bind(issue.to_string())
            .fetch_optional(&self.reader)
            .await?
            .map(|id| id.parse().map_err(Fault::broken))
            .transpose()
    }

    pub async fn watches(&self) -> Result<Vec<(PullId, Watch)>, Fault> {
        let select = sqlx::query_as::<_, (String, String)>(
            "SELECT id, cover FROM pulls JOIN watches ON pull = id WHERE cover IS NOT NULL ORDER BY id",
        );
        let mut watches = Vec::new();
        for (id, cover) in select.fetch_all(&self.reader).await? {
            watches.extend(Some(id.parse().map_err(Fault::broken)?).zip(from_json::<Cover>(&cover)?.watch));
        }
        Ok(watches)
    }
}
