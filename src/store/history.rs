//! Reads the runs and plans that the web pages show.

use super::{Store, from_json};
use crate::{
    domain::{
        base::{PlanId, RunId, SubjectId},
        records::{RootLine, RunRecord},
        terraform::Outline,
    },
    fault::Fault,
};

impl Store {
    pub async fn run(&self, id: RunId) -> Result<Option<RunRecord>, Fault> {
        Ok(self.runs_where("SELECT record FROM history WHERE id = $1", id.0).await?.pop())
    }

    /// Lists the latest runs of all subjects, newest first.
    pub async fn latest_runs(&self, limit: i64) -> Result<Vec<RunRecord>, Fault> {
        self.runs_where("SELECT record FROM history ORDER BY id DESC LIMIT $1", limit).await
    }

    /// Lists the latest runs of one subject, newest first.
    pub async fn runs_of(&self, subject_id: &SubjectId, limit: i64) -> Result<Vec<RunRecord>, Fault> {
        let select =
            sqlx::query_scalar::<_, String>("SELECT record FROM history WHERE pull = $1 ORDER BY id DESC LIMIT $2");
        select
            .bind(subject_id.to_string())
            .bind(limit)
            .fetch_all(&self.reader)
            .await?
            .iter()
            .map(|record| from_json(record))
            .collect()
    }

    pub(super) async fn runs_where(&self, select: &'static str, value: i64) -> Result<Vec<RunRecord>, Fault> {
        let records: Vec<String> = sqlx::query_scalar(select).bind(value).fetch_all(&self.reader).await?;
        records.iter().map(|record| from_json(record)).collect()
    }

    pub async fn is_queued(&self, id: RunId) -> Result<bool, Fault> {
        Ok(sqlx::query("SELECT id FROM runs WHERE id = $1")
            .bind(super::to_json(&id)?)
            .fetch_optional(&self.reader)
            .await?
            .is_some())
    }

    /// Returns what the run's report says about the run's root.
    pub async fn line_of(&self, run: &RunRecord) -> Result<Option<RootLine>, Fault> {
        let select = sqlx::query_scalar::<_, String>("SELECT line FROM report_lines WHERE report = $1 AND root = $2");
        select
            .bind(run.report.0)
            .bind(super::to_json(&run.root)?)
            .fetch_optional(&self.reader)
            .await?
            .map(|line| from_json(&line))
            .transpose()
    }

    /// Returns an empty outline once the plan has been deleted.
    pub async fn outline(&self, plan: PlanId) -> Result<Outline, Fault> {
        let select = sqlx::query_scalar::<_, String>("SELECT outline FROM plans WHERE id = $1");
        select
            .bind(plan.0)
            .fetch_optional(&self.reader)
            .await?
            .map_or(Ok(Outline::default()), |outline| from_json(&outline))
    }
}
