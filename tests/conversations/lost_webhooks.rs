//! What the forge does not send again: the poll finds it. A server polls at its start, so these tests restart it.

use crate::support::{APP, DATA, Fault, Forge, Merge, World, eventually, root};

const ON_MERGE: &str = "repos: [{id: /.*/, apply_requirements: [], environments: [{name: dev, apply: on_merge}]}]";

fn polls(world: &World) -> usize {
    world.forge.api_calls().iter().filter(|call| call.ends_with("/pulls")).count()
}

/// Runs `action` while the server is down, once its first poll has set the mark.
fn while_down<T>(world: &World, action: impl FnOnce() -> T) -> T {
    world.wait_for_log("polled the repository");
    world.crash_bot();
    let result = world.forge.without_webhooks(action);
    world.restart_bot();
    result
}

fn start(repos: &str) -> World {
    World::builder().repos(repos).flag("--log-level=debug").start()
}

#[test]
fn merges_and_openings_are_found_beyond_the_first_page() {
    let world = start(ON_MERGE);
    let known = world.open(root(APP, "v2"));
    known.planned();
    let (whole, opened) = while_down(&world, || {
        known.merge(Merge::Squash);
        let whole = world.open(root(DATA, "v1"));
        whole.merge(Merge::Squash);
        (whole, ["one", "two"].map(|name| world.open(root(&format!("live/stage/{name}"), "v1"))))
    });
    known.reply().assert_contains("Applied: 1 added");
    whole.planned();
    whole.reply().assert_contains("Applied: 1 added");
    opened.iter().for_each(|pr| drop(pr.planned()));
    let mut journal = world.journal();
    journal.sort();
    assert_eq!(journal, ["live/dev/app v2", "live/dev/data v1"]);
}

#[test]
fn the_committer_of_a_push_without_a_webhook_may_not_approve_it() {
    let world = start("repos: []");
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    while_down(&world, || pr.push("reviewer", root(APP, "v3")));
    pr.planned().assert_contains("v3");
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("pushed");
    world.assert_nothing_applied();
    pr.approved_by("maintainer");
    pr.says("author", "/apply").assert_contains("Applied: 1 added");
}

#[test]
fn a_direct_push_to_the_base_is_found() {
    let world = start("repos: []");
    let pr = world.open(root(DATA, "v1"));
    pr.planned();
    while_down(&world, || world.push("maintainer", "main", root(APP, "v2")));
    world.assert_inventory(&["live/dev/app behind commit"]);
}

#[test]
fn the_first_poll_leaves_older_pull_requests_alone_and_an_idle_one_is_one_call() {
    let world = start("repos: []");
    let old = world.forge.without_webhooks(|| world.open(root(DATA, "v1")));
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.assert_success("plan");
    eventually("the first poll", || world.bot().logged("polled the repository").len() == 1);
    world.stop_bot();
    let (calls, earlier) = (world.forge.api_calls().len(), polls(&world));
    world.restart_bot();
    eventually("the second poll", || world.bot().logged("polled the repository").len() == 2);
    assert_eq!((world.forge.api_calls().len(), polls(&world)), (calls + 1, earlier + 1));
    assert!(world.forge.comments(old.number).is_empty());
}

#[test]
fn a_command_outlasts_a_token_that_has_lost_its_access() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    world.forge.inject(Fault::NoAccess);
    pr.comment("author", "/apply");
    eventually("more failures than an event gets attempts", || world.bot().logged("a sync has failed").len() > 5);
    let (passes, report) = world.doctor(&[]);
    assert!(!passes && report.contains("FAIL  127.0.0.1/acme/infra#1: its events or comments are stuck"), "{report}");
    assert!(world.get_from_bot("/metrics").body.contains("plangate_stalls{kind=\"sync\"} 1"));
    world.forge.recover();
    pr.reply().assert_contains("Applied: 1 added");
    eventually("the stall ends", || world.get_from_bot("/metrics").body.contains("plangate_stalls{kind=\"sync\"} 0"));
}

#[test]
fn a_queued_apply_outlasts_a_token_that_has_lost_its_access() {
    let world = World::start();
    let (first, second) = (world.open_approved(root(APP, "v2")), world.open_approved(root(DATA, "v1")));
    let applying = world.begin_apply(&first);
    second.comment("author", "/apply");
    second.wait_for_progress("#1");
    world.forge.inject(Fault::NoAccess);
    drop(applying);
    world.wait_for_log("will be tried again");
    world.forge.recover();
    first.reply().assert_contains("Applied: 1 added");
    second.reply().assert_contains("Applied: 1 added");
}

#[test]
fn a_comment_is_not_doubled_when_the_access_returns_right_after_its_edit() {
    let world = World::start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    world.forge.inject(Fault::NoAccessForOneEdit);
    pr.approved_by("reviewer");
    pr.wait_for_top("approved by `reviewer`");
    assert_eq!((world.forge.failed_requests(), pr.read_all().len()), (1, 1));
}

#[test]
fn a_drift_issue_is_closed_although_the_access_was_lost_during_its_edit() {
    let world = World::builder().environments(&["{name: dev, drift: {}}"]).start();
    _ = (world.scan_for_drift("dev"), world.scan_for_drift("dev"));
    assert_eq!(world.forge.open_issues(), [true]);
    world.apply_by_hand(APP, root(APP, "v1"));
    world.forge.inject(Fault::NoAccessForOneEdit);
    world.scan_for_drift("dev");
    eventually("the issue is closed", || world.forge.open_issues() == [false]);
    assert_eq!(world.forge.failed_requests(), 1);
}

#[test]
fn on_gitea_a_poll_finds_a_push() {
    let world = World::builder().flag("--log-level=debug").start_on_gitea();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    world.wait_for_log("polled the repository");
    world.crash_bot();
    pr.push("author", root(APP, "v3"));
    eventually("Gitea has processed the push", || world.forge.head_of(pr.number) == pr.head());
    world.restart_bot();
    pr.planned().assert_contains("v3");
    assert_eq!(world.bot().logged("cannot ask the repository").len(), 0);
}
