//! Plans whose code or state changes between the review and the apply.

use insta::assert_snapshot;

use crate::support::{APP, DATA, World, file, on_both_engines, resource, root};

#[test]
fn a_change_elsewhere_on_the_base_leaves_the_plan_fresh() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    world.push("maintainer", "main", root(DATA, "v1"));

    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | Applied: 1 added |
    ");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_change_to_the_root_on_the_base_is_harmless_if_the_changes_stay_the_same() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    world.push("maintainer", "main", file("live/dev/app/locals.tf", "locals { unused = true }"));

    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | Applied: 1 added |

    - The plan was stale. A new one had the same changes, and was applied.
    ");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn different_changes_are_shown_and_need_their_own_approval() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    world.push("maintainer", "main", resource(APP, "cache"));

    assert_snapshot!(pr.says("author", "/apply").assert_contains("terraform_data.cache will be created"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | Planned again: 2 to add |

    - The reviewed plan was stale, because the base branch has changed what the root reads. Nothing was applied, and this plan replaces it.
    - Only this differs from the reviewed plan. New: `terraform_data.cache`.
    - **This plan also carries the commit `[commit]`**: merged, and not applied here yet.
    - The plan needs 1 approval. To apply, comment `/apply`.
    ");
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - The plan needs 1 approval and has none. The approval of `reviewer` does not count: it was given before this plan was shown. Ask a reviewer to approve this pull request (or comment `/approve`). Then comment `/apply`.
    ");
    world.assert_nothing_applied();

    pr.approved_by("reviewer");
    assert_snapshot!(pr.says("author", "/apply").results(), @"live/dev/app: Applied: 2 added");
}

#[test]
fn a_state_written_outside_the_bot_is_not_overwritten() {
    on_both_engines(|engine| {
        let world = World::builder().engine(engine).start();
        let pr = world.open_approved(root(APP, "v2"));
        world.apply_by_hand(APP, root(APP, "hotfix"));

        assert_snapshot!(pr.says("author", "/apply").assert_contains(r#""hotfix" -> "v2""#), @"
        ### Apply of `[commit]`

        | Root | Result |
        |---|---|
        | `live/dev/app` | Planned again: **1 to replace** |

        - The reviewed plan was stale, because its state has been written since. Nothing was applied, and this plan replaces it.
        - Only this differs from the reviewed plan. Different values: `terraform_data.service`.
        - **It destroys or replaces** `terraform_data.service`.
        - The plan needs 1 approval. To apply, comment `/apply`.
        ");
        assert_eq!(world.journal(), ["live/dev/app hotfix"]);
    });
}

#[test]
fn with_the_branch_strategy_a_root_that_lacks_the_bases_changes_is_not_applied() {
    let world = World::builder().flag("--checkout-strategy=branch").start();
    let pr = world.open_draft(root(APP, "v2"));
    world.push("maintainer", "main", resource(APP, "cache"));
    pr.mark_ready();
    pr.planned().assert_lacks("terraform_data.cache");
    pr.approved_by("reviewer");

    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - The base branch has changed what this root reads. Merge or rebase, and review the new plan.
    ");
    world.assert_nothing_applied();
}
