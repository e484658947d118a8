//! Merging once all is applied, and the requirements that ask the forge whether it would merge.

use insta::assert_snapshot;

use crate::support::{APP, DATA, World, failure_in, manifest, root};

const MERGED: &str = "All of it is applied, so it is merged.";
const NOT_MERGEABLE: &str = "must be mergeable";

#[test]
fn the_last_apply_merges_after_its_status_by_the_first_method_that_the_forge_takes() {
    let world = World::builder().with(manifest("automerge: true")).start();
    world.forge.require_checks(&["plangate/apply"]);
    world.forge.forbid_merge_method("merge");
    let pr = world.open_approved(root(APP, "v2").and(root(DATA, "v1")));

    pr.says("author", "/apply -d live/dev/app");
    pr.assert_silence();
    assert_eq!(pr.merged_by_the_bot(), None);

    pr.says("author", "/apply");
    pr.reply().assert_contains(MERGED);
    assert_eq!(pr.merged_by_the_bot().as_deref(), Some("rebase"));
}

#[test]
fn a_commit_that_was_not_applied_is_not_merged() {
    let world = World::builder().flag("--automerge").start();
    let pr = world.open_approved(root(APP, "v2"));
    let apply = world.begin_apply(&pr);
    pr.push_unnoticed("author", root(APP, "v3"));
    drop(apply);

    pr.reply().assert_contains("Applied");
    pr.reply().assert_contains("will not merge it").assert_contains("Head branch was modified");
    assert_eq!(pr.merged_by_the_bot(), None);
}

#[test]
fn a_command_the_repository_or_a_failure_keeps_it_from_merging() {
    let world = World::builder().flag("--automerge").start();
    for (files, command, result) in [
        (root("live/dev/one", "v1"), "/apply --auto-merge-disabled", "Applied"),
        (root("live/dev/two", "v1").and(manifest("automerge: false")), "/apply", "Applied"),
        (root("live/dev/three", "v1").and(failure_in(APP)), "/apply", "Apply failed"),
    ] {
        let pr = world.open_approved(files);
        pr.says("author", command).assert_contains(result);
        pr.assert_silence();
        assert_eq!(pr.merged_by_the_bot(), None, "#{}", pr.number);
    }
}

#[test]
fn a_refusal_is_reported_once_and_no_other_method_replaces_the_chosen_one() {
    let world = World::builder().flag("--automerge").flag("--automerge-method=squash").start();
    world.forge.forbid_merge_method("squash");
    let pr = world.open_approved(root(APP, "v2"));

    pr.says("author", "/apply");
    assert_snapshot!(pr.reply(), @"
    All of it is applied, and the forge will not merge it. Merge it by hand.

    ```text
    the forge answered 405 Method Not Allowed to PUT /repos/acme/infra/pulls/1/merge: This merge method is not allowed on this repository.
    ```
    ");
    pr.assert_silence();
    pr.assert_status("apply", "success: 1 root applied or without changes");
    assert_eq!(pr.merged_by_the_bot(), None);
}

#[test]
fn gitea_merges_what_was_applied() {
    let world = World::builder().repos(NEEDS_MERGEABLE).flag("--automerge").start_on_gitea();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    world.forge.wait_until_mergeable(pr.number);

    pr.says("author", "/apply").assert_contains("Applied");
    pr.reply().assert_contains(MERGED);
    assert_eq!(world.forge.merged_by(pr.number).as_deref(), Some("bot"));
    pr.assert_silence();
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

const NEEDS_MERGEABLE: &str = "repos: [{id: /.*/, apply_requirements: [mergeable]}]";

#[test]
fn mergeable_waits_for_other_required_checks_and_not_for_our_own() {
    let world = World::builder().repos(NEEDS_MERGEABLE).start();
    world.forge.require_checks(&["plangate/plan", "plangate/apply", "ci"]);
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.report_check("optional-lint", "failure");

    for state in ["pending", "failure"] {
        pr.report_check("ci", state);
        pr.says("author", "/apply").assert_contains(NOT_MERGEABLE);
    }
    world.assert_nothing_applied();

    pr.report_check("ci", "success");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn mergeable_waits_for_a_required_check_that_has_not_reported_yet() {
    let world = World::builder().repos(NEEDS_MERGEABLE).start();
    world.forge.require_checks(&["plangate/apply", "ci"]);
    let pr = world.open(root(APP, "v2"));
    pr.planned();

    pr.says("author", "/apply").assert_contains(NOT_MERGEABLE);
    world.assert_nothing_applied();
}

#[test]
fn plan_requirements_hold_back_the_plan_of_each_commit() {
    let world = World::builder().repos("repos: [{id: /.*/, plan_requirements: [approved, mergeable]}]").start();
    world.forge.require_checks(&["ci"]);
    let pr = world.open(root(APP, "v2"));
    assert_snapshot!(pr.planned(), @"
    ### Plan for `[commit]`: ❌ 1 root failed to plan

    **Next:** This commit needs an approving review before it is planned. Get one, then comment `/plan`.

    | Root | Environment | Add | Change | Replace | Destroy | Waits for |
    |---|---|--:|--:|--:|--:|---|
    | `live/dev/app` | `dev` | | | | | ❌ **Not planned** |
    ");
    pr.assert_status("plan", "pending: 1 root without a plan: comment /plan");

    pr.approved_by("reviewer");
    pr.says("author", "/plan").assert_contains(NOT_MERGEABLE);
    pr.report_check("ci", "success");
    assert_eq!(pr.says("author", "/plan").results(), "live/dev/app: 1 to add");

    pr.push("author", root(APP, "v3"));
    pr.planned().assert_contains("needs an approving review before it is planned");
}

#[test]
fn our_own_required_statuses_do_not_hold_back_a_plan() {
    let world = World::builder().repos("repos: [{id: /.*/, plan_requirements: [mergeable]}]").start();
    world.forge.require_checks(&["plangate/plan", "plangate/apply"]);
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    assert_eq!(pr.says("author", "/plan").results(), "live/dev/app: 1 to add");
}
