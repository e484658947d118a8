//! Roots that read each other's state.

use insta::assert_snapshot;

use crate::support::{APP, DATA, Files, World, address_output, eventually, failure_in, reader_of, root};

fn data(release: &str, address: &str) -> Files {
    root(DATA, release).and(address_output(DATA, address))
}

/// `APP` reads the state of `DATA`, which is already applied. In alphabetical order, `APP` would wrongly go first.
fn layered_world() -> World {
    let world = World::builder().with(data("v1", "old")).with(reader_of(APP, DATA)).start();
    world.apply_by_hand(DATA, data("v1", "old"));
    world
}

#[test]
fn the_lower_layer_is_applied_first() {
    let world = layered_world();
    let pr = world.open_approved(root(APP, "v2").and(root(DATA, "v2")));
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | Applied: 2 added |
    | `live/dev/data` | Applied: **1 replaced** |
    ");
    assert_eq!(world.journal(), ["live/dev/data v1", "live/dev/data v2", "live/dev/app v2"]);
}

#[test]
fn new_outputs_below_stop_the_plan_that_read_the_old_ones() {
    let world = layered_world();
    let pr = world.open_approved(root(APP, "v2").and(data("v1", "new")));
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | Planned again: 2 to add |
    | `live/dev/data` | Applied: 1 output updated |

    - `live/dev/app`: The reviewed plan was stale, because a layer below it has changed its outputs or parameters. Nothing was applied, and this plan replaces it.
    - `live/dev/app`: Only this differs from the reviewed plan. Different values: `terraform_data.link`.
    - `live/dev/app`: The plan needs 1 approval. To apply, comment `/apply`.
    ");
    assert_eq!(world.journal(), ["live/dev/data v1"]);
}

#[test]
fn a_failed_layer_stops_those_above() {
    let world = layered_world();
    let pr = world.open_approved(root(APP, "v2").and(failure_in(DATA)));
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | Stopped |
    | `live/dev/data` | **Apply failed** |

    - `live/dev/app`: This root comes after `live/dev/data`, which was not applied. Once that root is applied, comment `/apply`.
    - `live/dev/data`: Some changes may have been made. Fix the cause, then comment `/plan` to see what is left. To go back instead, revert the change and apply the revert's plan.
    ");
    assert_eq!(world.journal(), ["live/dev/data v1"]);
}

#[test]
fn a_root_that_cannot_plan_yet_is_planned_once_the_layer_below_is_applied() {
    let world = World::start();
    let pr = world.open(data("v1", "first").and(reader_of(APP, DATA)));
    assert_snapshot!(pr.planned(), @"
    ### Plan for `[commit]`: 1 to add, 1 output to update

    - 👀 **`dev`**: 1 root planned, 1 to be planned after the layer below · needs 1 approval

    **Next:** Ask a reviewer to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply --when-ready`, which applies each plan as soon as it may be applied.

    | Root | Environment | Add | Change | Replace | Destroy | Other | Note |
    |---|---|--:|--:|--:|--:|---|---|
    | `live/dev/app` | `dev` | | | | | | Waits for the layer below |
    | `live/dev/data` | `dev` | 1 | | | | 1 output | |

    - `live/dev/app`: This root cannot be planned yet. It is planned automatically once `live/dev/data` is applied.
    ");
    pr.assert_status("plan", "success: 2 roots planned");

    pr.approved_by("reviewer");
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |
    | `live/dev/data` | Applied: 1 added, 1 output updated |

    - `live/dev/app`: This root is planned once the layers below it are applied. Review that plan, then comment `/apply`.
    ");
    assert_snapshot!(pr.planned().assert_contains(r#""first""#).results(), @"live/dev/app: 2 to add");

    pr.approved_by("reviewer");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/data v1", "live/dev/app v1"]);
}

#[test]
fn a_reader_that_the_base_gains_is_deferred_also_after_the_plans_comment_has_been_deleted() {
    let world = World::builder().with(data("v1", "old")).start();
    world.apply_by_hand(DATA, data("v1", "old"));
    let pr = world.open(data("v1", "new"));
    pr.planned();
    pr.assert_success("plan");
    world.restart_bot_later("+31d");
    eventually("the cleanup", || world.sql(&["SELECT COUNT(*) FROM reports"]) == Some(0));
    world.push("maintainer", "main", reader_of(APP, DATA));
    pr.assert_status("plan", "success: 2 roots planned");
}

#[test]
fn a_cycle_is_refused_and_named() {
    let world = World::start();
    let pr = world.open(data("v1", "first").and(reader_of(APP, DATA)).and(reader_of(DATA, APP)));
    assert_snapshot!(pr.planned(), @"
    ### Plan for `[commit]`: ❌ 2 roots failed to plan

    - ❌ **`dev`**: 2 roots **failed to plan**

    **Next:** These roots read each other's state in a cycle, so none can go first: `live/dev/app`, `live/dev/data`. Remove one of the `terraform_remote_state` blocks or `depends_on` entries.

    | Root | Environment | Add | Change | Replace | Destroy | Note |
    |---|---|--:|--:|--:|--:|---|
    | `live/dev/app` | `dev` | | | | | ❌ **Not planned** |
    | `live/dev/data` | `dev` | | | | | ❌ **Not planned** |
    ");

    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("cycle");
    world.assert_nothing_applied();
}
