//! The top of the latest plan comment and the `approval` status, which follow reviews, pushes and applies.

use insta::assert_snapshot;

use crate::support::{APP, PROD, STAGE, Verdict, World, file, root, root_that_runs_the_runbook, runbook};

const UNAPPROVED: &str = "pending: A plan is still to be made or approved: see the comment";

#[test]
fn a_review_that_another_event_follows_at_once_counts_also_during_a_plan() {
    let world = World::start();
    let pr = world.open_approved(root(APP, "v2"));
    pr.assert_success("approval");
    let hold = world.hold_plans();
    pr.comment("author", "/plan");
    world.wait_for_a_held_plan();
    pr.changes_requested_by("maintainer");
    pr.retitle();
    pr.says_meanwhile("author", "/help", "### Commands");
    drop(hold);
    pr.planned();
    pr.assert_success("plan");
    pr.wait_for_top("Changes are requested by `maintainer`");
    assert!(pr.status("approval").unwrap().starts_with("pending"));
}

#[test]
fn the_top_follows_a_change_through_its_environments() {
    let world = World::builder()
        .environments(&["{name: prod, approvals: 2, after: [stage]}", "{name: stage, after: [dev]}", "{name: dev}"])
        .start();
    let pr = world.open(root(APP, "v2").and(root(STAGE, "v2")).and(root(PROD, "v2")));
    assert_snapshot!(pr.planned(), @"
    ### Plan for `[commit]`: 3 to add in 3 roots

    - 👀 **`dev`**: 1 root planned · needs 1 approval
    - 👀 **`stage`**: 1 root planned · needs 1 approval · comes after `dev`
    - 👀 **`prod`**: 1 root planned · needs 2 approvals · comes after `stage`

    **Next:** Ask the reviewers of `dev`, `stage` and `prod` to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply`.

    | Root | Environment | Add | Change | Replace | Destroy |
    |---|---|--:|--:|--:|--:|
    | `live/dev/app` | `dev` | 1 | | | |
    | `live/prod/app` | `prod` | 1 | | | |
    | `live/stage/app` | `stage` | 1 | | | |
    ");
    pr.assert_status("approval", UNAPPROVED);

    pr.approved_by("reviewer");
    assert_snapshot!(pr.wait_for_top("has that of `reviewer`"), @"
    ### Plan for `[commit]`: 3 to add in 3 roots

    - 🟢 **`dev`**: 1 root planned · approved by `reviewer`
    - 🟢 **`stage`**: 1 root planned · approved by `reviewer` · comes after `dev`
    - 👀 **`prod`**: 1 root planned · needs 2 approvals, has that of `reviewer` · comes after `stage`

    **Next:** To apply, comment `/apply --when-ready`, which applies each plan as soon as it may be applied.

    | Root | Environment | Add | Change | Replace | Destroy |
    |---|---|--:|--:|--:|--:|
    | `live/dev/app` | `dev` | 1 | | | |
    | `live/prod/app` | `prod` | 1 | | | |
    | `live/stage/app` | `stage` | 1 | | | |
    ");
    pr.says("author", "/apply");
    assert_snapshot!(pr.wait_for_top("**`stage`**: 1 root applied"), @"
    ### Plan for `[commit]`: 3 to add in 3 roots

    - ✅ **`dev`**: 1 root applied
    - ✅ **`stage`**: 1 root applied
    - 👀 **`prod`**: 1 root planned · needs 2 approvals, has that of `reviewer`

    **Next:** Ask a reviewer to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply`.

    | Root | Environment | Add | Change | Replace | Destroy |
    |---|---|--:|--:|--:|--:|
    | `live/dev/app` | `dev` | 1 | | | |
    | `live/prod/app` | `prod` | 1 | | | |
    | `live/stage/app` | `stage` | 1 | | | |
    ");

    let review = pr.approved_by("maintainer");
    pr.assert_success("approval");
    pr.dismiss(review);
    pr.assert_status("approval", UNAPPROVED);
    pr.approved_by("maintainer");
    pr.says("author", "/apply");
    pr.wait_for_top("Everything is applied. Merge this pull request.").assert_contains("terraform_data.service");
}

#[test]
fn a_push_that_cannot_matter_keeps_the_approval_and_the_comment() {
    let world = World::start();
    let pr = world.open_approved(root(PROD, "v2"));
    pr.push("author", file("README.md", "A typo less."));
    pr.assert_success("approval");
    pr.wait_for_top("approved by `reviewer`").assert_contains(&format!("Plan for `{}`", &pr.head()[..7]));
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/prod/app v2"]);
}

#[test]
fn a_provisioner_runs_in_the_files_that_were_approved() {
    let world = World::start();
    let pr = world.open_approved(root_that_runs_the_runbook(PROD).and(runbook("reviewed")));
    pr.push("author", runbook("unreviewed"));
    pr.assert_success("approval");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["reviewed"]);
}

#[test]
fn whoever_pushed_before_the_opening_cannot_approve() {
    let world = World::start();
    world.push("reviewer", "change-1", root(PROD, "v2"));
    let pr = world.pull_request(crate::support::Forge::open(&world.forge, "change-1", "main"), "change-1");
    pr.planned();
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("they pushed this commit");
}

#[test]
fn a_command_works_as_the_text_of_a_review() {
    let world = World::start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    world.forge.review_with_text(pr.number, "reviewer", Verdict::Approve, Some("/apply\n\nLooks right."));
    pr.reply().assert_contains("Applied");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_command_works_as_the_text_of_each_kind_of_review_on_gitea() {
    let world = World::builder().start_on_gitea();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    for (event, command, answer) in [
        ("COMMENT", "/help", "### Commands"),
        ("REQUEST_CHANGES", "/apply", "Changes are requested"),
        ("APPROVED", "/apply", "Applied"),
    ] {
        world.forge.review_with_text(pr.number, "reviewer", event, command);
        pr.reply().assert_contains(answer);
    }
}

#[test]
fn approve_in_a_review_is_for_that_reviews_commit() {
    let world = World::start();
    let pr = world.open(root(PROD, "v2"));
    pr.planned();
    let reviewed = pr.head();
    pr.push("author", root(PROD, "v3"));
    pr.planned();
    world.forge.comment_in_review_of(pr.number, "reviewer", &reviewed, "/approve");
    pr.reply().assert_contains("it is for another commit");
    pr.says("author", "/apply").assert_contains("Not applied");
}

#[test]
fn deleting_an_approve_comment_turns_the_status_pending() {
    let world = World::builder().environments(&["{name: prod, apply: on_merge}"]).start();
    let pr = world.open(root(PROD, "v2"));
    pr.planned();
    let comment = pr.comment("reviewer", "/approve");
    pr.reply().assert_contains("merge next");
    pr.assert_success("approval");
    pr.delete_comment(comment);
    pr.assert_status("approval", UNAPPROVED);
}
