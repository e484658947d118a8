//! Applies run in order, and a waiting pull request shows its place in line.

use insta::assert_snapshot;

use crate::support::{APP, DATA, PROD, World, eventually, root, root_on_state_of};

const CACHE: &str = "live/dev/cache";
const BY_STATE: &str = "{name: dev, dirs: [live/dev/**], exclusive: state}";

#[test]
fn a_waiting_apply_shows_its_place_and_keeps_it_current() {
    let world = World::start();
    let [first, second, third] = [APP, DATA, CACHE].map(|dir| world.open_approved(root(dir, "v2")));
    let running = world.begin_apply(&first);
    second.comment("author", "/apply");
    second.wait_for_progress("number 1 in line");
    third.comment("author", "/apply");
    third.wait_for_progress("number 2 in line");
    assert_snapshot!(third.says_meanwhile("author", "/queue", "| Run |"), @"
    | Root | Run | State |
    |---|---|---|
    | `live/dev/cache` | apply | This run is number 2 in line for `dev`, behind #2, and starts automatically. |
    ");
    eventually("the status has the place", || third.status("apply").unwrap().starts_with("pending: Number 2 in line"));

    assert_snapshot!(second.says_meanwhile("author", "/cancel", "Cancelled the runs"), @"Cancelled the runs of `live/dev/data`.");
    assert_snapshot!(second.reply(), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/data` | Stopped |

    - The run was cancelled by `author`. Give the command again to start a new one.
    ");
    third.wait_for_progress("number 1 in line");
    eventually("the status follows", || {
        third.status("apply").unwrap().starts_with("pending: Number 1 in line behind #1")
    });

    drop(running);
    first.reply();
    third.reply();
    assert_eq!(world.journal(), ["live/dev/app v2", "live/dev/cache v2"]);
}

#[test]
fn newest_first_lets_the_later_apply_overtake() {
    let world = World::builder().environments(&["{name: dev, dirs: [live/**], process_mode: newest_first}"]).start();
    let pulls = [APP, DATA, CACHE].map(|dir| world.open_approved(root(dir, "v2")));
    let running = world.begin_apply(&pulls[0]);
    for pr in &pulls[1..] {
        pr.comment("author", "/apply");
        pr.wait_for_progress("number 1 in line");
    }

    drop(running);
    pulls.iter().for_each(|pr| drop(pr.reply()));
    assert_eq!(world.journal(), ["live/dev/app v2", "live/dev/cache v2", "live/dev/data v2"]);
}

#[test]
fn a_plan_waits_for_its_groups_apply_and_another_group_does_not() {
    let world = World::start();
    let first = world.open_approved(root(APP, "v2"));
    let running = world.begin_apply(&first);

    let neighbour = world.open(root(DATA, "v1"));
    neighbour.wait_for_progress("once #1 has applied");
    world.open(root(PROD, "v1")).planned().assert_contains("1 to add");

    drop(running);
    first.reply();
    neighbour.planned().assert_contains("1 to add");
}

#[test]
fn with_exclusive_state_applies_on_other_states_run_side_by_side() {
    let world = World::builder().environments(&[BY_STATE]).start();
    let [first, second] = [APP, DATA].map(|dir| world.open_approved(root(dir, "v2")));
    let running = world.begin_apply(&first);

    second.comment("author", "/apply");
    eventually("both applies run", || world.journal().len() == 2);
    drop(running);
    first.reply().assert_contains("Applied");
    second.reply().assert_contains("Applied");
}

#[test]
fn two_roots_that_share_a_state_wait_for_each_other() {
    let world = World::builder().environments(&[BY_STATE]).start();
    let first = world.open_approved(root(APP, "v2"));
    let second = world.open_approved(root_on_state_of(APP, "live/stage/twin", "v3"));
    let running = world.begin_apply(&first);

    second.comment("author", "/apply");
    second.wait_for_progress("#1");
    drop(running);
    first.reply();
    first.says("author", "/unlock");
    assert_snapshot!(second.reply(), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/stage/twin` | Planned again: **1 to replace** |

    - The reviewed plan was stale, because its state has been written since. Nothing was applied, and this plan replaces it.
    - Only this differs from the reviewed plan. Different values: `terraform_data.service`.
    - **It destroys or replaces** `terraform_data.service`.
    - The plan needs 1 approval. To apply, comment `/apply`.
    ");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn two_roots_of_one_pull_request_that_share_a_state_wait_for_each_other() {
    let world = World::builder().environments(&[BY_STATE]).start();
    let pr = world.open_approved(root(APP, "v2").and(root_on_state_of(APP, DATA, "v3")));
    let running = world.begin_apply(&pr);

    pr.wait_for_progress("| `live/dev/app` | Running |\n| `live/dev/data` | Queued |");
    drop(running);
    assert_snapshot!(pr.reply().results(), @"
    live/dev/app: Applied: 1 added
    live/dev/data: Planned again: **1 to replace**
    ");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn cancel_stops_a_running_plan() {
    let world = World::start();
    let _hold = world.hold_plans();
    let pr = world.open(root(APP, "v2"));
    world.wait_for_a_held_plan();

    pr.says_meanwhile("author", "/cancel", "Cancelled the runs");
    assert_snapshot!(pr.planned().results(), @"live/dev/app: Stopped");
}

#[test]
fn a_running_apply_is_interrupted_only_when_that_is_asked_for() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    let _running = world.begin_apply(&pr);

    assert_snapshot!(pr.says_meanwhile("author", "/cancel", "continues"), @"The apply of `live/dev/app` has already started, and continues. Comment `/cancel --running` to interrupt it.");
    assert_snapshot!(pr.says_meanwhile("author", "/cancel --running", "one interrupt"), @"The apply of `live/dev/app` gets one interrupt signal. The apply's comment will show how it ended.");
    assert_snapshot!(pr.reply().assert_contains("Interrupt received"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Apply failed** |

    - Some changes may have been made. Fix the cause, then comment `/plan` to see what is left. To go back instead, revert the change and apply the revert's plan.
    ");
}
