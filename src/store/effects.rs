//! Stores each effect of a decision, in the decision's transaction.

use jiff::Timestamp;

use super::{
    Delivery, Transaction, drift_monitors, from_json, inbox, interests, random_name, syncs::schedule_sync, to_json,
};
use crate::{
    domain::{
        base::ReportId,
        records::{Effect, Event, RootLine},
    },
    fault::Fault,
};

const OPEN_REPORT: &str = "INSERT INTO reports (id, pull, marker, heading, opened_at) VALUES ($1, $2, $3, $4, $5)";
const SET_HEADING: &str = "UPDATE reports SET heading = $2 WHERE id = $1";
pub(super) const READ_LINE: &str = "SELECT line FROM report_lines WHERE report = $1 AND root = $2";
const WRITE_LINE: &str = "INSERT INTO report_lines (report, root, line, revision)
    SELECT id, $2, $3, revision + 1 FROM reports WHERE id = $1
    ON CONFLICT (report, root) DO UPDATE SET line = excluded.line, revision = excluded.revision";
const WRITE_CHECKS: &str = "INSERT INTO report_checks (report, root, subject, record) VALUES ($1, $2, $3, $4)
    ON CONFLICT (report, root, subject) DO UPDATE SET record = $4";
pub(super) const SCHEDULE_REPORT: &str = "UPDATE reports SET revision = revision + 1,
    due_at = CASE WHEN due_at < $2 THEN due_at ELSE $2 END,
    news_due_at = CASE WHEN news_due_at < $2 THEN news_due_at ELSE $2 END WHERE id = $1 RETURNING pull";
const RECORD_REPO: &str = "INSERT INTO repos (id) VALUES ($1) ON CONFLICT DO NOTHING";
const RECORD_PLAN: &str = "INSERT INTO plans (id, pull, record, changes, outline, made_at)
    VALUES ($1, $2, $3, $4, $5, $6)";
const RECORD_RUN: &str = "INSERT INTO history (id, pull, report, record) VALUES ($1, $2, $3, $4)";
const MARK_OUTDATED: &str = "UPDATE reports SET outdated = 1 WHERE id = $1";
/// The domain has already ruled out a second use of a plan. This statement makes the database refuse one too.
const USE_PLAN: &str = "UPDATE plans SET used_by = $2 WHERE id = $1 AND used_by IS NULL";
const RETURN_PLAN: &str = "UPDATE plans SET used_by = NULL WHERE id = $1 AND used_by = $2";
const WRITE_STATE: &str = "INSERT INTO states (id, written, outputs_changed, writer) VALUES ($1, $2, $3, $4)
    ON CONFLICT (id) DO UPDATE SET written = $2, writer = $4,
    outputs_changed = CASE WHEN $3 = 0 THEN states.outputs_changed ELSE $3 END";
const ADD_BACKGROUND_JOB: &str = "INSERT INTO errands (id, record, due_at) VALUES ($1, $2, $3)";

pub(super) async fn store(transaction: &mut Transaction, effect: &Effect, now: Timestamp) -> Result<(), Fault> {
    let millis = now.as_millisecond();
    let statement = match effect {
        Effect::OpenReport { report, subject, heading } => sqlx::query(OPEN_REPORT)
            .bind(report.0)
            .bind(subject.to_string())
            .bind(random_name()?)
            .bind(to_json(heading)?)
            .bind(millis),
        Effect::WriteLine { report, root, line } => {
            sqlx::query(WRITE_LINE).bind(report.0).bind(to_json(root)?).bind(to_json(line)?)
        }
        Effect::SetHeading { report, heading } => sqlx::query(SET_HEADING).bind(report.0).bind(to_json(heading)?),
        Effect::WithdrawPlan { report, root, why } => {
            let select = sqlx::query_scalar::<_, String>(READ_LINE).bind(report.0).bind(to_json(root)?);
            let line = match select.fetch_optional(&mut *transaction).await? {
                Some(line) => from_json::<RootLine>(&line)?.withdrawn(why.clone()),
                None => RootLine::Withdrawn(why.clone()),
            };
            sqlx::query(WRITE_LINE).bind(report.0).bind(to_json(root)?).bind(to_json(&line)?)
        }
        Effect::WriteChecks { report, root, target, progress } => sqlx::query(WRITE_CHECKS)
            .bind(report.0)
            .bind(to_json(root)?)
            .bind(to_json(target)?)
            .bind(to_json(progress)?),
        Effect::SendReport { report, at } => return schedule_report(transaction, *report, *at, now).await,
        // A report that has been deleted was too old to matter.
        Effect::MarkOutdated(report) => {
            return match sqlx::query(MARK_OUTDATED).bind(report.0).execute(&mut *transaction).await?.rows_affected() {
                0 => Ok(()),
                _ => schedule_report(transaction, *report, now, now).await,
            };
        }
        Effect::RecordRun(run) => {
            sqlx::query(RECORD_RUN).bind(run.id.0).bind(run.subject.to_string()).bind(run.report.0).bind(to_json(run)?)
        }
        Effect::Resync(subject) => return inbox::insert_resync(transaction, subject, now).await,
        Effect::Announce { interest, by } => return interests::announce(transaction, interest, Some(by)).await,
        // A decision's changes of the inventory are stored together, and so are its audit records.
        Effect::ChangeInventory { .. } | Effect::Audit(_) => return Ok(()),
        Effect::RequestScan(repo, scan) => {
            let monitor = drift_monitors::find(transaction, repo, scan).await?;
            let event = Event::Scan(scan.clone());
            return inbox::insert(transaction, &Delivery::random()?, &monitor, &event, now).await.map(drop);
        }
        Effect::RecordPlan { subject, plan, changes, outline } => {
            sqlx::query(RECORD_REPO).bind(subject.repo.as_str()).execute(&mut *transaction).await?;
            sqlx::query(RECORD_PLAN)
                .bind(plan.id.0)
                .bind(subject.to_string())
                .bind(to_json(plan)?)
                .bind(to_json(changes)?)
                .bind(to_json(outline)?)
                .bind(millis)
        }
        Effect::UsePlan { plan, run } => sqlx::query(USE_PLAN).bind(plan.0).bind(run.0),
        Effect::ReturnPlan { plan, run } => sqlx::query(RETURN_PLAN).bind(plan.0).bind(run.0),
        Effect::StateWritten { state, at, by, outputs_too } => sqlx::query(WRITE_STATE)
            .bind(state.0.as_str())
            .bind(at.0)
            .bind(if *outputs_too { at.0 } else { 0 })
            .bind(by.to_string()),
        Effect::BackgroundJob(job) => {
            sqlx::query(ADD_BACKGROUND_JOB).bind(random_name()?).bind(to_json(job)?).bind(millis)
        }
    };
    match statement.execute(&mut *transaction).await?.rows_affected() {
        1 => Ok(()),
        _ => Err(Fault::broken(
            "the database contradicts the queue: a plan or comment is missing, or a plan was used before",
        )),
    }
}

async fn schedule_report(
    transaction: &mut Transaction,
    report: ReportId,
    at: Timestamp,
    now: Timestamp,
) -> Result<(), Fault> {
    let subject: String = sqlx::query_scalar(SCHEDULE_REPORT)
        .bind(report.0)
        .bind(at.as_millisecond())
        .fetch_one(&mut *transaction)
        .await?;
    // The sync is due now and not at `at`, because the statuses follow the runs and do not wait for the comment.
    schedule_sync(transaction, &subject, now).await.map(drop)
}
