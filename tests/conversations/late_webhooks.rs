//! A forge's API shows a push before its webhook arrives, and webhooks can come in any order.

use crate::support::{
    APP, Builder, Forge, PROD, PullRequest, Webhook, World, eventually, file, root, root_that_runs_the_runbook, runbook,
};

fn start(builder: Builder) -> World {
    builder.flag("--log-level=debug").start()
}

/// Delivers `webhook` once the bot has found the new head through another event.
fn deliver_late(world: &World, webhook: &Webhook) {
    world.wait_for_log("the webhook of the head's push has not come yet");
    assert_eq!(world.forge.deliver(webhook).status, 200);
}

/// Comments `/apply` before the `webhook` of a push by `reviewer` arrives, who is the only approver.
#[track_caller]
fn assert_early_apply_is_refused(world: &World, pr: &PullRequest<'_>, webhook: &Webhook) {
    pr.comment("author", "/apply");
    deliver_late(world, webhook);
    pr.reply().assert_contains("`reviewer` does not count: they pushed this commit");
    world.assert_nothing_applied();
}

#[test]
fn an_apply_that_overtakes_a_push_does_not_count_the_pushers_approval() {
    let world = start(World::builder());
    let pr = world.open_approved(root(APP, "v2"));
    pr.assert_success("approval");

    let webhook = pr.push_with_late_webhook("reviewer", file("README.md", "The plan still stands."));
    assert_early_apply_is_refused(&world, &pr, &webhook);
}

#[test]
fn an_event_that_overtakes_a_push_does_not_plan_it_with_the_authors_permission() {
    let world = start(World::builder().flag("--gh-team-allowlist=sre:*"));
    world.forge.set_team("sre", &["author", "maintainer"]);
    let pr = world.open(root(APP, "v2"));
    pr.planned();

    let webhook = pr.push_with_late_webhook("reviewer", root(APP, "v3"));
    pr.retitle();
    deliver_late(&world, &webhook);
    world.wait_for_log("no team has the permission");
    pr.assert_silence();
}

#[test]
fn a_push_back_to_an_earlier_head_is_waited_for_too() {
    let world = start(World::builder());
    let pr = world.open_approved(root(APP, "v2"));
    let first = pr.head();
    pr.push("author", file("README.md", "The plan still stands."));
    pr.assert_success("approval");

    world.forge.without_webhooks(|| pr.push_again("reviewer", &first));
    let webhook = world.forge.last_webhook();
    assert_early_apply_is_refused(&world, &pr, &webhook);
}

#[test]
fn without_its_webhook_a_push_is_planned_only_if_the_committer_and_the_author_may_plan() {
    for (allowed, refused) in [("author", "reviewer"), ("reviewer", "author")] {
        let world = start(World::builder().flag("--gh-team-allowlist=sre:*"));
        world.forge.set_team("sre", &["author"]);
        let pr = world.open(root(APP, "v2"));
        pr.planned();

        world.forge.set_team("sre", &[allowed, "maintainer"]);
        world.forge.without_webhooks(|| pr.push("reviewer", root(APP, "v3")));
        pr.retitle();
        pr.assert_silence();
        assert_eq!(world.bot().logged("no team has the permission")[0]["by"], refused);
    }
}

#[test]
fn the_committer_of_the_first_head_cannot_approve_until_a_webhook_names_its_pusher() {
    let world = World::start();
    world.forge.without_webhooks(|| world.push("reviewer", "change-1", root(APP, "v2")));
    let by_maintainer = world.forge.last_webhook().replacing("reviewer", "maintainer");
    let pr = world.pull_request(world.forge.open("change-1", "main"), "change-1");
    pr.planned();
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("`reviewer` does not count: they pushed this commit");

    world.forge.deliver(&by_maintainer);
    pr.assert_success("approval");
}

#[test]
fn a_late_webhook_of_a_push_before_the_opening_takes_the_pushers_approval_away() {
    let world = World::start();
    world.forge.without_webhooks(|| world.push("author", "change-1", root(APP, "v2")));
    let by_reviewer = world.forge.last_webhook().replacing("author", "reviewer");
    let pr = world.pull_request(world.forge.open("change-1", "main"), "change-1");
    pr.planned();
    pr.approved_by("reviewer");
    pr.assert_success("approval");

    world.forge.deliver(&by_reviewer);
    eventually("the approval is gone", || pr.status("approval").is_some_and(|status| status.starts_with("pending")));
}

#[test]
fn an_approve_comment_that_a_push_overtakes_is_for_the_files_before_that_push() {
    let world = World::start();
    let (pr, approve) = open_with_late_approve(&world);
    // Each action moves the fake forge's clock by a second, so this puts two seconds between the comment and the push.
    world.forge.without_webhooks(|| pr.retitle());
    pr.push("author", runbook("unreviewed"));
    pr.assert_success("plan");

    world.forge.deliver(&approve);
    pr.reply().assert_contains("Approved by `reviewer`");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["reviewed"]);
}

#[test]
fn an_approve_comment_within_a_second_of_a_push_must_be_given_again() {
    let world = World::start();
    let (pr, approve) = open_with_late_approve(&world);
    pr.push("author", runbook("pushed"));
    pr.assert_success("plan");

    world.forge.deliver(&approve);
    pr.reply().assert_contains("Nothing was approved");
    pr.says("reviewer", "/approve").assert_contains("Approved by `reviewer`");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["pushed"]);
}

/// Opens a pull request whose provisioner runs the [`runbook`], and returns the undelivered webhook of an `/approve`.
fn open_with_late_approve(world: &World) -> (PullRequest<'_>, Webhook) {
    let pr = world.open(root_that_runs_the_runbook(PROD).and(runbook("reviewed")));
    pr.planned();
    world.forge.without_webhooks(|| pr.comment("reviewer", "/approve"));
    (pr, world.forge.last_webhook())
}
