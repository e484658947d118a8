//! The databases of two servers that were killed in the middle of an apply, one on SQLite and one on PostgreSQL.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use serde::Serialize;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor, PgConnection, Row, postgres::PgListener};
use tempfile::TempDir;

use super::{assert_keeps, fixture, parse_without_loss, read};
use crate::{
    artifacts::Keyring,
    audit::{Expectations, Record, SigningKey, verify},
    config::LiveConfig,
    domain::{
        base::{PlanId, Repo, ReportId, RunId, SharedMap, SubjectId},
        pull::{Thread, ThreadKind},
        records::{AuditFilter, Event, ServerId},
        rules::CheckTarget,
        samples,
        terraform::{Plan, RootId, StateKey},
    },
    store::{Cursor, OfflineReader, Store},
};

/// A copy of a fixture that a test may change.
pub struct Database {
    url: String,
    _folder: Option<TempDir>,
}

impl Database {
    pub fn sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        let file = folder.path().join("plangate.db");
        std::fs::copy(fixture("data/plangate.db"), &file).unwrap();
        Self { url: Store::sqlite_url(&file), _folder: Some(folder) }
    }

    async fn postgres() -> Self {
        let server =
            std::env::var("PLANGATE_TEST_POSTGRES").expect("run the tests with scripts/test, which starts PostgreSQL");
        let name = format!("test_{:016x}", getrandom::u64().unwrap());
        let mut admin = PgConnection::connect(&format!("{server}/postgres")).await.unwrap();
        admin.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
        let url = format!("{server}/{name}");
        let mut connection = PgConnection::connect(&url).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(read("postgres.sql"))).execute(&mut connection).await.unwrap();
        Self { url, _folder: None }
    }

    /// Opening runs the migrations, and fails if a released one has been edited.
    pub async fn open(&self) -> Store {
        Store::open(&self.url, LiveConfig::new(samples::config()))
            .await
            .unwrap()
            .with_keys(Keyring::new(crate::format_1::key(), Vec::new()))
            .unwrap()
    }

    /// Reads the `columns` of every row as text, without the store. Fails if there are no rows, because the test would
    /// then check nothing.
    pub async fn rows<const N: usize>(&self, table: &str, columns: [&str; N]) -> Vec<[String; N]> {
        sqlx::any::install_default_drivers();
        let mut connection = AnyConnection::connect(&self.url).await.unwrap();
        let columns = columns.map(|column| format!("CAST({column} AS TEXT)")).join(", ");
        let select = sqlx::query(AssertSqlSafe(format!("SELECT {columns} FROM {table}")));
        let rows = select.fetch_all(&mut connection).await.unwrap();
        assert!(!rows.is_empty(), "{table} has no rows");
        rows.iter().map(|row| std::array::from_fn(|index| row.get(index))).collect()
    }
}

/// Runs a test on both fixtures. It gets an untouched copy to take the expected values from, and a store that has
/// migrated another copy, so that a migration which loses rows fails too.
macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use super::Database;

            #[tokio::test]
            async fn sqlite() {
                let upgraded = Database::sqlite();
                super::$test(&Database::sqlite(), &upgraded.open().await).await;
            }

            #[tokio::test]
            async fn postgres() {
                let upgraded = Database::postgres().await;
                super::$test(&Database::postgres().await, &upgraded.open().await).await;
            }
        }
    )*};
}

on_both_databases!(
    pull_requests_and_their_roots_are_read,
    the_queue_is_read,
    plans_and_states_are_read,
    comments_and_past_runs_are_read,
    events_background_jobs_and_servers_are_read,
    drift_monitors_are_read,
);

async fn pull_requests_and_their_roots_are_read(old: &Database, store: &Store) {
    for [pull, header, statuses] in old.rows("pulls", ["id", "cover", "statuses"]).await {
        let pull = pull.parse().unwrap();
        assert_keeps(&header, &store.subject(&pull).await.unwrap().header);
        assert_keeps(&statuses, &store.sent_statuses(&pull).await.unwrap());
    }
    for [pull, root, record] in old.rows("entries", ["pull", "root", "record"]).await {
        let subject = store.subject(&pull.parse().unwrap()).await.unwrap();
        assert_keeps(&record, &subject.entries[&root_id(&root)]);
    }
}

async fn the_queue_is_read(old: &Database, store: &Store) {
    let queue = store.queue().await.unwrap();
    assert_table(old.rows("runs", ["id", "record"]).await, &queue.runs);
    assert_table(old.rows("holds", ["id", "record"]).await, &queue.holds);
    assert_table(old.rows("pauses", ["id", "record"]).await, &queue.pauses);
    assert_table(old.rows("stops", ["id", "record"]).await, &SharedMap::from_iter([((), &queue.stop)]));
}

async fn plans_and_states_are_read(old: &Database, store: &Store) {
    for [id, record, changes, outline] in old.rows("plans", ["id", "record", "changes", "outline"]).await {
        let id = PlanId(id.parse().unwrap());
        assert_eq!(parse_without_loss::<Plan>(&record).id, id);
        assert_keeps(&changes, &store.changes(id).await.unwrap());
        assert_keeps(&outline, &store.outline(id).await.unwrap());
    }
    for [id, written, outputs_changed] in old.rows("states", ["id", "written", "outputs_changed"]).await {
        let state: [StateKey; 1] = [serde_json::from_value(id.into()).unwrap()];
        assert_keeps(&written, &store.last_write(&state).await.unwrap());
        assert_keeps(&outputs_changed, &store.last_output_change(&state).await.unwrap());
    }
}

async fn comments_and_past_runs_are_read(old: &Database, store: &Store) {
    let report = async |id: &str| store.report(ReportId(id.parse().unwrap()), None).await.unwrap();
    for [id, heading] in old.rows("reports", ["id", "heading"]).await {
        assert_keeps(&heading, &report(&id).await.heading);
    }
    for [id, root, line] in old.rows("report_lines", ["report", "root", "line"]).await {
        assert_keeps(&line, &report(&id).await.lines[&root_id(&root)]);
    }
    for [id, root, target, record] in old.rows("report_checks", ["report", "root", "subject", "record"]).await {
        assert_keeps(&record, &report(&id).await.checks[&root_id(&root)][&parse_without_loss::<CheckTarget>(&target)]);
    }
    for [id, record] in old.rows("history", ["id", "record"]).await {
        assert_keeps(&record, &store.run(RunId(id.parse().unwrap())).await.unwrap());
    }
}

async fn events_background_jobs_and_servers_are_read(old: &Database, store: &Store) {
    // The store never reads an event again once it is handled.
    for [event] in old.rows("inbox", ["event"]).await {
        parse_without_loss::<Event>(&event);
    }
    for [pull, event] in old.rows("inbox WHERE state = 'pending'", ["pull", "event"]).await {
        let pending = store.next_event(&pull.parse().unwrap()).await.unwrap().unwrap();
        assert_keeps(&event, &pending.event.unwrap());
    }
    let servers = store.servers(Timestamp::UNIX_EPOCH).await.unwrap();
    for [id, profile] in old.rows("servers", ["id", "profile"]).await {
        assert_keeps(&profile, &servers[&ServerId(id)]);
    }
    let server = servers.keys().next().unwrap();
    for [id, record] in old.rows("errands", ["id", "record"]).await {
        assert_keeps(&record, &store.claim_background_job(id, server).await.unwrap().unwrap().job.unwrap());
    }
}

async fn drift_monitors_are_read(old: &Database, store: &Store) {
    let repos: Vec<_> = store.repos().await.unwrap().iter().map(|repo| [repo.to_string()]).collect();
    assert_eq!(repos, old.rows("repos", ["id"]).await);
    let monitors: BTreeMap<_, _> = store.drift_monitors().await.unwrap().into_iter().collect();
    for [monitor, issue] in old.rows("watches", ["pull", "thread"]).await {
        let monitor: SubjectId = monitor.parse().unwrap();
        assert_eq!(monitors[&monitor].drifted(), 1);
        let (repo, number) = issue.split_once('#').unwrap();
        let issue = Thread { repo: repo.parse().unwrap(), kind: ThreadKind::Issue, number: number.parse().unwrap() };
        assert_eq!(store.monitor_of_issue(&issue).await.unwrap(), Some(monitor));
    }
}

#[tokio::test]
async fn the_audit_trail_keeps_its_records_and_is_signed_from_the_upgrade_on() {
    for (database, printed) in
        [(Database::sqlite(), "audit-sqlite.jsonl"), (Database::postgres().await, "audit-postgres.jsonl")]
    {
        let numbered =
            |(number, line): (usize, &str)| format!("{},\"number\":{number}}}\n", line.strip_suffix('}').unwrap());
        let old: String = (1..).zip(read(printed).lines()).map(numbered).collect();
        // `plangate audit` runs no migrations, so it has to read the database both before and after them.
        assert_eq!(audit_trail(&database).await, old);
        let (store, replica) = (database.open().await, database.open().await);
        tokio::try_join!(store.check_audit_trail(), replica.check_audit_trail()).unwrap();
        store.check_audit_trail().await.unwrap();
        store
            .with_queue(|queue_tx| [true, false].map(|stops| queue_tx.stop_applies(&samples::login("admin"), stops)))
            .await
            .unwrap();

        let trail = audit_trail(&database).await;
        assert!(trail.starts_with(&old) && trail.matches("signing_began").count() == 1, "{trail}");
        let expected =
            Expectations { keys: vec![SigningKey::derive(&super::key()).unwrap().public], ..Expectations::default() };
        let proof = verify(trail.lines().map(str::to_owned), &expected).unwrap().to_string();
        assert!(proof.contains(&format!("the proof starts at record {}.", old.lines().count() + 1)), "{proof}");
    }
}

#[tokio::test]
async fn the_history_of_a_root_has_its_records_from_before_and_after_the_upgrade() {
    for database in [Database::sqlite(), Database::postgres().await] {
        let store = database.open().await;
        let repos = database.rows("audit", ["repo"]).await;
        let repo: Repo = repos.iter().find_map(|[name]| name.parse().ok()).unwrap();
        let app = samples::root_id("live/dev/app");
        // One of the root's three rows becomes like those that are written today.
        let update = "UPDATE audit SET root = $1 WHERE event = 'apply_started' AND record LIKE '%live/dev/app%'";
        let update = sqlx::query(update).bind(serde_json::to_string(&app).unwrap());
        let mut connection = AnyConnection::connect(&database.url).await.unwrap();
        assert_eq!(update.execute(&mut connection).await.unwrap().rows_affected(), 1);

        let history = store.audit_records_of_root(&repo, &app).await.unwrap();
        let events = history.iter().map(|(_, line)| Record::parse(line).unwrap().field("event").clone());
        assert_eq!(Vec::from_iter(events), ["apply_finished", "apply_started", "apply_requested"]);
    }
}

/// If the counter restarted, new runs and plans would reuse the numbers of old ones.
#[tokio::test]
async fn the_counter_goes_on_from_where_it_was() {
    for database in [Database::sqlite(), Database::postgres().await] {
        let before = database.rows("counter", ["serial"]).await;
        database.open().await.with_queue(|_| ()).await.unwrap();
        assert_eq!(database.rows("counter", ["serial"]).await, before);
    }
}

#[tokio::test]
async fn a_server_of_format_1_is_notified_of_new_work_on_its_channel() {
    let database = Database::postgres().await;
    let store = database.open().await;
    let mut listener = PgListener::connect(&database.url).await.unwrap();
    listener.listen("plangate").await.unwrap();
    store.request_resync(&samples::pull_id(1)).await.unwrap();
    let received = tokio::time::timeout(Duration::from_secs(30), listener.recv()).await;
    assert_eq!(received.expect("nothing came on the channel").unwrap().payload(), "Visits");
}

async fn audit_trail(database: &Database) -> String {
    let mut reader = OfflineReader::open(&database.url).await.unwrap();
    let records = reader.audit_page(&AuditFilter::default(), Cursor::After(0)).await.unwrap();
    records.iter().map(|(_, record)| format!("{record}\n")).collect()
}

/// The store finds a row by the JSON of its key, so that JSON must stay the same byte for byte.
fn assert_table<K: Clone + Ord + Serialize, V: Clone + Serialize>(rows: Vec<[String; 2]>, loaded: &SharedMap<K, V>) {
    let loaded: BTreeMap<_, _> = loaded.keys().map(|key| (serde_json::to_string(key).unwrap(), &loaded[key])).collect();
    assert_eq!(loaded.len(), rows.len());
    for [key, record] in rows {
        assert_keeps(&record, loaded.get(&key).unwrap_or_else(|| panic!("no record has the key {key} any more")));
    }
}

fn root_id(key: &str) -> RootId {
    let root = parse_without_loss(key);
    assert_eq!(serde_json::to_string(&root).unwrap(), key);
    root
}
