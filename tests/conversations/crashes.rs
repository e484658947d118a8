//! Applies that are running when the server is stopped, or its machine dies.

use insta::assert_snapshot;

use crate::support::{APP, DATA, World, root};

#[test]
fn an_interrupted_apply_is_not_repeated_and_pauses_its_group() {
    let world = World::builder().environments(&["{name: dev, dirs: [live/**], approvers: [reviewer]}"]).start();
    let (first, second) = (world.open_approved(root(APP, "v2")), world.open_approved(root(DATA, "v2")));
    let running = world.begin_apply(&first);
    world.crash_machine();
    drop(running);

    world.restart_bot();
    assert_snapshot!(first.reply().assert_contains("Creating..."), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Interrupted** |

    - The apply was interrupted and will not be repeated, and applies in its group are paused. To recover: (1) make sure that the engine no longer runs; (2) import or delete any resources that it created and that are missing from the state; (3) if the state is still locked, comment `/force-unlock -d live/dev/app ID`; (4) comment `/resume`; (5) comment `/plan`.
    ");
    first.assert_status("apply", "failure: An apply was interrupted: see the comment");
    second.comment("author", "/apply");
    second.wait_for_progress("are paused");

    first.says("author", "/resume").assert_contains("Nothing was done");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
    assert_snapshot!(first.says("reviewer", "/resume"), @"Applies are resumed in `dev`.");
    second.reply();
    assert_eq!(world.journal(), ["live/dev/app v2", "live/dev/data v2"]);
}

#[test]
fn an_apply_that_outlives_the_bot_still_blocks_its_queue() {
    let world = World::start();
    let (first, second) = (world.open_approved(root(APP, "v2")), world.open_approved(root(DATA, "v2")));
    let running = world.begin_apply(&first);

    world.restart_bot();
    second.comment("author", "/apply");
    second.wait_for_progress("behind #1");
    drop(running);
    first.reply().assert_contains("Applied: 1 added");
    second.reply().assert_contains("Applied: 1 added");
}

#[test]
fn sigterm_lets_the_apply_finish_and_leaves_the_queue_to_the_next_start() {
    let world = World::start();
    let (first, second) = (world.open_approved(root(APP, "v2")), world.open_approved(root(DATA, "v2")));
    let running = world.begin_apply(&first);
    second.comment("author", "/apply");
    second.wait_for_progress("behind #1");

    world.bot().terminate();
    world.wait_for_log("stopping");
    drop(running);
    assert!(world.wait_for_bot_to_exit().success());
    first.reply().assert_contains("Applied: 1 added");
    assert_eq!(world.journal(), ["live/dev/app v2"]);

    world.restart_bot();
    second.reply().assert_contains("Applied: 1 added");
}
