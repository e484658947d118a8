//! Green is judged again when the world moves, and a plan in doubt is checked before it is applied.

use crate::support::{
    APP, DATA, Files, Merge, PROD, STAGE, World, call_of_shared_module, eventually, file, resource, root, shared_module,
};

#[test]
fn a_root_that_the_base_gains_is_planned_without_a_command() {
    let world = World::builder().with(shared_module("one").and(call_of_shared_module(APP))).start();
    let pr = world.open_approved(shared_module("two"));
    pr.says("author", "/apply");
    pr.assert_success("apply");
    world.push("maintainer", "main", root(STAGE, "v1").and(call_of_shared_module(STAGE)));
    assert_eq!(pr.planned().assert_contains("planned again").roots(), [STAGE]);
    pr.assert_status("apply", "pending: Not applied yet");

    // A commit that concerns none of its roots gets no comment.
    world.push("maintainer", "main", root(DATA, "v1"));
    world.assert_inventory(&["live/dev/app ahead", "live/dev/data behind commit", "live/stage/app behind commit"]);
    pr.assert_silence();
}

#[test]
fn a_clean_plan_is_made_again_when_a_merge_changes_its_inputs() {
    let world = World::start();
    world.apply_by_hand(APP, root(APP, "v1"));
    let clean = world.open(file(format!("{APP}/notes.tf"), "# Nothing yet."));
    clean.planned().assert_contains("no changes");
    clean.assert_success("apply");
    let other = world.open(root(APP, "v2"));
    other.planned();
    other.merge(Merge::Squash);
    clean.planned().assert_contains("1 to replace");
    clean.assert_status("apply", "pending: Not applied yet");
}

#[test]
fn a_pull_request_whose_change_is_undone_after_an_unlock_is_no_longer_green() {
    let world = World::start();
    let first = world.open_approved(resource(APP, "first"));
    first.says("author", "/apply");
    first.says("author", "/unlock");
    first.assert_success("apply");
    let second = world.open_approved(root(APP, "v2"));
    second.says("author", "/apply").assert_contains("1 destroyed");
    first.planned().assert_contains("1 to add");
    first.assert_status("apply", "pending: Not applied yet");
}

#[test]
fn pull_requests_with_one_head_show_the_worst_status() {
    let world = World::start();
    let first = world.open(root(APP, "v2"));
    first.planned();
    let twin = world.open_twin(&first);
    twin.planned();
    twin.says("reviewer", &format!("/skip -d {APP}"));
    first.assert_status("apply", "pending: #1: Not applied yet");
    first.close();
    twin.assert_status("apply", "success: 1 of 1 root skipped and not applied");
}

/// Only a plan can tell that this root reads `config/size.txt`.
fn reads_an_untraced_file() -> Files {
    let resource = "resource \"terraform_data\" \"size\" {\n  input = file(file(\"$WORLD/where\"))\n}";
    root(PROD, "v1").and(file(format!("{PROD}/size.tf"), resource)).and(file("config/size.txt", "small"))
}

#[test]
fn a_plan_in_doubt_is_applied_as_reviewed_if_a_new_one_is_the_same_and_is_otherwise_stale() {
    let world = World::builder().with(reads_an_untraced_file()).start();
    std::fs::write(world.path("where"), "../../../config/size.txt").unwrap();
    let pr = world.open_approved(root(PROD, "v2"));
    world.push("maintainer", "main", file("config/other.txt", "unread"));
    pr.says("author", "/apply").assert_contains("Applied").assert_lacks("stale");

    pr.push("author", root(PROD, "v3"));
    pr.planned();
    pr.approved_by("reviewer");
    world.push("maintainer", "main", file("config/size.txt", "large"));
    pr.says("author", "/apply").assert_contains("the base branch has changed other files, and a new plan differs");
    assert_eq!(world.journal(), ["live/prod/app v2"]);
}

#[test]
fn a_root_that_starts_to_call_the_changed_module_during_its_apply_is_planned_again() {
    let world = World::builder().with(shared_module("v1")).start();
    let pr = world.open_approved(root(APP, "v2").and(shared_module("v2")));
    let applying = world.begin_apply(&pr);
    world.push("maintainer", "main", call_of_shared_module(APP));
    eventually("the recheck", || world.bot().logged("handled an event").len() >= 3);
    drop(applying);
    pr.reply().assert_contains("Applied: 1 added");
    pr.planned().assert_contains("module.shared");
    eventually("apply is pending", || pr.status("apply").is_some_and(|status| status.starts_with("pending")));
}
