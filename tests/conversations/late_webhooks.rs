//! A forge's API shows a push before its webhook arrives, and only the webhook says who has pushed.

use crate::support::{APP, Builder, Webhook, World, file, root};

fn start(builder: Builder) -> World {
    builder.flag("--log-level=debug").start()
}

/// Delivers `webhook` once the bot has found the new head through another event.
fn deliver_late(world: &World, webhook: &Webhook) {
    world.wait_for_log("no webhook has named the head's pusher yet");
    assert_eq!(world.forge.deliver(webhook).status, 200);
}

#[test]
fn an_apply_that_overtakes_a_push_does_not_count_the_pushers_approval() {
    let world = start(World::builder());
    let pr = world.open_approved(root(APP, "v2"));
    pr.assert_success("approval");

    let webhook = pr.push_with_late_webhook("reviewer", file("README.md", "The plan still stands."));
    pr.comment("author", "/apply");
    deliver_late(&world, &webhook);
    pr.reply().assert_contains("`reviewer` does not count: they pushed this commit");
    world.assert_nothing_applied();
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
