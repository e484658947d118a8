//! The comments and statuses that the forge does not have yet.

use jiff::Timestamp;
use sqlx::{Row, any::AnyRow};

use super::{Backlog, Store, Transaction, effects::SCHEDULE_REPORT, from_json, from_millis, to_json};
use crate::{
    domain::{
        base::{CommentId, ReportId, SubjectId},
        pull::SentStatus,
        records::{Report, RootFindings, RootLine, ServerId},
        terraform::RootId,
    },
    fault::Fault,
};

/// A report whose latest revision is still to be sent.
#[derive(Clone, Debug)]
pub struct Draft {
    pub id: ReportId,
    /// A random text that is hidden in the comment, so that the comment can be found again.
    pub marker: String,
    pub revision: i64,
    pub due_at: Timestamp,
    pub comment: Option<CommentId>,
    /// Whether an earlier write may have reached the forge without our getting its answer.
    pub in_doubt: bool,
}

impl Store {
    /// Lists the subject's drafts, oldest first. Edits come after new comments, which someone is waiting for.
    pub async fn drafts(&self, subject_id: &SubjectId) -> Result<Vec<Draft>, Fault> {
        let select = sqlx::query(
            "SELECT id, marker, revision, due_at, comment, in_doubt FROM reports
             WHERE pull = $1 AND due_at IS NOT NULL ORDER BY outdated, comment IS NOT NULL, id",
        );
        let draft = |row: AnyRow| {
            Ok(Draft {
                id: ReportId(row.try_get("id")?),
                marker: row.try_get("marker")?,
                revision: row.try_get("revision")?,
                due_at: from_millis(row.try_get("due_at")?),
                comment: row.try_get::<Option<i64>, _>("comment")?.map(CommentId),
                in_doubt: row.try_get::<i64, _>("in_doubt")? != 0,
            })
        };
        select.bind(subject_id.to_string()).fetch_all(&self.reader).await?.into_iter().map(draft).collect()
    }

    /// Returns the report without the lines that were written after `revision`, or with all lines if that is `None`.
    pub async fn report(&self, id: ReportId, revision: Option<i64>) -> Result<Report, Fault> {
        let (heading, outdated, progress, witness): (String, i64, Option<String>, Option<String>) =
            sqlx::query_as("SELECT heading, outdated, progress, witness FROM reports WHERE id = $1")
                .bind(id.0)
                .fetch_one(&self.reader)
                .await?;
        let RootFindings { lines, checks } = self.findings(id, revision).await?;
        let runs = self.runs_where("SELECT record FROM history WHERE report = $1 ORDER BY id", id.0).await?;
        let runs =
            runs.into_iter().filter(|run| run.kind.check_target().is_none()).map(|run| (run.root, run.id)).collect();
        Ok(Report {
            heading: from_json(&heading)?,
            is_outdated: outdated != 0,
            progress,
            witness: witness.as_deref().map(from_json).transpose()?,
            runs,
            lines,
            checks,
        })
    }

    /// Returns the report's lines as of `revision`, and its checks. A report that has been deleted has none.
    pub async fn findings(&self, id: ReportId, revision: Option<i64>) -> Result<RootFindings, Fault> {
        let mut findings = RootFindings::default();
        let select = sqlx::query_as::<_, (String, String)>(
            "SELECT root, line FROM report_lines WHERE report = $1 AND revision <= $2",
        );
        for (root, line) in select.bind(id.0).bind(revision.unwrap_or(i64::MAX)).fetch_all(&self.reader).await? {
            findings.lines.insert(from_json(&root)?, from_json(&line)?);
        }
        let select = sqlx::query_as::<_, (String, String, String)>(
            "SELECT root, subject, record FROM report_checks WHERE report = $1",
        );
        for (root, target, record) in select.bind(id.0).fetch_all(&self.reader).await? {
            findings.checks.entry(from_json(&root)?).or_default().insert(from_json(&target)?, from_json(&record)?);
        }
        Ok(findings)
    }

    /// Returns the subject's reports that say where it stands, with that text. There is one, or none.
    pub async fn progress(&self, subject_id: &SubjectId) -> Result<Vec<(ReportId, String)>, Fault> {
        let select = sqlx::query_as::<_, (i64, String)>(
            "SELECT id, progress FROM reports WHERE pull = $1 AND progress IS NOT NULL",
        );
        let rows = select.bind(subject_id.to_string()).fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(|(id, text)| (ReportId(id), text)).collect())
    }

    /// Makes the report due by `at`. Only the subject's sync may call this, because it schedules no other.
    pub async fn set_progress(&self, id: ReportId, text: Option<&str>, at: Timestamp) -> Result<(), Fault> {
        let mut transaction = self.begin().await?;
        sqlx::query("UPDATE reports SET progress = NULLIF($2, '') WHERE id = $1")
            .bind(id.0)
            .bind(text.unwrap_or_default())
            .execute(&mut transaction)
            .await?;
        sqlx::query(SCHEDULE_REPORT).bind(id.0).bind(at.as_millisecond()).fetch_optional(&mut transaction).await?;
        Ok(transaction.commit().await?)
    }

    /// Lists every line that the subject's reports have about its roots, oldest first.
    pub async fn lines(&self, subject_id: &SubjectId) -> Result<Vec<(RootId, RootLine)>, Fault> {
        let select = sqlx::query_as::<_, (String, String)>(
            "SELECT root, line FROM report_lines JOIN reports ON reports.id = report WHERE pull = $1 ORDER BY report",
        );
        let rows = select.bind(subject_id.to_string()).fetch_all(&self.reader).await?;
        rows.iter().map(|(root, line)| Ok((from_json(root)?, from_json(line)?))).collect()
    }

    pub async fn outbox_backlog(&self) -> Result<Backlog, Fault> {
        self.backlog("SELECT COUNT(*), MIN(due_at) FROM reports WHERE due_at <= $1").await
    }

    /// Returns the draft with every change since it was listed. A later change keeps its own due time, or the comment
    /// of a busy round would be written again and again.
    pub async fn reload_draft(&self, draft: &Draft) -> Result<Draft, Fault> {
        let update = sqlx::query_scalar("UPDATE reports SET news_due_at = NULL WHERE id = $1 RETURNING revision");
        let revision = update.bind(draft.id.0).fetch_one(&mut self.write().await?).await?;
        Ok(Draft { revision, ..draft.clone() })
    }

    /// Call this before each write to the forge. It fails if another server has taken over the subject.
    pub async fn mark_in_doubt(&self, id: ReportId, server: &ServerId) -> Result<(), Fault> {
        let update = sqlx::query(
            "UPDATE reports SET in_doubt = 1 WHERE id = $1
             AND $2 IN (SELECT leased_to FROM pulls WHERE pulls.id = pull)",
        );
        match update.bind(id.0).bind(&server.0).execute(&mut self.write().await?).await?.rows_affected() {
            1 => Ok(()),
            _ => Err(Fault::outage("another server has taken over this pull request")),
        }
    }

    pub async fn sent_statuses(&self, subject_id: &SubjectId) -> Result<Vec<SentStatus>, Fault> {
        let select = sqlx::query_scalar("SELECT statuses FROM pulls WHERE id = $1");
        let statuses: String = select.bind(subject_id.to_string()).fetch_one(&self.reader).await?;
        from_json(&statuses)
    }

    pub async fn set_sent_statuses(&self, subject_id: &SubjectId, statuses: &[SentStatus]) -> Result<(), Fault> {
        let update = sqlx::query("UPDATE pulls SET statuses = $2 WHERE id = $1");
        update.bind(subject_id.to_string()).bind(to_json(&statuses)?).execute(&mut self.write().await?).await?;
        Ok(())
    }
}

/// Makes the subject's next sync send all of its statuses again.
pub(super) async fn forget_sent_statuses(transaction: &mut Transaction, subject_id: &SubjectId) -> Result<(), Fault> {
    let update = sqlx::query("UPDATE pulls SET statuses = '[]' WHERE id = $1");
    update.bind(subject_id.to_string()).execute(&mut *transaction).await?;
    Ok(())
}

/// Records that the forge has `revision`. A late write of an older revision, by a server that stalled, makes the
/// comment due again.
pub(super) async fn mark_delivered(
    transaction: &mut Transaction,
    report: ReportId,
    comment: Option<CommentId>,
    revision: i64,
) -> Result<(), Fault> {
    sqlx::query(
        "UPDATE reports SET comment = $2, in_doubt = 0,
         due_at = CASE WHEN revision = $3 THEN NULL ELSE COALESCE(news_due_at, opened_at) END WHERE id = $1",
    )
    .bind(report.0)
    .bind(comment.map(|id| id.0))
    .bind(revision)
    .execute(&mut *transaction)
    .await?;
    Ok(())
}
