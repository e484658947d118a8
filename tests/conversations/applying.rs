//! What is applied, how often, and in what order.

use insta::assert_snapshot;

use crate::support::{APP, DATA, World, file, next_second, resource, root};

#[test]
fn the_saved_plan_is_applied_although_a_new_one_would_differ() {
    let world = World::start();
    let pr = world.open(root(APP, "unused").replacing("var.release", "plantimestamp()"));
    let reviewed = pr.planned();
    // `plantimestamp()` counts whole seconds, so only a plan of a later second would differ.
    next_second();
    pr.approved_by("reviewer");

    pr.says("author", "/apply");
    reviewed.assert_contains(world.journal()[0].strip_prefix("live/dev/app ").unwrap());
}

#[test]
fn a_plan_is_applied_only_once() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));

    let hold = world.hold_applies();
    pr.comment("author", "/apply");
    pr.wait_for_progress("| Running |");
    pr.assert_status("apply", "pending: Applying");
    let second = pr.says_meanwhile("reviewer", "/apply", "under way");
    drop(hold);

    assert_snapshot!(pr.reply().results(), @"live/dev/app: Applied: 1 added");
    assert_snapshot!(second, @"That apply is under way already. Its own comment will show the result.");
    assert_snapshot!(pr.says("author", "/apply"), @"No plan is waiting to be applied. Comment `/plan` for a new one.");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_failed_apply_uses_its_plan_up() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2").replacing("${var.release}", "${var.release}; exit 3"));

    assert_snapshot!(pr.says("author", "/apply").assert_contains("exit status 3"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Apply failed** |

    - Some changes may have been made. Fix the cause, then comment `/plan` to see what is left. To go back instead, revert the change and apply the revert's plan.
    ");
    pr.assert_status("apply", "failure: 1 root failed to apply: see the comment");
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - The plan has been used, and a plan is applied only once. Comment `/plan` for a new one.
    ");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn applies_run_in_order_and_an_approval_must_last_until_its_apply_starts() {
    let world = World::start();
    let first = world.open_approved(root(APP, "v2"));
    let second = world.open(root(DATA, "v1"));
    second.planned();
    let approval = second.approved_by("reviewer");

    let hold = world.begin_apply(&first);
    second.comment("author", "/apply");
    second.wait_for_progress("behind #1, and starts automatically.");
    second.assert_status("apply", "pending: Number 1 in line behind #1, in dev");
    second.dismiss(approval);
    drop(hold);

    assert_snapshot!(first.reply().results(), @"live/dev/app: Applied: 1 added");
    assert_snapshot!(second.reply(), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/data` | **Not applied** |

    - The plan needs 1 approval and has none. Ask a reviewer to approve this pull request (or comment `/approve`). Then comment `/apply`.
    ");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_targeted_apply_does_not_finish_the_root() {
    let world = World::start();
    let pr = world.open(root(APP, "v2").and(resource(APP, "cache")));
    assert_snapshot!(pr.planned().results(), @"live/dev/app: 2 to add");

    assert_snapshot!(pr.says("author", "/plan -- -target=terraform_data.cache"), @"
    ### Plan for `[commit]`: 1 to add

    - 👀 **`dev`**: 1 root planned · needs 1 approval

    **Next:** Ask a reviewer to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply`.

    | Root | Environment | Add | Change | Replace | Destroy |
    |---|---|--:|--:|--:|--:|
    | `live/dev/app` | `dev` | 1 | | | |

    - This plan may leave changes out, so the root still needs a plain `/plan` afterwards.
    - Planned with `-target=terraform_data.cache`, given by `author`.
    ");
    pr.approved_by("reviewer");
    assert_snapshot!(pr.says("author", "/apply").results(), @"live/dev/app: Applied: 1 added");
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - The plan has been used, and a plan is applied only once. Comment `/plan` for a new one.
    ");
    pr.assert_status("apply", "pending: Not applied yet");
    world.assert_nothing_applied();

    assert_snapshot!(pr.says("author", "/plan").results(), @"live/dev/app: 1 to add");
    pr.approved_by("reviewer");
    pr.says("author", "/apply");
    pr.assert_status("apply", "success: 1 root applied or without changes");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_file_made_during_the_plan_reaches_the_apply() {
    // The archive provider writes files during a plan too, but the tests would have to download it.
    let build = r#"if [ "$1" = plan ]; then mkdir build && echo made-by-the-plan >build/bundle; fi"#;
    let world = World::builder().with(file(".gitignore", "build/")).before_the_engine(build).start();
    let pr = world.open_approved(root(APP, "v2").replacing("${var.release}", "$(cat build/bundle)"));

    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app made-by-the-plan"]);
}

#[test]
fn a_pull_request_into_another_branch_only_plans() {
    let world = World::start();
    world.push("maintainer", "develop", file("README.md", "Work in progress"));
    let pr = world.open_into("develop", root(APP, "v2"));
    assert_snapshot!(pr.planned(), @"
    ### Plan for `[commit]`: 1 to add

    - 👀 **`dev`**: 1 root planned · needs 1 approval

    **Next:** A pull request into `develop` can only plan. Change its base to `main` to apply.

    | Root | Environment | Add | Change | Replace | Destroy | Note |
    |---|---|--:|--:|--:|--:|---|
    | `live/dev/app` | `dev` | 1 | | | | ⛔ Blocked |
    ");
    pr.approved_by("reviewer");
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - A pull request into `develop` can only plan. Change its base to `main` to apply.
    ");

    pr.retarget("main");
    pr.planned();
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - The plan needs 1 approval and has none. The approval of `reviewer` does not count: it was given before this plan was shown. Ask a reviewer to approve this pull request (or comment `/approve`). Then comment `/apply`.
    ");
    world.assert_nothing_applied();
}

#[test]
fn a_root_without_a_backend_is_not_applied() {
    let world = World::start();
    let pr = world.open(file("live/dev/cache/main.tf", r#"resource "terraform_data" "cache" {}"#));
    assert_snapshot!(pr.planned(), @"
    ### Plan for `[commit]`: 1 to add

    - 👀 **`dev`**: 1 root planned · needs 1 approval

    **Next:** The state would be kept in the checkout or the run's home, and lost with it. Give the root a `backend` block: a remote one, or `local` with an absolute `path` outside `$HOME` (for a workspace, `workspace_dir`).

    | Root | Environment | Add | Change | Replace | Destroy | Note |
    |---|---|--:|--:|--:|--:|---|
    | `live/dev/cache` | `dev` | 1 | | | | ⛔ Blocked |
    ");
    pr.approved_by("reviewer");
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/cache` | **Not applied** |

    - The state would be kept in the checkout or the run's home, and lost with it. Give the root a `backend` block: a remote one, or `local` with an absolute `path` outside `$HOME` (for a workspace, `workspace_dir`).
    ");
}

#[test]
fn a_closed_pull_request_is_not_applied() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.close();
    assert_snapshot!(pr.says("author", "/apply"), @"This pull request is closed. Reopen it to plan and apply.");
    world.assert_nothing_applied();
}
