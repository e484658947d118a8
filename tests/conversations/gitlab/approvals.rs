//! Approvals that name no commit, and groups of approvers.

use insta::assert_snapshot;

use crate::support::{APP, PROD, World, root};

#[test]
fn an_approval_that_survived_a_push_must_be_given_again() {
    for version in ["18.8.0-ee", "17.6.2"] {
        let world = World::builder().start_on_gitlab();
        world.forge.records().version = version;
        let pr = world.open_approved(root(APP, "v2"));
        pr.push("author", root(APP, "v3"));
        pr.planned();
        pr.approved_by("author");
        insta::allow_duplicates!(assert_snapshot!(pr.says("author", "/apply"), @"
        ### Apply of `[commit]`

        | Root | Result |
        |---|---|
        | `live/dev/app` | **Not applied** |

        - The plan needs 1 approval and has none. The approval of `author` does not count: they opened this merge request. The approval of `reviewer` does not count: it is for another commit. GitLab keeps an earlier approval, so to approve again, choose **Revoke approval** and then **Approve**. Ask a reviewer to approve this merge request (or comment `plangate approve`). Then comment `/apply`.
        "));
        pr.approved_by("reviewer");
        pr.says("author", "/apply").assert_contains("Applied");
        assert_eq!(world.journal(), ["live/dev/app v3"]);
    }
}

#[test]
fn an_approval_whose_note_is_late_does_not_count_for_a_plan_that_came_meanwhile() {
    let world = World::builder().start_on_gitlab();
    world.forge.records().version = "17.6.2";
    let hold = world.hold_plans();
    let pr = world.open(root(APP, "v2"));
    world.forge.approve_without_note(pr.number, "reviewer");
    drop(hold);
    world.wait_for_log("a sync has failed");
    world.forge.add_system_note(pr.number, "reviewer", "approved this merge request");
    pr.planned();
    pr.says("author", "/apply").assert_contains("it was given before this plan was shown");
}

#[test]
fn a_plain_note_with_the_words_of_a_system_note_changes_nothing() {
    let world = World::builder().start_on_gitlab();
    world.forge.records().version = "17.6.2";
    let pr = world.open_approved(root(APP, "v2"));
    pr.push("author", root(APP, "v3"));
    pr.planned();
    pr.comment("reviewer", "approved this merge request");
    pr.says("author", "/apply").assert_contains("it is for another commit");
}

#[test]
fn the_pusher_of_a_push_whose_webhook_was_lost_cannot_approve() {
    let world = World::builder().flag("--log-level=debug").start_on_gitlab();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    world.wait_for_log("polled the repository");
    world.forge.without_webhooks(|| pr.push("maintainer", root(APP, "v3")));
    world.restart_bot();
    pr.planned().assert_contains("v3");
    pr.approved_by("maintainer");
    pr.says("author", "/apply").assert_contains("they pushed this commit");
}

#[test]
fn a_subgroup_or_a_top_level_group_approves_and_a_listed_group_commands() {
    let world = World::builder()
        .environments(&["{name: prod, approvals: 2, approvers: ['@acme/platform/oncall', '@sre']}"])
        .flag("--gitlab-group-allowlist=*:plan, Acme/Platform/Oncall:apply")
        .flag("--gh-team-allowlist=nobody:*")
        .start_on_gitlab();
    world.forge.set_group("acme/platform/oncall", &["reviewer"]);
    world.forge.set_group("acme/platform", &["maintainer"]);
    let pr = world.open_approved(root(PROD, "v1"));
    pr.approved_by("maintainer");
    pr.says("author", "/apply").assert_contains("no team of `author` has the permission `apply`");
    pr.says("reviewer", "/apply").assert_contains("`maintainer` does not count: they are not among these approvers");
    world.forge.set_group("sre", &["maintainer"]);
    pr.says("reviewer", "/apply").assert_contains("Applied");
}
