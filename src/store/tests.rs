//! Each test runs on SQLite and on PostgreSQL, which `scripts/test` starts.

use std::{collections::BTreeSet, time::Duration};

use futures_util::future::join_all;
use sqlx::{AssertSqlSafe, Connection, Executor};

use super::*;
use crate::domain::{
    base::{CommentId, Digest, PlanId, RunId},
    decide::{AffectedRoots, Capacity, EventContext, Lookups},
    pull::{Access, PullRequest, PullState},
    records::{Claim, Comment, Effect, Event, Push, RootLine, ServerId},
    rules::ServerProfile,
    samples::{self, pull_id},
    terraform::NewPlan,
};

macro_rules! on_both_databases {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                let dir = tempfile::Builder::new().prefix("odd name %20?#").tempdir().unwrap();
                super::$test(&super::Store::sqlite_url(&dir.path().join("test.db"))).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$test(&super::new_postgres_database().await).await;
            }
        }
    )*};
}

on_both_databases!(
    events_come_back_in_order_and_once,
    an_event_is_handled_by_one_transaction_only,
    a_subject_is_synced_by_one_server,
    an_event_during_a_sync_is_not_missed,
    a_run_is_claimed_by_one_server,
    a_comment_stays_due_until_its_last_revision_is_delivered,
    progress_during_a_write_waits_for_its_own_time,
    the_database_refuses_a_second_use_of_a_plan,
    a_late_write_by_a_stalled_server_makes_the_comment_due_again,
    old_records_are_deleted_and_unfinished_work_is_not,
    a_command_or_push_is_known_after_its_pull_request_is_deleted,
    the_upgrade_remembers_the_commands_in_the_inbox,
    an_older_server_starts_beside_a_newer_one_and_leaves_it_its_events,
);

async fn new_postgres_database() -> String {
    let server =
        std::env::var("PLANGATE_TEST_POSTGRES").expect("run the tests with scripts/test, which starts PostgreSQL");
    let name = format!("test_{}", random_name().unwrap());
    let mut admin = sqlx::PgConnection::connect(&format!("{server}/postgres")).await.unwrap();
    admin.execute(AssertSqlSafe(format!("CREATE DATABASE {name}"))).await.unwrap();
    format!("{server}/{name}")
}

async fn open(url: &str) -> Store {
    Store::open(url, LiveConfig::new(samples::config()))
        .await
        .unwrap()
        .with_keys(Keyring::new(crate::format_1::key(), Vec::new()))
        .unwrap()
}

fn profile() -> ServerProfile {
    ServerProfile { role: Default::default(), data_dir: "/data".into(), bucket: None, keys: Vec::new() }
}

fn delivery(name: &str) -> Delivery {
    Delivery(name.to_owned())
}

fn server(name: &str) -> ServerId {
    ServerId(name.to_owned())
}

/// Opens pull request 1, which queues a plan of each root.
async fn autoplan(store: &Store, dirs: &[&str]) -> Result<(), Fault> {
    store.accept(&delivery("opened"), &pull_id(1), &Event::Changed).await?;
    let pull = samples::pull(1);
    let roots =
        AffectedRoots { affected: dirs.iter().map(|dir| samples::root(dir)).collect(), ..AffectedRoots::default() };
    let lookups = Lookups { roots: Some(Ok(roots)), ..Lookups::default() };
    let context = EventContext::new(&Event::Changed, &pull, Access::Unknown, &store.config.current());
    store
        .with_subject(&pull.id, Acknowledgement::Event(&delivery("opened")), |tx| tx.handle_event(&context, &lookups))
        .await
}

async fn claim(store: &Store, name: &str, plans: usize) -> Vec<Claim> {
    store
        .with_queue(|queue_tx| queue_tx.claim(&server(name), &Default::default(), Capacity { plans, applies: 0 }))
        .await
        .unwrap()
}

async fn finish(store: &Store, claim: &Claim) -> PlanId {
    let made = NewPlan {
        base_state: None,
        owed: Vec::new(),
        root: claim.run.root.clone(),
        plan: samples::plan(claim.attempt.0, ""),
        changes: Vec::new(),
        outline: crate::domain::terraform::Outline::of("a NUL: \0"),
        hints: Default::default(),
    };
    store.with_subject(&pull_id(1), Acknowledgement::None, |tx| tx.finish_plan(claim, Ok(&made))).await.unwrap();
    made.plan.id
}

async fn events_come_back_in_order_and_once(url: &str) {
    let store = open(url).await;
    for (name, is_new) in [("b", true), ("a", true), ("b", false)] {
        assert_eq!(store.accept(&delivery(name), &pull_id(1), &Event::Changed).await.unwrap(), is_new);
    }
    let restarted = open(url).await;
    for name in ["b", "a"] {
        assert_eq!(restarted.next_event(&pull_id(1)).await.unwrap().unwrap().delivery, delivery(name));
        restarted.with_subject(&pull_id(1), Acknowledgement::SetAside(&delivery(name)), |_| ()).await.unwrap();
    }
    assert!(restarted.next_event(&pull_id(1)).await.unwrap().is_none());
}

async fn an_event_is_handled_by_one_transaction_only(url: &str) {
    let store = open(url).await;
    autoplan(&store, &["app"]).await.unwrap();
    let before = store.snapshot(&pull_id(1)).await.unwrap();
    assert!(autoplan(&store, &["other"]).await.is_err());
    assert_eq!(store.snapshot(&pull_id(1)).await.unwrap(), before);
    assert_eq!((before.0.entries.len(), before.1.runs.len()), (1, 1));
}

async fn a_subject_is_synced_by_one_server(url: &str) {
    let (store, one, other) = (open(url).await, server("one"), server("other"));
    store.accept(&delivery("a"), &pull_id(1), &Event::Changed).await.unwrap();
    store.heartbeat(&one, &profile(), samples::at(100)).await.unwrap();
    store.heartbeat(&other, &profile(), samples::at(200)).await.unwrap();
    let can_sync = async |server| store.begin_sync(&pull_id(1), server).await.unwrap().is_some();
    assert!(can_sync(&one).await);
    assert!(!can_sync(&other).await && store.due_subjects(&other, 9).await.unwrap().is_empty());
    assert!(can_sync(&one).await, "a restart takes its lease back");
    assert_eq!(store.remove_dead_servers(samples::at(150)).await.unwrap(), [other.clone()].into());
    assert!(can_sync(&other).await);
}

async fn an_event_during_a_sync_is_not_missed(url: &str) {
    let (store, one) = (open(url).await, server("one"));
    store.accept(&delivery("a"), &pull_id(1), &Event::Changed).await.unwrap();
    for (arrives, still_due) in [(Some("b"), 1), (None, 0)] {
        let lease = store.begin_sync(&pull_id(1), &one).await.unwrap().unwrap();
        if let Some(name) = arrives {
            store.accept(&delivery(name), &pull_id(1), &Event::Changed).await.unwrap();
        }
        store.end_sync(&lease, &one, None, None).await.unwrap();
        assert_eq!(store.due_subjects(&one, 9).await.unwrap().len(), still_due);
    }
}

async fn a_run_is_claimed_by_one_server(url: &str) {
    let stores = [open(url).await, open(url).await, open(url).await, open(url).await];
    autoplan(&stores[0], &["a", "b", "c", "d", "e", "f"]).await.unwrap();
    let claims = join_all(stores.iter().map(|store| claim(store, "any", 2))).await.concat();
    let runs: BTreeSet<_> = claims.iter().map(|claim| claim.run.id).collect();
    assert_eq!((claims.len(), runs.len()), (6, 6));
}

async fn a_comment_stays_due_until_its_last_revision_is_delivered(url: &str) {
    let store = open(url).await;
    autoplan(&store, &["app"]).await.unwrap();
    let first = store.drafts(&pull_id(1)).await.unwrap().remove(0);
    finish(&store, &claim(&store, "one", 1).await[0]).await;
    let deliver = async |revision| {
        let acknowledgement = Acknowledgement::Comment { report: first.id, comment: Some(CommentId(5)), revision };
        store.with_subject(&pull_id(1), acknowledgement, |_| ()).await.unwrap();
        store.drafts(&pull_id(1)).await.unwrap()
    };
    let last = deliver(first.revision).await.remove(0);
    assert_eq!(last.comment, Some(CommentId(5)));
    assert!(store.report(first.id, Some(first.revision)).await.unwrap().lines.is_empty());
    let report = store.report(first.id, None).await.unwrap();
    assert!(
        matches!(&report.lines[&samples::root_id("app")], RootLine::Planned(shown) if shown.outline.text() == "a NUL: \0")
    );
    assert!(deliver(last.revision).await.is_empty());
}

async fn progress_during_a_write_waits_for_its_own_time(url: &str) {
    let store = open(url).await;
    autoplan(&store, &["app", "data", "network"]).await.unwrap();
    let listed = store.drafts(&pull_id(1)).await.unwrap().remove(0);
    finish(&store, &claim(&store, "one", 1).await[0]).await;
    let first = store.reload_draft(&listed).await.unwrap();
    finish(&store, &claim(&store, "one", 1).await[0]).await;
    let acknowledgement =
        Acknowledgement::Comment { report: first.id, comment: Some(CommentId(5)), revision: first.revision };
    store.with_subject(&pull_id(1), acknowledgement, |_| ()).await.unwrap();
    assert!(store.drafts(&pull_id(1)).await.unwrap()[0].due_at > first.due_at);
}

async fn the_database_refuses_a_second_use_of_a_plan(url: &str) {
    let store = open(url).await;
    autoplan(&store, &["app"]).await.unwrap();
    let plan = finish(&store, &claim(&store, "one", 1).await[0]).await;
    for (run, allowed) in [(100, true), (101, false)] {
        let mut transaction = store.writer.begin().await.unwrap();
        let used = effects::store(&mut transaction, &Effect::UsePlan { plan, run: RunId(run) }, Timestamp::now()).await;
        transaction.commit().await.unwrap();
        assert_eq!(used.is_ok(), allowed);
    }
}

async fn a_late_write_by_a_stalled_server_makes_the_comment_due_again(url: &str) {
    let (store, slow, other) = (open(url).await, server("slow"), server("other"));
    autoplan(&store, &["app"]).await.unwrap();
    let lease = store.begin_sync(&pull_id(1), &slow).await.unwrap().unwrap();
    let early = store.drafts(&pull_id(1)).await.unwrap().remove(0);
    let deliver = async |revision| {
        let acknowledgement = Acknowledgement::Comment { report: early.id, comment: Some(CommentId(5)), revision };
        store.with_subject(&pull_id(1), acknowledgement, |_| ()).await.unwrap();
    };

    finish(&store, &claim(&store, "other", 1).await[0]).await;
    let takeover = store.begin_sync(&pull_id(1), &other).await.unwrap().unwrap();
    deliver(store.drafts(&pull_id(1)).await.unwrap()[0].revision).await;
    store.end_sync(&takeover, &other, None, None).await.unwrap();
    assert!(store.mark_in_doubt(early.id, &slow).await.is_err(), "it starts no other write");

    deliver(early.revision).await;
    store.end_sync(&lease, &slow, None, None).await.unwrap();
    assert_eq!(
        (store.drafts(&pull_id(1)).await.unwrap().len(), store.due_subjects(&other, 9).await.unwrap().len()),
        (1, 1)
    );
}

async fn old_records_are_deleted_and_unfinished_work_is_not(url: &str) {
    let store = open(url).await;
    let rows_after = async |days: i64| {
        store.remove_old_records(Timestamp::now() + jiff::SignedDuration::from_hours(24 * days)).await.unwrap();
        let count = async |table| {
            sqlx::query_scalar::<_, i64>(AssertSqlSafe(format!("SELECT COUNT(*) FROM {table}")))
                .fetch_one(&store.reader)
                .await
                .unwrap()
        };
        join_all(["inbox", "plans", "reports", "report_lines", "entries"].map(count)).await
    };
    let send = async || {
        let draft = store.drafts(&pull_id(1)).await.unwrap().remove(0);
        let acknowledgement = Acknowledgement::Comment { report: draft.id, comment: None, revision: draft.revision };
        store.with_subject(&pull_id(1), acknowledgement, |_| ()).await.unwrap();
    };
    autoplan(&store, &["app", "data"]).await.unwrap();
    store.accept(&delivery("pending"), &pull_id(1), &Event::Changed).await.unwrap();
    finish(&store, &claim(&store, "one", 1).await[0]).await;
    send().await;
    assert_eq!(rows_after(29).await, [2, 1, 1, 2, 2]);
    assert_eq!(rows_after(31).await, [1, 0, 1, 2, 2], "a run may yet write to the comment");

    finish(&store, &claim(&store, "one", 1).await[0]).await;
    send().await;
    assert_eq!(rows_after(91).await, [1, 0, 0, 0, 2], "the pull request is open");

    let merged = PullRequest { state: PullState::Merged { commit: None }, ..samples::pull(1) };
    store
        .with_subject(&pull_id(1), Acknowledgement::Event(&delivery("pending")), |tx| {
            tx.subject.header.last_seen = Some(merged)
        })
        .await
        .unwrap();
    let lease = store.begin_sync(&pull_id(1), &server("one")).await.unwrap().unwrap();
    store.end_sync(&lease, &server("one"), None, None).await.unwrap();
    assert_eq!(rows_after(89).await, [0, 0, 0, 0, 2]);
    assert_eq!(rows_after(91).await, [0; 5]);
}

fn command() -> Event {
    let by = samples::login("author");
    Event::Commented(Comment {
        id: CommentId(1),
        by,
        at: samples::at(1),
        body: "/unlock".into(),
        button: None,
        is_review: false,
        reviewed_commit: None,
    })
}

async fn a_command_or_push_is_known_after_its_pull_request_is_deleted(url: &str) {
    let store = open(url).await;
    let is_new = async |name, event: &Event, body: &str| {
        store.accept_webhook(delivery(name), pull_id(1), event.clone(), Digest::of([body])).await.unwrap()
    };
    let push = Event::Pushed(Push { head: samples::sha('a'), by: samples::login("author") });
    assert!(is_new("comment", &command(), "a command").await && is_new("push", &push, "a push").await);
    let merged = PullRequest { state: PullState::Merged { commit: None }, ..samples::pull(1) };
    for name in ["comment", "push"] {
        let merge = |tx: &mut crate::domain::decide::SubjectTx| tx.subject.header.last_seen = Some(merged.clone());
        store.with_subject(&pull_id(1), Acknowledgement::Event(&delivery(name)), merge).await.unwrap();
    }
    let lease = store.begin_sync(&pull_id(1), &server("one")).await.unwrap().unwrap();
    store.end_sync(&lease, &server("one"), None, None).await.unwrap();
    store.remove_old_records(Timestamp::now() + jiff::SignedDuration::from_hours(24 * 91)).await.unwrap();
    assert_eq!(store.subject(&pull_id(1)).await.unwrap().header.last_seen, None);

    assert!(!is_new("comment", &command(), "a command").await);
    assert!(!is_new("comment", &command(), "the command in another hook's words").await);
    assert!(!is_new("another forge's comment", &command(), "a command").await);
    assert!(!is_new("another id", &push, "a push").await);
    assert!(store.next_event(&pull_id(1)).await.unwrap().is_none());

    assert!(is_new("late", &command(), "a command that never arrived").await);
    assert!(is_new("second push", &push, "a later push of the same commit").await);
    for name in ["closed", "closed again"] {
        assert!(is_new(name, &Event::Changed, "the same words").await);
    }
}

async fn the_upgrade_remembers_the_commands_in_the_inbox(url: &str) {
    let released = open(url).await;
    released.accept(&delivery("comment"), &pull_id(1), &command()).await.unwrap();
    released.writer.execute("DROP TABLE seen_webhooks; DELETE FROM _sqlx_migrations WHERE version = 2").await.unwrap();

    let upgraded = open(url).await;
    upgraded.writer.execute("DELETE FROM inbox").await.unwrap();
    let signed = Digest::of(["a command"]);
    assert!(!upgraded.accept_webhook(delivery("comment"), pull_id(1), command(), signed).await.unwrap());
}

async fn an_older_server_starts_beside_a_newer_one_and_leaves_it_its_events(url: &str) {
    let newer = open(url).await;
    newer.accept(&delivery("a"), &pull_id(1), &Event::Changed).await.unwrap();
    let upgrade = r#"ALTER TABLE inbox ADD COLUMN novelty TEXT; UPDATE inbox SET event = '"a_new_kind"';
        INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
        SELECT 9999, 'novelty', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1"#;
    newer.writer.execute(upgrade).await.unwrap();

    let older = open(url).await;
    assert!(older.accept(&delivery("b"), &pull_id(1), &Event::Changed).await.unwrap());
    assert!(matches!(older.next_event(&pull_id(1)).await.unwrap().unwrap().event, Err(Fault::Outage { .. })));
}

#[tokio::test]
async fn a_replica_is_woken_by_anothers_work() {
    let url = new_postgres_database().await;
    let (one, other) = (open(&url).await, open(&url).await);
    // A notification is lost until the other replica has begun to listen, so this sends many.
    let announce = async {
        for number in 0..600 {
            one.accept(&delivery(&number.to_string()), &pull_id(1), &Event::Changed).await.unwrap();
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::select! {
    () = other.wait_for(Work::Syncs) => {}
    () = other.listen() => panic!("it has stopped listening"),
    () = announce => panic!("it was never woken"),
    }
}

#[tokio::test]
async fn a_replica_that_stalls_with_the_lock_loses_it() {
    let url = new_postgres_database().await;
    let (slow, other) = (open(&url).await, open(&url).await);
    let mut transaction = slow.writer.begin().await.unwrap();
    transaction.execute("UPDATE counter SET serial = serial").await.unwrap();

    tokio::time::timeout(Duration::from_secs(60), other.with_queue(|_| ())).await.unwrap().unwrap();
    assert!(transaction.commit().await.is_err());
}
