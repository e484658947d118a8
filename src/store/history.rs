//! Reads the runs and plans that the web pages show.

use super::{Store, effects::READ_LINE, from_json, to_json};
use crate::{
    domain::{
        base::{PlanId, ReportId, RunId, SubjectId},
        records::{ReportHeading, RootLine, RunRecord, RunResult},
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

    pub async fn result_of(&self, run: &RunRecord) -> Result<RunResult, Fault> {
        let root = to_json(&run.root)?;
        let later = sqlx::query_scalar::<_, String>(
            "SELECT record FROM history WHERE report = $1 AND id > $2 AND replace(record, $3, '') <> record",
        );
        for record in later.bind(run.report.0).bind(run.id.0).bind(&root).fetch_all(&self.reader).await? {
            if from_json::<RunRecord>(&record)?.kind.check_target() == run.kind.check_target() {
                return Ok(RunResult::Overwritten);
            }
        }
        let Some(target) = run.kind.check_target() else {
            return Ok(self.line_of(run).await?.map_or(RunResult::Overwritten, RunResult::Line));
        };
        let select = sqlx::query_scalar::<_, String>(
            "SELECT record FROM report_checks WHERE report = $1 AND root = $2 AND subject = $3",
        );
        let found = select.bind(run.report.0).bind(root).bind(to_json(&target)?).fetch_optional(&self.reader).await?;
        found.map_or(Ok(RunResult::Overwritten), |progress| Ok(RunResult::Checks(target, from_json(&progress)?)))
    }

    /// Lists the headings of the subject's latest reports, newest first.
    pub async fn latest_headings(&self, subject_id: &SubjectId) -> Result<Vec<(ReportId, ReportHeading)>, Fault> {
        let select = sqlx::query_as::<_, (i64, String)>(
            "SELECT id, heading FROM reports WHERE pull = $1 ORDER BY id DESC LIMIT 50",
        );
        let rows = select.bind(subject_id.to_string()).fetch_all(&self.reader).await?;
        rows.iter().map(|(id, heading)| Ok((ReportId(*id), from_json(heading)?))).collect()
    }

    /// Returns what the run's report says about the run's root.
    pub async fn line_of(&self, run: &RunRecord) -> Result<Option<RootLine>, Fault> {
        let select = sqlx::query_scalar::<_, String>(READ_LINE);
        select
            .bind(run.report.0)
            .bind(to_json(&run.root)?)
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
