//! Merging once all is applied.

use insta::assert_snapshot;

use crate::support::{APP, DATA, World, atlantis_yaml, failure_in, root};

const MERGED: &str = "Every change is applied, so plangate has merged this pull request.";

#[test]
fn the_last_apply_merges_after_its_status_by_the_first_method_that_the_forge_allows() {
    let world = World::builder().with(atlantis_yaml("automerge: true")).start();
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
    pr.reply().assert_contains("refused to merge").assert_contains("Head branch was modified");
    assert_eq!(pr.merged_by_the_bot(), None);
}

#[test]
fn a_command_the_repository_or_a_failure_keeps_it_from_merging() {
    let world = World::builder().flag("--automerge").start();
    for (files, command, result) in [
        (root("live/dev/one", "v1"), "/apply --auto-merge-disabled", "Applied"),
        (root("live/dev/two", "v1").and(atlantis_yaml("automerge: false")), "/apply", "Applied"),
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
    Every change is applied, but the forge refused to merge this pull request. Merge it by hand.

    ```text
    the forge answered 405 Method Not Allowed to PUT /repos/acme/infra/pulls/1/merge: Squash merges are not allowed on this repository.
    ```
    ");
    pr.assert_silence();
    pr.assert_status("apply", "success: 1 root applied or without changes");
    assert_eq!(pr.merged_by_the_bot(), None);
}

#[test]
fn a_base_that_has_just_moved_is_no_reason_for_another_method() {
    let world = World::builder().flag("--automerge").start();
    for (dir, refusals, reply, method) in
        [("live/dev/one", 2, MERGED, Some("merge")), ("live/dev/two", 6, "Base branch was modified", None)]
    {
        let pr = world.open_approved(root(dir, "v1"));
        world.forge.move_the_base_during_merges(refusals);
        pr.says("author", "/apply");
        pr.reply().assert_contains(reply);
        assert_eq!(pr.merged_by_the_bot().as_deref(), method);
    }
}

#[test]
fn gitea_merges_what_was_applied_by_a_method_that_it_allows() {
    let rules = "repos: [{id: /.*/, plan_requirements: [mergeable], apply_requirements: [mergeable]}]";
    let world = World::builder().repos(rules).flag("--automerge").start_on_gitea();
    world.forge.forbid_merge_commits();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    // Gitea looks for conflicts after each push, and calls the pull request not mergeable meanwhile.
    pr.push("author", root(APP, "v3"));
    assert_eq!(pr.planned().results(), "live/dev/app: 1 to add");

    pr.says("author", "/apply").assert_contains("Applied");
    pr.reply().assert_contains(MERGED);
    assert_eq!(world.forge.merged_by(pr.number).as_deref(), Some("bot"));
    pr.assert_silence();
    assert_eq!(world.journal(), ["live/dev/app v3"]);
}
