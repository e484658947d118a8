//! GitLab's own deploy freezes.

use serde_json::{Value, json};

use crate::support::{APP, PROD, World, root};

/// Starts in every minute, and ends only in a leap year.
fn endless_freeze() -> Option<Vec<Value>> {
    Some(vec![json!({ "freeze_start": "* * * * *", "freeze_end": "0 0 29 2 *", "cron_timezone": "Europe/Berlin" })])
}

#[test]
fn a_freeze_refuses_only_an_apply_in_a_protected_environment() {
    let world = World::builder().start_on_gitlab();
    world.forge.records().freezes = endless_freeze();
    let pr = world.open_approved(root(APP, "v2").and(root(PROD, "v1")));
    pr.says("author", "/apply").assert_contains("`live/prod/app`: The project's deploy freeze keeps");
    assert_eq!(world.journal(), ["live/dev/app v2"]);

    world.forge.records().freezes = None;
    pr.says("author", "/apply").assert_contains("may not read the project's deploy freezes");
    world.forge.records().freezes = Some(Vec::new());
    pr.says("author", "/apply").assert_contains("Applied");
}

#[test]
fn a_queued_apply_waits_for_a_freeze_that_began_meanwhile_until_it_is_lifted() {
    let world = World::builder().start_on_gitlab();
    let pr = world.open_approved(root(APP, "v2").and(root(PROD, "v1")));
    let running = world.begin_apply(&pr);
    world.forge.records().freezes = endless_freeze();
    drop(running);
    pr.wait_for_progress("deploy freeze keeps the environment's apply window closed. This run starts automatically");
    assert_eq!(world.journal(), ["live/dev/app v2"]);

    world.forge.records().freezes = Some(Vec::new());
    world.restart_bot();
    pr.reply();
    assert_eq!(world.journal(), ["live/dev/app v2", "live/prod/app v1"]);
}
