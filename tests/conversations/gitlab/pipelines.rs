//! Statuses, which are jobs of the merge request's pipeline.

use serde_json::json;

use crate::support::{APP, GitLab, World, eventually, root};

const PENDING: &str = "pending: Not finished yet: see the comments, or comment /plan if there are none";

#[track_caller]
fn assert_pipelines(world: &World<GitLab>, expected: &[&str]) {
    eventually(&format!("the pipelines are {expected:?}"), || world.forge.pipelines() == expected);
}

#[test]
fn statuses_follow_a_pipeline_that_starts_later_and_leave_none_running() {
    for (reference, source) in [("refs/merge-requests/1/head", "merge_request_event"), ("change-1", "push")] {
        let world = World::builder().without_approvals().start_on_gitlab();
        let pr = world.open(root(APP, "v2"));
        pr.planned();
        pr.assert_status("plan", "success: 1 root planned");
        assert_pipelines(&world, &["external running"]);

        world.forge.run_pipeline(&pr.head(), reference, "success");
        assert_pipelines(&world, &["external canceled", &format!("{source} running")]);
        pr.assert_status("plan", "success: 1 root planned");
        pr.says("author", "/apply");
        assert_pipelines(&world, &["external canceled", &format!("{source} success")]);
    }
}

#[test]
fn statuses_join_a_merged_results_pipeline_only_while_it_is_for_the_head() {
    let world = World::builder().without_approvals().start_on_gitlab();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    let head = pr.head();
    let merge = world.forge.records().git(&[
        "commit-tree",
        &format!("{head}^{{tree}}"),
        "-p",
        "main",
        "-p",
        &head,
        "-m",
        "Merge",
    ]);
    let id =
        world.forge.without_webhooks(|| world.forge.run_pipeline(&merge, "refs/merge-requests/1/merge", "success"));
    let pipeline = world.forge.records().pipelines[id as usize - 1].to_json();
    world.forge.change(pr.number, "update", &json!({ "head_pipeline": pipeline }));
    assert_pipelines(&world, &["external canceled", "merge_request_event running"]);

    pr.push("author", root(APP, "v3"));
    pr.planned();
    assert_pipelines(&world, &["external canceled", "merge_request_event canceled", "external running"]);
}

#[test]
fn no_pipeline_is_left_running_by_a_push_a_closing_or_a_merge() {
    let world = World::builder().without_approvals().start_on_gitlab();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.assert_status("apply", PENDING);
    pr.push("author", root(APP, "v3"));
    pr.planned();
    assert_pipelines(&world, &["external canceled", "external running"]);

    pr.close();
    assert_pipelines(&world, &["external canceled", "external canceled"]);
    world.forge.change(pr.number, "reopen", &json!({ "state": "opened" }));
    pr.planned();
    pr.assert_status("apply", PENDING);

    world.forge.merge(pr.number);
    pr.assert_status("apply", "canceled: Nothing is under way: the latest plan comment says what is left");
    pr.says("author", "/apply");
    assert_pipelines(&world, &["external canceled", "external success"]);
}

#[test]
fn drafts_and_forks_wait_for_their_flags() {
    let world = World::builder().without_approvals().start_on_gitlab();
    let draft = world.open_like(json!({ "draft": true }), root(APP, "v2"));
    draft.assert_silence();
    world.forge.change(draft.number, "update", &json!({ "draft": false }));
    draft.planned();

    let fork = world.open_like(json!({ "source_project_id": 8, "source_branch": "main" }), root(APP, "v3"));
    fork.says("maintainer", "/plan").assert_contains("does not plan merge requests from forks");
    world.set_bot_env("PLANGATE_ALLOW_FORK_PRS", "true");
    // The start plans what the flag now allows, so a `/plan` here would race with that.
    world.restart_bot();
    fork.planned().assert_contains("v3");
    fork.assert_success("plan");
    assert_eq!(world.forge.records().pipelines.last().unwrap().reference, "refs/merge-requests/2/head");
}

#[test]
fn a_merge_request_that_nothing_has_planned_keeps_its_pipeline_running() {
    let world = World::builder().without_approvals().flag("--disable-autoplan").start_on_gitlab();
    world.open(root(APP, "v2")).assert_status("apply", PENDING);
}

#[test]
fn a_restart_finds_the_pipeline_whose_webhook_was_lost() {
    let world = World::builder().without_approvals().start_on_gitlab();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    assert_pipelines(&world, &["external running"]);
    world.forge.without_webhooks(|| world.forge.run_pipeline(&pr.head(), "change-1", "success"));
    world.restart_bot();
    assert_pipelines(&world, &["external canceled", "push running"]);
}
