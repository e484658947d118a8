//! Holds: no pull request may undo what another has applied and not yet merged.

use insta::assert_snapshot;

use crate::support::{APP, DATA, Merge, World, resource, root};

#[test]
fn an_apply_waits_for_the_holder_and_goes_on_if_its_changes_are_the_same() {
    let world = World::start();
    world.apply_by_hand(APP, root(APP, "v1"));
    let (first, second) = (world.open_approved(root(APP, "v2")), world.open_approved(resource(APP, "cache")));
    first.says("author", "/apply");
    assert_snapshot!(first.says("author", "/queue"), @"
    No run of this pull request is waiting or running.

    Until this pull request is merged, closed or unlocked, it holds the state of `live/dev/app`.
    ");

    second.comment("author", "/apply");
    second.wait_for_progress("#1 holds the state of `live/dev/app`");
    second.assert_status("apply", "pending: Waiting for #1, which holds live/dev/app");

    first.merge(Merge::Squash);
    assert_snapshot!(second.reply(), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | Applied: 1 added |

    - The plan was stale. A new one had the same changes, and was applied.
    ");
    assert_eq!(world.journal(), ["live/dev/app v1", "live/dev/app v2"]);
}

#[test]
fn after_an_unlock_only_what_differs_from_the_reviewed_plan_is_shown() {
    let world = World::builder().environments(&["{name: dev, dirs: [live/**], approvers: [reviewer]}"]).start();
    world.apply_by_hand(APP, root(APP, "v1"));
    let (first, second) = (world.open_approved(root(APP, "v2")), world.open_approved(resource(APP, "cache")));
    first.says("author", "/apply");
    second.comment("author", "/apply");
    second.wait_for_progress("#1 holds");

    assert_snapshot!(first.says("author", "/unlock"), @"Nothing was done: that command takes an approver of the root's environment, and of any that waits for it, and `author` is not an approver. Ask `reviewer`.");
    first.says("author", "/queue").assert_contains("it holds the state");
    assert_snapshot!(first.says("reviewer", "/unlock"), @"Released the hold on `live/dev/app`. What was applied there stays, until another apply undoes it.");

    assert_snapshot!(second.reply().assert_contains(r#""v2" -> "v1""#).assert_lacks("terraform_data.cache"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | Planned again: **1 to replace**, 1 to add |

    - The reviewed plan was stale, because its state has been written since. Nothing was applied, and this plan replaces it.
    - Only this differs from the reviewed plan. New: `terraform_data.service`.
    - **It destroys or replaces** `terraform_data.service`.
    - The plan needs 1 approval from among `reviewer`. To apply, comment `/apply`.
    ");
    assert_eq!(world.journal(), ["live/dev/app v1", "live/dev/app v2"]);
}

#[test]
fn a_plan_warns_of_the_hold_and_closing_warns_of_the_changes() {
    let world = World::start();
    let first = world.open_approved(root(APP, "v2"));
    first.says("author", "/apply");
    let second = world.open(root(APP, "v3"));
    assert_snapshot!(second.planned(), @"
    ### Plan for `[commit]`: ⚠️ 1 to replace

    - 👀 **`dev`**: 1 root planned · needs 1 approval

    **Next:** Ask a reviewer to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply`.

    | Root | Environment | Add | Change | Replace | Destroy | Note |
    |---|---|--:|--:|--:|--:|---|
    | `live/dev/app` | `dev` | | | **1** | | Held by #1 |

    - **#1 has applied here and is not merged**, so this plan may undo its changes. An apply waits for #1.
    ");

    first.close();
    assert_snapshot!(first.reply(), @"**This pull request was closed with changes that are applied and not merged**, in `live/dev/app`. The next apply there will undo them. To keep them, reopen and merge it.");
    second.says("author", "/plan").assert_lacks("#1");
}

#[test]
fn a_wait_that_would_never_end_is_refused() {
    let world = World::start();
    let [first, second] = ["v2", "v3"].map(|release| world.open_approved(root(APP, release).and(root(DATA, release))));
    first.says("author", "/apply -d live/dev/app");
    second.says("author", "/apply -d live/dev/data");
    first.comment("author", "/apply");
    first.wait_for_progress("#2 holds");

    assert_snapshot!(second.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - This apply would wait forever: #1 holds `live/dev/app`, and waits in turn for this pull request's hold on `live/dev/data`. Comment `/unlock -d live/dev/data` here, or `/unlock -d live/dev/app` there.
    ");
    second.says("author", "/unlock -d live/dev/data");
    first.reply().assert_contains("Planned again");
    assert_eq!(world.journal(), ["live/dev/app v2", "live/dev/data v3"]);
}

#[test]
fn a_merge_whose_webhook_was_lost_releases_the_hold_at_the_next_start() {
    let world = World::builder().on_postgres().start();
    let (first, second) = (world.open_approved(root(APP, "v2")), world.open_approved(resource(APP, "cache")));
    first.says("author", "/apply");
    second.comment("author", "/apply");
    second.wait_for_progress("#1 holds");

    world.forge.without_webhooks(|| first.merge(Merge::Commit));
    world.restart_bot();
    assert_snapshot!(second.reply(), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | Planned again: 1 to add |

    - The reviewed plan was stale, because the base branch has changed what the root reads. Nothing was applied, and this plan replaces it.
    - Only this differs from the reviewed plan. No longer changing: `terraform_data.service`.
    - The plan needs 1 approval. To apply, comment `/apply`.
    ");
}
