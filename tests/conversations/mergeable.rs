//! The requirement `mergeable`, which asks the forge whether it would merge.

use insta::assert_snapshot;

use crate::support::{APP, Builder, World, eventually, root};

const NOT_MERGEABLE: &str = "must be mergeable";

fn needing_mergeable() -> Builder {
    World::builder().repos("repos: [{id: /.*/, apply_requirements: [mergeable]}]")
}

#[test]
fn mergeable_waits_for_other_required_checks_and_not_for_our_own() {
    let world = needing_mergeable().start();
    world.forge.require_checks(&["plangate/plan", "plangate/apply", "ci", "test"]);
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.report_check("optional-lint", "failure");
    pr.finish_check_run("test", "SUCCESS");
    pr.says("author", "/apply").assert_contains(NOT_MERGEABLE);

    for state in ["pending", "failure"] {
        pr.report_check("ci", state);
        pr.says("author", "/apply").assert_contains(NOT_MERGEABLE);
    }
    pr.report_check("ci", "success");
    pr.finish_check_run("test", "CANCELLED");
    pr.says("author", "/apply").assert_contains(NOT_MERGEABLE);
    world.assert_nothing_applied();

    pr.finish_check_run("test", "SUCCESS");
    world.forge.fail_graphql_once("RATE_LIMITED");
    world.forge.fail_graphql_once("SERVICE_UNAVAILABLE");
    pr.says("author", "/apply").assert_contains("Applied");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_rulesets_reviews_and_conversations_count_and_a_draft_is_not_mergeable() {
    let world = needing_mergeable().flag("--allow-draft-prs").start();
    let pr = world.open_draft(root(APP, "v2"));
    pr.planned();
    pr.says("author", "/apply").assert_contains(NOT_MERGEABLE);
    pr.mark_ready();

    world.forge.require_checks(&["plangate/apply"]);
    world.forge.require_approvals(2);
    for reviewer in ["reader", "reviewer", "maintainer"] {
        pr.says("author", "/apply").assert_contains(NOT_MERGEABLE);
        pr.approved_by(reviewer);
    }
    pr.set_open_thread(true);
    pr.says("author", "/apply").assert_contains(NOT_MERGEABLE);
    world.assert_nothing_applied();

    pr.set_open_thread(false);
    pr.says("author", "/apply").assert_contains("Applied");
}

#[test]
fn a_fine_grained_token_is_named_where_it_hides_a_required_check() {
    let world = needing_mergeable().start();
    world.forge.use_a_fine_grained_token();
    world.forge.require_checks(&["plangate/apply"]);
    let (first, second) = (world.open(root(APP, "v2")), world.open(root("live/dev/other", "v1")));
    for pr in [&first, &second] {
        pr.planned();
        pr.finish_check_run("test", "SUCCESS");
    }
    first.says("author", "/apply").assert_contains("Applied");

    world.forge.require_checks(&["test"]);
    assert_snapshot!(second.says("author", "/apply"), @"
    ### Apply of `[commit]`

    | Root | Result |
    |---|---|
    | `live/dev/other` | **Not applied** |

    - The pull request must be mergeable first, and the bot cannot see whether `test` passed. A fine-grained token cannot read check runs. Have the operator give the bot a classic token, or a GitHub App with Checks: read and, for required workflows, Actions: read.
    ");
    let (_, report) = world.doctor(&["--repo=127.0.0.1/acme/infra"]);
    assert!(report.contains("ok    127.0.0.1/acme/infra") && report.contains("Members: read"), "{report}");
    assert!(
        report.contains("note  127.0.0.1/acme/infra: the requirement `mergeable` cannot see check runs"),
        "{report}"
    );
}

#[test]
fn an_unknown_state_is_asked_about_a_few_times_and_holds_up_no_later_command() {
    let world = needing_mergeable().start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    pr.assert_status("plan", "success: 1 root planned");

    world.forge.compute_mergeability_for(usize::MAX);
    pr.says("author", "/apply").assert_contains("The forge has not confirmed that the pull request is mergeable");
    pr.assert_silence();
    world.assert_nothing_applied();

    world.forge.compute_mergeability_for(3);
    pr.says("author", "/apply").assert_contains("Applied");
}

#[test]
fn an_apply_that_leaves_the_queue_waits_until_the_state_is_known() {
    let world = needing_mergeable().start();
    let (first, second) = (world.open(root(APP, "v2")), world.open(root("live/dev/other", "v1")));
    _ = (first.planned(), second.planned());
    let running = world.begin_apply(&first);
    second.comment("author", "/apply");
    eventually("the second apply is queued", || {
        second.status("apply").is_some_and(|status| status.contains("in line"))
    });

    world.forge.compute_mergeability_for(4);
    drop(running);
    first.reply().assert_contains("Applied");
    second.reply().assert_contains("Applied");
}

#[test]
fn plan_requirements_hold_back_the_plan_of_each_commit() {
    let world = World::builder().repos("repos: [{id: /.*/, plan_requirements: [approved, mergeable]}]").start();
    world.forge.require_checks(&["ci"]);
    let pr = world.open(root(APP, "v2"));
    assert_snapshot!(pr.planned(), @"
    ### Plan for `[commit]`: ❌ 1 root failed to plan

    - ⚪ **`dev`**: 1 root without a plan

    **Next:** Do what the notes below ask for, then comment `/plan` to plan `live/dev/app`.

    | Root | Environment | Add | Change | Replace | Destroy | Note |
    |---|---|--:|--:|--:|--:|---|
    | `live/dev/app` | `dev` | | | | | ❌ **Not planned** |

    - This commit needs an approving review before it is planned. Get one, then comment `/plan`.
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
