//! Backing up and restoring, as `docs/guides/operate.md` describes it.

use std::process::Command;

use crate::support::{APP, Backend, DATA, World, new_database, root, run};

#[test]
fn a_copy_of_the_data_directory_has_the_plans_and_their_approvals() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    world.stop_bot();
    let tar = |script: &str| {
        run(Command::new("sh").args(["-c", script]).current_dir(world.path("data")).env("TO", world.path("backup.tar")))
    };
    tar("tar -cf $TO plangate.db* artifacts && cp artifact.key $TO.key");

    world.lose_the_disk();
    tar("tar -xf $TO && cp $TO.key artifact.key");
    world.restart_bot();
    pr.says("author", "/apply").assert_contains("Applied").assert_lacks("stale");
}

#[test]
fn a_restored_database_applies_what_was_open_and_repeats_nothing_that_came_after_the_dump() {
    let world = World::builder().for_replicas().flag("--lease-time=2s").start();
    let (done, open) = (world.open_approved(root(APP, "v2")), world.open_approved(root(DATA, "v2")));
    done.assert_status("plan", "success: 1 root planned");
    open.assert_status("plan", "success: 1 root planned");
    run(world.with_the_bots_settings("pg_dump").args([
        "--no-owner",
        "--file=dump.sql",
        &world.setting("PLANGATE_DATABASE_URL"),
    ]));
    done.says("author", "/apply").assert_contains("Applied");
    world.wait_for_cleanup();

    world.lose_the_disk();
    let restored = new_database(&world.path(""));
    run(world.with_the_bots_settings("psql").args(["--set=ON_ERROR_STOP=1", "--file=dump.sql", &restored]));
    world.set_bot_env("PLANGATE_DATABASE_URL", &restored);
    world.restart_bot();

    done.says("author", "/apply").assert_contains("No changes");
    open.says("author", "/apply").assert_contains("Applied").assert_lacks("stale");
    assert_eq!(world.journal(), ["live/dev/app v2", "live/dev/data v2"]);
}

#[test]
fn a_database_that_is_older_than_the_bucket_does_not_reuse_the_id_of_a_rescued_state() {
    let world = World::builder().for_replicas().start();
    let rescue = |release: &str| {
        let backend = Backend::start();
        let pr = world.open_approved(backend.root(DATA, release));
        backend.stored().refuses_writes = true;
        let reply = pr.says("author", "/apply");
        reply.rescued_state_id().to_owned()
    };
    let first = rescue("before");

    world.lose_the_disk();
    world.set_bot_env("PLANGATE_DATABASE_URL", &new_database(&world.path("")));
    world.restart_bot();
    let second = rescue("after");

    assert!(world.run_cli(&["export-state", &first]).contains(r#""before""#));
    assert!(world.run_cli(&["export-state", &second]).contains(r#""after""#));
    assert_eq!(world.bot().logged("the database is older").len(), 1);
}
