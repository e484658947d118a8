//! Roots that a pull request deletes, moves, or stops changing.

use insta::assert_snapshot;

use crate::support::{APP, DATA, World, address_output, file, no_file, no_root, reader_of, root, root_on_state_of};

fn world_with_app_applied() -> World {
    let world = World::builder().with(file("README.md", "Our infrastructure")).start();
    world.apply_by_hand(APP, root(APP, "v1"));
    world
}

fn has_resources(world: &World, dir: &str) -> bool {
    world.state(dir).contains("terraform_data")
}

#[test]
fn a_deleted_root_is_destroyed_only_by_name() {
    let world = world_with_app_applied();
    let pr = world.open(no_root(APP));
    assert_snapshot!(pr.planned(), @"
    ### Plan for `[commit]`: ⚠️ 1 to destroy

    - 👀 **`dev`**: 1 root planned · needs 1 approval

    **Next:** Ask a reviewer to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply -d live/dev/app`.

    | Root | Environment | Add | Change | Replace | Destroy |
    |---|---|--:|--:|--:|--:|
    | `live/dev/app` | `dev` | | | | **1** |

    - **This root is deleted**, so its plan destroys all that it manages.
    ");
    pr.approved_by("reviewer");

    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - A deleted root or a former state is destroyed only by a command that names it. Comment `/apply -d live/dev/app`, or `/skip -d live/dev/app` to keep its resources.
    ");
    assert!(has_resources(&world, APP));
    pr.says("author", "/apply -d live/dev/app");
    assert!(!has_resources(&world, APP));
    pr.assert_status("apply", "success: 1 root applied or without changes");
}

#[test]
fn every_reply_about_a_deleted_root_suggests_the_command_that_destroys_it() {
    let layers = root(DATA, "v1").and(address_output(DATA, "old")).and(root(APP, "v1")).and(reader_of(APP, DATA));
    let world = World::builder().with(layers.clone()).with(file("README.md", "Our infrastructure")).start();
    [DATA, APP].into_iter().for_each(|dir| world.apply_by_hand(dir, layers.clone()));
    let app = no_root(APP).and(no_file("live/dev/app/below.tf"));
    let pr = world.open(app.and(no_root(DATA)).and(no_file("live/dev/data/outputs.tf")));
    pr.planned();

    assert_snapshot!(pr.says("author", "/apply -d live/dev/app"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - The plan needs 1 approval and has none. Ask a reviewer to approve this pull request (or comment `/approve`). Then comment `/apply -d live/dev/app`.
    ");
    assert_snapshot!(pr.says("reviewer", "/approve"), @"Approved by `reviewer`. Only a command that names it applies each of `live/dev/app`, `live/dev/data`: comment `/apply -d DIR`.");
    pr.says("author", "/apply -d live/dev/data")
        .assert_contains("`live/dev/app` must be applied first")
        .assert_contains("Then comment `/apply -d live/dev/data`.");

    pr.says("author", "/apply -d live/dev/app").assert_contains("2 destroyed");
    pr.says("maintainer", "/approve").assert_contains("comment `/apply -d live/dev/data`.");
    pr.says("author", "/apply -d live/dev/data");
    assert!(!has_resources(&world, APP) && !has_resources(&world, DATA));
}

#[test]
fn skipping_a_deleted_root_keeps_its_resources_and_lets_the_pull_request_merge() {
    let world = world_with_app_applied();
    let pr = world.open_approved(no_root(APP));

    assert_snapshot!(pr.says("maintainer", "/skip -d live/dev/app"), @"This pull request may merge with `live/dev/app` unapplied, and its resources stay as they are. The audit trail records the skip. Comment `/plan` to undo it.");
    pr.assert_status("apply", "success: 1 of 1 root skipped and not applied");
    assert!(has_resources(&world, APP));
    assert!(world.run_cli(&["audit"]).contains(r#""event":"skipped""#));
}

#[test]
fn a_moved_root_is_never_destroyed() {
    let world = world_with_app_applied();
    let pr = world.open(no_root(APP).and(root_on_state_of(APP, "live/dev/shop", "v1")));
    assert_snapshot!(pr.planned(), @"
    ### Plan for `[commit]`: no changes

    - ✅ **`dev`**: 1 root without changes

    **Next:** There is nothing to apply.

    No changes in `live/dev/shop`.
    ");

    pr.approved_by("reviewer");
    assert_snapshot!(pr.says("author", "/apply -d live/dev/app"), @"Nothing was done: no root here matches `-d live/dev/app`. This pull request has `live/dev/shop`.");
    assert!(has_resources(&world, APP));
}

#[test]
fn a_root_that_was_applied_stays_affected_when_it_leaves_the_diff() {
    let world = world_with_app_applied();
    let pr = world.open_approved(root(APP, "v2"));
    pr.says("author", "/apply");

    pr.push("author", root(APP, "v1"));
    pr.planned().assert_contains(r#""v2" -> "v1""#);
    pr.assert_status("apply", "pending: Not applied yet");
    pr.approved_by("reviewer");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v1", "live/dev/app v2", "live/dev/app v1"]);
}

#[test]
fn a_root_that_was_added_applied_and_deleted_gets_a_destroy_plan() {
    let world = World::start();
    let pr = world.open_approved(root(DATA, "v1"));
    pr.says("author", "/apply");

    pr.push("author", no_root(DATA));
    assert_snapshot!(pr.planned().results(), @"live/dev/data: 1 to destroy");
    pr.approved_by("reviewer");
    pr.says("author", "/apply -d live/dev/data");
    assert!(!has_resources(&world, DATA));
}
