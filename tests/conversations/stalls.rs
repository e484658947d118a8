//! One fault in one place delays nothing else, and the server heals without a restart.

use std::path::Path;

use crate::support::{
    APP, DATA, Fault, Forge, LostAnswer, PullRequest, Relay, STAGE, World, eventually, fail_over, file, new_database,
    root,
};

#[test]
fn a_hung_fetch_delays_no_other_pull_request() {
    let world = World::builder().without_approvals().start();
    let first = world.open(root(APP, "v2"));
    first.planned();
    world.forge.inject(Fault::HangOnce("/info/refs"));
    let hung = world.open(root(DATA, "v1"));
    eventually("the fetch hangs", || world.forge.failed_requests() == 1);
    first.says("author", "/apply").assert_contains("Applied: 1 added");
    world.open(root(STAGE, "v1")).planned();
    hung.planned();
}

#[test]
fn a_hung_repository_delays_no_other() {
    let world = World::builder().env("PLANGATE_REPO_ALLOWLIST", "127.0.0.1/acme/*").start();
    let (forge, copy) = world.second_repository();
    copy.push(&forge, "author", "change", &file("README.md", "Changed"));
    world.forge.inject(Fault::Hang("/acme/second"));
    for _ in 0..70 {
        forge.open("change", "main");
    }
    world.open(root(APP, "v2")).planned();
    assert_eq!(world.bot().logged("did not answer").len() + world.bot().logged("a sync has failed").len(), 0);
    world.forge.recover();
    PullRequest::new(&forge, &copy, 70, "change".to_owned()).assert_success("plan");
}

#[test]
fn a_plan_that_a_firewall_refuses_is_not_shown_and_silences_nothing() {
    let world = World::builder().without_approvals().start();
    world.forge.inject(Fault::Firewall("disliked"));
    let pr = world.open(root(APP, "disliked"));
    pr.reply().assert_contains("has refused the text of a comment with plans");
    pr.assert_status("plan", "failure: 1 root failed to plan: see the comment");
    pr.says("author", "/apply").assert_contains("/plan");
    world.assert_nothing_applied();
    pr.push("author", root(APP, "v3"));
    pr.planned().assert_contains("v3");
    pr.says("author", "/apply").assert_contains("Applied: 1 added");
}

#[test]
fn a_plan_whose_folder_is_deleted_is_made_again() {
    let world = World::start();
    let held = world.hold_plans();
    let pr = world.open(root(APP, "v2"));
    world.wait_for_a_held_plan();
    std::fs::remove_dir_all(world.path("data/work")).unwrap();
    drop(held);
    pr.planned().assert_lacks("failed");
}

#[test]
fn a_refused_status_holds_up_no_other() {
    let world = World::start();
    world.forge.inject(Fault::Firewall("plangate/plan"));
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    eventually("the apply status", || pr.status("apply").is_some());
    world.forge.recover();
    pr.assert_success("plan");
}

#[test]
fn damaged_mirrors_are_fetched_again_while_the_server_runs() {
    let damages: [fn(&Path); 4] = [
        |file| std::fs::remove_file(file).unwrap(),
        |file| std::fs::remove_file(file).and_then(|()| std::fs::write(file, "")).unwrap(),
        |file| std::fs::remove_file(file).and_then(|()| std::fs::write(file, "garbage")).unwrap(),
        |file| _ = file.to_str().unwrap().contains("/objects/").then(|| std::fs::remove_file(file).unwrap()),
    ];
    let world = World::builder().without_approvals().start();
    for (index, damage) in damages.into_iter().enumerate() {
        let before = world.open(root(&format!("live/before{index}/app"), "v1"));
        before.planned();
        world.files_in("data/mirrors").iter().for_each(|file| damage(file));
        before.says("author", "/apply").assert_contains("Applied: 1 added");
        world.files_in("data/mirrors").iter().for_each(|file| damage(file));
        world.open(root(&format!("live/after{index}/app"), "v1")).planned().assert_lacks("failed");
    }
}

#[test]
fn a_failover_through_a_read_only_database_needs_no_restart() {
    let world = World::builder().on_postgres().start();
    let (url, home) = (world.setting("PLANGATE_DATABASE_URL"), world.path(""));
    fail_over(&url, &home, true);
    eventually("the server is not ready", || world.get_from_bot("/readyz").status == 503);
    fail_over(&url, &home, false);
    eventually("the server is ready", || world.get_from_bot("/readyz").status == 200);
    world.open(root(APP, "v2")).planned();
}

#[test]
fn the_end_of_an_apply_is_recorded_once_if_the_answer_to_its_commit_is_lost() {
    for lost in [LostAnswer::WithTheConnection("apply_finished"), LostAnswer::InSilence("apply_finished")] {
        let relay = Relay::to(&new_database(&std::env::temp_dir()));
        let world = World::builder().without_approvals().env("PLANGATE_DATABASE_URL", &relay.url).start();
        let pr = world.open(root(APP, "v2"));
        pr.planned();
        relay.lose(lost);
        pr.says("author", "/apply").assert_contains("Applied: 1 added");
        assert!(relay.has_lost_the_answer());
        // The server stops only once the worker has had an answer.
        world.stop_bot();
        assert_eq!(world.run_cli(&["audit"]).matches("apply_finished").count(), 1);
    }
}

#[test]
fn a_plan_that_ends_the_server_each_time_is_given_up() {
    let world = World::start();
    let _held = world.hold_plans();
    let pr = world.open(root(APP, "v2"));
    for _ in 0..5 {
        world.wait_for_a_held_plan();
        world.crash_bot_with_children();
        std::fs::remove_file(world.path("held-a-plan")).unwrap();
        world.restart_bot();
    }
    pr.planned().assert_contains("The server stopped each time");
}

#[test]
fn a_head_that_ends_the_server_each_time_is_read_again_only_on_a_command() {
    let world = World::start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.assert_success("plan");
    world.forge.inject(Fault::Hang("/info/refs"));
    pr.push("author", root(APP, "v3"));
    let mut fetches = 0;
    for _ in 0..5 {
        eventually("the server fetches", || world.forge.failed_requests() > fetches);
        world.crash_bot_with_children();
        fetches = world.forge.failed_requests();
        world.restart_bot();
    }
    pr.reply().assert_contains("the server stopped each time");
    pr.retitle();
    pr.assert_silence();
    assert_eq!(world.forge.failed_requests(), fetches);
    eventually("the status is red", || pr.status("plan").is_some_and(|status| status.starts_with("failure")));
    world.forge.recover();
    pr.says("author", "/plan").assert_contains("v3");
}
