//! Nothing is lost and nothing is repeated, when the bot crashes or the forge fails.

use insta::assert_snapshot;

use crate::support::{APP, Fault, World, eventually, root};

#[test]
fn a_stored_webhook_is_handled_after_a_crash() {
    let world = World::start();
    world.forge.inject(Fault::Outage);
    let pr = world.open(root(APP, "v2"));
    world.crash_bot();
    world.forge.recover();

    world.restart_bot();
    assert_snapshot!(pr.planned().results(), @"live/dev/app: 1 to add");
}

#[test]
fn a_plan_that_a_crash_cut_short_is_made_again() {
    let world = World::start();
    let hold = world.hold_plans();
    let pr = world.open(root(APP, "v2"));
    world.wait_for_a_held_plan();

    world.restart_bot();
    drop(hold);
    assert_snapshot!(pr.planned().results(), @"live/dev/app: 1 to add");
}

#[test]
fn a_plan_and_its_approval_outlast_a_restart_with_other_variables() {
    let world = World::builder().env("TF_VAR_release", "reviewed").start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.assert_status("plan", "success: 1 root planned");

    world.set_bot_env("TF_VAR_release", "never-reviewed");
    world.restart_bot();
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | Applied: 1 added |
    ");
    assert_eq!(world.journal(), ["live/dev/app reviewed"]);
}

#[test]
fn an_apply_outlives_the_bot_and_its_true_result_is_reported() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    let hold = world.begin_apply(&pr);

    world.restart_bot();
    drop(hold);
    assert_snapshot!(pr.reply().assert_contains("Apply complete!"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | Applied: 1 added |
    ");
    pr.assert_status("apply", "success: 1 root applied or without changes");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_comment_whose_reply_was_lost_is_not_posted_twice_and_counts_as_shown() {
    let world = World::start();
    let pr = world.open_draft(root(APP, "v2"));
    // These comments push the bot's comment to the second page.
    pr.comment("reviewer", "Is this ready?");
    pr.comment("author", "It is now.");

    world.forge.inject(Fault::LostReply);
    pr.mark_ready();
    pr.planned();
    pr.approved_by("reviewer");

    assert_snapshot!(pr.says("author", "/apply").results(), @"live/dev/app: Applied: 1 added");
    assert_eq!(world.forge.failed_requests(), 1);
}

#[test]
fn a_rate_limit_is_waited_out() {
    let world = World::start();
    let pr = world.open_draft(root(APP, "v2"));
    world.forge.inject(Fault::RateLimit { seconds: 2 });

    pr.says("author", "/help").assert_contains("### Commands");
    assert_eq!(world.forge.failed_requests(), 1, "the bot called again too early");
}

#[test]
fn an_outage_only_delays_a_command_however_often_it_is_tried() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.assert_status("plan", "success: 1 root planned");

    world.forge.inject(Fault::Outage);
    pr.comment("author", "/apply");
    // The outage outlasts the retry limit for a broken event. Each new webhook ends the bot's pause early.
    for failures in 1..=6 {
        eventually("the bot has tried again", || world.bot().logged("will try again").len() >= failures);
        pr.retitle();
    }
    world.assert_nothing_applied();

    world.forge.recover();
    pr.retitle();
    assert_snapshot!(pr.reply().results(), @"live/dev/app: Applied: 1 added");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn an_event_that_can_never_be_handled_is_set_aside_and_blocks_no_other() {
    let world = World::start();
    let pr = world.forge.without_webhooks(|| world.open(root(APP, "v2")));
    let opened = world.forge.last_webhook();

    assert_eq!(world.forge.deliver(&opened.replacing(r#""number":1"#, r#""number":404"#)).status, 200);
    assert_eq!(world.forge.deliver(&opened).status, 200);
    assert_snapshot!(pr.planned().results(), @"live/dev/app: 1 to add");

    world.wait_for_log("set aside");
    assert_snapshot!(
        world.bot().logged("set aside")[0]["cause"],
        @r#""the forge answered 404 Not Found to GET /repos/acme/infra/pulls/404: Not Found""#
    );
}
