//! Environments that apply after the merge.

use insta::assert_snapshot;

use crate::support::{APP, Merge, World, root};

const ON_MERGE: &str = "{name: dev, dirs: [live/**], apply: on_merge}";
const AFTER_MERGE: &str = "{name: dev, dirs: [live/**], apply: after_merge}";

#[test]
fn on_merge_applies_the_reviewed_plan_whichever_button_merges() {
    for how in [Merge::Commit, Merge::Squash, Merge::Rebase] {
        let world = World::builder().environments(&[ON_MERGE]).start();
        let pr = world.open_approved(root(APP, "v2"));
        pr.assert_status("apply", "success: 1 root to apply after the merge");
        pr.says("author", "/apply").assert_contains("applies the approved plan when the pull request merges");

        pr.merge(how);
        pr.reply().assert_contains("Applied: 1 added").assert_lacks("stale");
        assert_eq!(world.journal(), ["live/dev/app v2"], "{how:?}");
    }
}

#[test]
fn a_merge_without_approval_applies_nothing_until_someone_approves_by_comment() {
    let world = World::builder().environments(&[ON_MERGE]).start();
    let pr = world.open(root(APP, "v2"));
    assert_snapshot!(pr.planned(), @"
    ### Plan for `[commit]`: 1 to add

    - 👀 **`dev`**: 1 root planned · needs 1 approval

    **Next:** Ask a reviewer to read the plans and approve this pull request (or comment `/approve`). Then merge this pull request. The apply starts by itself.

    | Root | Environment | Add | Change | Replace | Destroy |
    |---|---|--:|--:|--:|--:|
    | `live/dev/app` | `dev` | 1 | | | |
    ");
    pr.merge(Merge::Commit);
    assert_snapshot!(pr.reply(), @"
    ### Apply of `[commit]` when ready

    | Root | Result |
    |---|---|
    | `live/dev/app` | Not yet |

    - The plan needs 1 approval and has none. Ask a reviewer to comment `/approve`. The apply then starts by itself.
    ");
    world.assert_nothing_applied();

    pr.says("reviewer", "/approve").assert_contains("The apply starts by itself.");
    pr.reply().assert_contains("Applied");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn on_merge_waits_for_the_end_of_a_freeze() {
    let frozen =
        "{name: dev, dirs: [live/**], apply: on_merge, freezes: [{from: 2020-01-01, to: 2999-01-01, timezone: UTC}]}";
    let world = World::builder().environments(&[frozen]).start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.merge(Merge::Commit);
    pr.wait_for_progress("This run starts automatically from Wed 2999-01-02 00:00 UTC");

    pr.says_meanwhile("author", "/cancel", "Cancelled the runs");
    pr.reply().assert_contains("Stopped");
    world.assert_nothing_applied();
}

#[test]
fn after_merge_waits_for_the_merge_and_then_for_the_command() {
    let world = World::builder().environments(&[AFTER_MERGE]).start();
    let pr = world.open_approved(root(APP, "v2"));
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - This environment applies after the merge. Merge, then comment `/apply`.
    ");

    pr.merge(Merge::Squash);
    pr.assert_silence();
    world.assert_nothing_applied();
    pr.says("author", "/apply").assert_lacks("stale");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn of_two_merged_pull_requests_the_older_never_overwrites_the_newer() {
    let world = World::builder().environments(&[AFTER_MERGE]).start();
    let older = world.open_approved(root(APP, "v2"));
    older.merge(Merge::Commit);
    let newer = world.open_approved(root(APP, "v3"));
    newer.merge(Merge::Commit);
    newer.says("author", "/apply");

    assert_snapshot!(older.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | No changes |

    - The reviewed plan was stale, because the base branch has changed what the root reads. Nothing was applied, and this plan replaces it.
    ");
    assert_eq!(world.journal(), ["live/dev/app v3"]);
}
