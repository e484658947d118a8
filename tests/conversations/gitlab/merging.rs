//! The requirement `mergeable`, and each of a project's merge methods.

use serde_json::json;

use crate::support::{APP, DATA, Forge, World, file, root};

#[test]
fn mergeable_waits_for_the_projects_jobs_and_not_for_the_bots() {
    let world = World::builder().repos("repos: [{id: /.*/, apply_requirements: [mergeable]}]").start_on_gitlab();
    world.forge.records().project["only_allow_merge_if_pipeline_succeeds"] = true.into();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    world.forge.run_pipeline(&pr.head(), "refs/merge-requests/1/head", "failed");
    pr.says("author", "/apply").assert_contains("The merge request must be mergeable first");
    world.forge.run_pipeline(&pr.head(), "refs/merge-requests/1/head", "success");
    pr.says("author", "/apply").assert_contains("Applied");
}

#[test]
fn automerge_works_with_each_merge_method_while_pipelines_must_succeed() {
    for (method, squash) in [("merge", "default_off"), ("ff", "default_off"), ("ff", "always")] {
        let world = World::builder().without_approvals().flag("--automerge").start_on_gitlab();
        world.forge.records().project =
            json!({ "merge_method": method, "squash_option": squash, "only_allow_merge_if_pipeline_succeeds": true });
        let pr = world.open(root(APP, "v2"));
        pr.planned();
        pr.says("author", "/apply").assert_contains("Applied");
        pr.reply().assert_contains("plangate has merged this merge request");
        world.restart_bot();
        world.assert_inventory(&["live/dev/app current"]);
    }
}

#[test]
fn a_refused_merge_says_why() {
    for (role, reason) in [(30, "give it the role Maintainer"), (40, "needs the branch rebased on main")] {
        let world = World::builder().without_approvals().flag("--automerge").start_on_gitlab();
        world.forge.records().project["merge_method"] = "ff".into();
        world.forge.records().roles.insert("bot".into(), role);
        let pr = world.open(root(APP, "v2"));
        pr.planned();
        world.push("maintainer", "main", file("README.md", "Newer"));
        pr.says("author", "/apply").assert_contains("Applied");
        pr.reply().assert_contains(reason);
        assert!(!world.forge.is_merged(pr.number));
    }
}

#[test]
fn every_commit_of_a_fast_forward_is_applied_after_the_merge() {
    let rules = "repos: [{id: /.*/, apply_requirements: [], environments: [{name: dev, apply: after_merge}]}]";
    let world = World::builder().repos(rules).start_on_gitlab();
    world.forge.records().project["merge_method"] = "ff".into();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.push("author", root(DATA, "v1"));
    pr.planned();
    world.forge.merge(pr.number);
    world.assert_inventory(&["live/dev/app behind #1", "live/dev/data behind #1"]);
    assert_eq!(pr.says("author", "/plan").roots(), [APP, DATA]);
    pr.says("author", "/apply");
    pr.assert_success("apply");
    world.assert_inventory(&["live/dev/app current", "live/dev/data current"]);
}
