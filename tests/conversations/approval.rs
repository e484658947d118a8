//! Whose approval counts, and for which plan.

use insta::assert_snapshot;

use crate::support::{APP, DATA, Merge, World, on_both_engines, root};

#[test]
fn a_comment_approves_as_a_review_does() {
    let world = World::start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();

    assert_snapshot!(pr.says("author", "/approve"), @"
    After the `/approve` of `author`, the apply is still blocked:

    - `live/dev/app`: The plan needs 1 approval and has none. The approval of `author` does not count: they opened this pull request. Ask a reviewer to approve this pull request (or comment `/approve`). Then comment `/apply`.
    ");
    pr.says("author", "/apply").assert_contains("Not applied");

    assert_snapshot!(pr.says("reviewer", "/approve"), @"Approved by `reviewer`. Comment `/apply` to apply.");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn deleting_the_comment_takes_the_approval_back() {
    let world = World::start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    let approval = pr.comment("reviewer", "/approve");
    pr.reply().assert_contains("Approved by `reviewer`");

    pr.delete_comment(approval);
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - The plan needs 1 approval and has none. Ask a reviewer to approve this pull request (or comment `/approve`). Then comment `/apply`.
    ");
    world.assert_nothing_applied();
}

#[test]
fn a_comment_approves_after_any_kind_of_merge() {
    for how in [Merge::Commit, Merge::Squash, Merge::Rebase] {
        let world = World::start();
        let pr = world.open(root(APP, "v2"));
        pr.planned();
        world.push("maintainer", "main", root(DATA, "not-of-this-pull-request"));
        pr.merge(how);

        pr.says("reviewer", "/approve").assert_contains("Approved by `reviewer`");
        pr.says("author", "/apply");
        assert_eq!(world.journal(), ["live/dev/app v2"], "{how:?}");
        assert_eq!(pr.says("author", "/plan").results(), "live/dev/app: No changes", "{how:?}");
    }
}

#[test]
fn a_reader_can_neither_approve_nor_object() {
    let world = World::start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.approved_by("reader");
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - The plan needs 1 approval and has none. The approval of `reader` does not count: they have no write access. Ask a reviewer to approve this pull request (or comment `/approve`). Then comment `/apply`.
    ");

    pr.changes_requested_by("reader");
    pr.approved_by("reviewer");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn requested_changes_outweigh_an_approval_until_they_are_dismissed() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.approved_by("maintainer");
    // The third review is on the second page.
    let objection = pr.changes_requested_by("maintainer");
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - Changes are requested by `maintainer`. That review must be dismissed, or followed by their approval.
    ");

    pr.dismiss(objection);
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn an_approval_from_before_the_plan_does_not_count() {
    let world = World::start();
    let pr = world.open_draft(root(APP, "v2"));
    pr.approved_by("reviewer");
    pr.says("author", "/plan");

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
fn a_plan_with_arguments_needs_a_new_approval_from_someone_else() {
    on_both_engines(|engine| {
        let world = World::builder().engine(engine).start();
        let pr = world.open_approved(root(APP, "v2"));

        assert_snapshot!(pr.says("maintainer", "/plan -- -var release=v3"), @"
        ### Plan for `[commit]`: 1 to add

        - 👀 **`dev`**: 1 root planned · needs 1 approval

        **Next:** Ask a reviewer to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply`.

        The approval of `reviewer` does not count: it was given before this plan was shown.

        | Root | Environment | Add | Change | Replace | Destroy |
        |---|---|--:|--:|--:|--:|
        | `live/dev/app` | `dev` | 1 | | | |

        - Planned with `-var=release=v3`, given by `maintainer`.
        ");
        pr.approved_by("maintainer");
        assert_snapshot!(pr.says("author", "/apply"), @"
        ### Apply of `[commit]`

        | Root | Result |
        |---|---|
        | `live/dev/app` | **Not applied** |

        - The plan needs 1 approval and has none. The approval of `maintainer` does not count: they gave the plan its arguments. The approval of `reviewer` does not count: it was given before this plan was shown. Ask a reviewer to approve this pull request (or comment `/approve`). Then comment `/apply`.
        ");

        pr.approved_by("reviewer");
        pr.says("author", "/apply");
        assert_eq!(world.journal(), ["live/dev/app v3"]);
    });
}

#[test]
fn a_new_plan_with_the_same_changes_keeps_the_approval() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.says("author", "/plan");

    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_push_needs_a_new_approval_and_not_the_pushers() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));

    pr.push("maintainer", root(APP, "v3"));
    pr.planned().assert_contains(r#""v3""#);
    pr.approved_by("maintainer");
    assert_snapshot!(pr.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - The plan needs 1 approval and has none. The approval of `maintainer` does not count: they pushed this commit. The approval of `reviewer` does not count: it is for another commit. Ask a reviewer to approve this pull request (or comment `/approve`). Then comment `/apply`.
    ");

    pr.approved_by("reviewer");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v3"]);
}

#[test]
fn a_push_is_noticed_without_its_webhook() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    world.forge.without_webhooks(|| pr.push("author", root(APP, "v3")));

    pr.comment("author", "/apply");
    pr.planned().assert_contains(r#""v3""#);
    assert_snapshot!(pr.reply(), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/app` | **Not applied** |

    - The newest plan is not finished. Wait for it and review it, then comment `/apply` again.
    ");
    world.assert_nothing_applied();
}

#[test]
fn the_server_can_waive_approval() {
    let world = World::builder().without_approvals().start();
    let pr = world.open(root(APP, "v2"));
    assert_snapshot!(pr.planned(), @"
    ### Plan for `[commit]`: 1 to add

    - 🟢 **`dev`**: 1 root planned

    **Next:** To apply, comment `/apply`.

    | Root | Environment | Add | Change | Replace | Destroy |
    |---|---|--:|--:|--:|--:|
    | `live/dev/app` | `dev` | 1 | | | |
    ");

    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}
