//! Several servers on PostgreSQL and a real S3 server.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    APP, ARTIFACT_KEY, DATA, Files, Forge, PROD, Relay, World, eventually, on_both_engines, required_env, root,
    root_with_backend, s3, s3_files, s3_login, unique_name,
};

const NEW_KEY: &str = "HyAhIiMkJSYnKCkqKywtLi8wMTIzNDU2Nzg5Ojs8PT4=";

fn stored_plans(world: &World) -> Vec<String> {
    s3_files(&format!("{}/plans", world.setting("PLANGATE_ARTIFACT_URL")))
}

#[test]
fn a_server_with_an_empty_disk_and_a_new_key_applies_the_reviewed_plan_and_has_its_log() {
    let world = World::builder().for_replicas().before_the_engine("env >>$WORLD/seen").start();
    let pr = world.open_approved(root(PROD, "v2"));
    world.lose_the_disk();
    world.set_bot_env("PLANGATE_ARTIFACT_KEY", NEW_KEY);
    world.set_bot_env("PLANGATE_OTHER_ARTIFACT_KEYS", ARTIFACT_KEY);
    world.set_bot_env("PLANGATE_LEASE_TIME", "2s");
    world.restart_bot();

    pr.says("author", "/apply").assert_contains("Applied").assert_lacks("stale");
    assert!(!world.read("seen").contains(&required_env("PLANGATE_TEST_S3_SECRET_KEY")));

    world.wait_for_cleanup();
    let started: Value = serde_json::from_str(world.run_cli(&["audit"]).lines().nth(1).unwrap()).unwrap();
    assert!(world.run_cli(&["log", &started["run"].to_string()]).contains("Apply complete!"));
}

#[test]
fn an_artifact_that_was_changed_or_removed_in_the_bucket_is_refused() {
    let world = World::builder().for_replicas().start();
    for (method, body, cause) in [
        ("DELETE", None, "the file is not in the artifact store"),
        ("PUT", Some("other"), "the stored file is truncated"),
    ] {
        let pr = world.open_approved(root(APP, method));
        s3(method, &stored_plans(&world)[0], body);
        pr.says("author", "/apply").assert_contains(&format!("The stored plan cannot be used: `{cause}`"));
    }
    world.assert_nothing_applied();
}

#[test]
fn an_outage_of_the_bucket_only_delays() {
    let relay = Relay::to(&required_env("PLANGATE_TEST_S3_URL"));
    let world = World::builder().for_replicas().env("PLANGATE_BUCKET_AWS_ENDPOINT_URL_S3", &relay.url).start();
    let pr = world.open_approved(root(APP, "v2"));
    relay.cut();
    pr.comment("author", "/apply");
    eventually("the apply has met the outage", || world.bot().log().contains("the artifact store failed"));
    world.assert_nothing_applied();
    relay.reconnect();
    pr.reply().assert_contains("Applied");
}

#[test]
fn with_the_database_down_a_webhook_gets_503_and_can_be_delivered_again() {
    let world = World::builder().on_postgres().start();
    let relay = Relay::to(&world.setting("PLANGATE_DATABASE_URL"));
    world.set_bot_env("PLANGATE_DATABASE_URL", &relay.url);
    world.restart_bot();
    let pr = world.forge.without_webhooks(|| world.open(root(APP, "v2")));

    relay.cut();
    let answers = [
        world.forge.deliver(&world.forge.last_webhook()),
        world.get_from_bot("/readyz"),
        world.get_from_bot("/healthz"),
    ];
    assert_eq!(answers.map(|answer| answer.status), [503, 503, 200]);
    assert!(world.get_from_bot("/metrics").body.contains("plangate_database_up 0"));

    relay.reconnect();
    eventually("it is stored", || world.forge.deliver(&world.forge.last_webhook()).status == 200);
    assert_eq!(pr.planned().roots(), [APP]);
}

#[test]
fn only_the_worker_for_prod_applies_there_and_it_runs_nothing_unreviewed() {
    let repos = "repos: [{id: /.*/, pre_workflow_hooks: [{run: 'echo hook $PPID >>$WORLD/seen'}],
        environments: [{name: prod, approval_covers: changes}]}]";
    let world = World::builder()
        .for_replicas()
        .repos(repos)
        .env("PLANGATE_DUTIES", "events,plan")
        .flag("--api-secret=s")
        .start();
    let worker = world.start_replica("worker", &["--duties=apply", "--only-environments=prod"]);
    // The worker stores the webhooks that it is sent, like any other replica.
    world.forge.send_webhooks_to(&format!("{}/events", worker.url()));
    let (dev, prod) = (world.open_approved(root(APP, "v2")), world.open_approved(root(PROD, "v2")));
    assert!(!world.read("seen").contains(&format!("hook {}\n", worker.id().as_raw_nonzero())));

    dev.comment("author", "/apply");
    prod.says("author", "/apply").assert_contains("Applied");
    assert_eq!((world.journal(), worker.logged("applying").len()), (vec![format!("{PROD} v2")], 1));
    assert!(world.doctor(&[]).1.contains("no server runs the apply stage of other environments"));

    let _rest = world.start_replica("rest", &["--duties=apply", "--except-environments=prod"]);
    dev.reply().assert_contains("Applied");
    world.forge.send_webhooks_to(&format!("{}/events", world.bot().url()));
    let call = json!({ "Repository": "acme/infra", "Ref": "main", "Type": "Github", "Paths": [{ "Directory": APP }] });
    assert_eq!(world.call_api("/api/plan", "s", call).status, 200);
}

#[test]
fn the_apply_of_a_frozen_replica_is_not_repeated_and_its_true_result_comes_later() {
    comes_back_after_being_given_up(|world| world.bot().signal(Signal::CONT));
}

#[test]
fn the_apply_of_a_restarted_replica_is_not_repeated_and_its_true_result_comes_later() {
    comes_back_after_being_given_up(World::restart_bot);
}

fn comes_back_after_being_given_up(come_back: impl Fn(&World)) {
    let world = World::builder().for_replicas().flag("--lease-time=3s").start();
    let (first, second) = (world.open_approved(root(APP, "v2")), world.open_approved(root(DATA, "v2")));
    let running = world.begin_apply(&first);
    let other = world.start_replica("other", &[]);
    world.forge.send_webhooks_to(&format!("{}/events", other.url()));

    world.bot().signal(Signal::STOP);
    second.comment("author", "/apply");
    first.wait_for_progress("**Interrupted**");
    second.wait_for_progress("are paused");
    drop(running);
    assert_eq!(world.journal().len(), 1);

    come_back(&world);
    first.wait_for_progress("Applied: 1 added");
    first.reply();
    second.reply().assert_contains("Applied");
    assert_eq!(world.journal(), ["live/dev/app v2", "live/dev/data v2"]);
}

fn root_in_s3(key: &str, release: &str) -> Files {
    let settings = format!(
        "bucket = \"{}\"\nkey = \"{key}\"\nuse_lockfile = true\nuse_path_style = true\nskip_credentials_validation = true
         skip_requesting_account_id = true\nskip_metadata_api_check = true",
        required_env("PLANGATE_TEST_S3_BUCKET")
    );
    root_with_backend(APP, release, r#"backend "s3""#, &settings)
}

#[test]
fn a_root_with_its_state_in_s3_is_locked_there_only_while_it_is_applied() {
    on_both_engines(|engine| {
        let builder = World::builder().for_replicas().engine(engine).env("AWS_EC2_METADATA_DISABLED", "true");
        let world = s3_login().iter().fold(builder, |builder, (name, value)| builder.env(name, value)).start();
        let (bucket, key) = (required_env("PLANGATE_TEST_S3_BUCKET"), format!("{}/app.tfstate", unique_name()));
        let stored = || s3_files(&format!("s3://{bucket}/{key}"));
        let pr = world.open_approved(root_in_s3(&key, "v2"));

        let running = world.begin_apply(&pr);
        assert!(stored().contains(&format!("{bucket}/{key}.tflock")));
        drop(running);
        pr.reply().assert_contains("Applied: 1 added");
        assert_eq!(stored(), [format!("{bucket}/{key}")]);

        let rival = world.open(root_in_s3(&key, "v3"));
        rival.planned().assert_contains("1 to replace").assert_contains("#1 has applied here");
    });
}
