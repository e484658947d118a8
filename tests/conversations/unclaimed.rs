//! Changed files that no root reads, and projects that have no directory.

use insta::assert_snapshot;

use crate::support::{APP, DATA, World, atlantis_yaml, file, no_root, root};

const VALUES: &str = "variables/prod/app.tfvars";
const PENDING: &str = "pending: 1 file in no plan: see the comment";

#[test]
fn values_that_no_root_reads_keep_apply_pending_until_an_approver_skips_them() {
    let world = World::builder().environments(&["{name: prod, approvers: [reviewer]}"]).start();
    let pr = world.open(file(VALUES, "release = \"v2\""));
    assert_snapshot!(pr.reply().in_full(), @"**No root is known to read `variables/prod/app.tfvars`**, so no plan covers that change and the `apply` status stays pending. Comment `/plan -d DIR` with the root that uses it, adding `-- -var-file=PATH` for values. To merge without applying it, comment `/skip -d variables/prod/app.tfvars`.");
    pr.assert_status("apply", PENDING);
    pr.says("author", "/apply").assert_contains(VALUES);
    pr.says("author", "/skip -d variables").assert_contains("takes an approver");
    pr.says("reviewer", "/skip -d variables").assert_contains("may merge with `variables/prod/app.tfvars`");
    pr.assert_status("apply", "success: No root is affected");
    assert!(world.run_cli(&["audit"]).contains(VALUES));

    pr.push("author", file(VALUES, "release = \"v3\""));
    pr.reply().assert_contains(VALUES);
    pr.assert_status("apply", PENDING);
}

#[test]
fn naming_the_root_that_uses_the_values_resolves_them_for_as_long_as_it_stays() {
    let world = World::start();
    let pr = world.open(file(VALUES, "release = \"v2\"").and(file("variables/other.tfvars", "")));
    pr.reply();
    let plan = format!("/plan -d {APP} -- -var-file=../../../{VALUES}");
    pr.says("author", &plan).assert_contains("read `variables/other.tfvars`**");
    pr.says("author", "/unlock");
    pr.assert_status("apply", "pending: 2 files in no plan: see the comment");

    pr.says("author", &plan);
    pr.approved_by("reviewer");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
    pr.assert_status("apply", PENDING);
    pr.says("author", "/skip -d variables/other.tfvars");
    pr.assert_status("apply", "success: 1 root applied or without changes");
}

#[test]
fn a_plan_that_cannot_be_for_the_values_does_not_resolve_them() {
    let world = World::builder().with(root(DATA, "v1")).start();
    let pr = world.open(root(APP, "v2").and(file(VALUES, "")).and(file("variables/small.tfvars", "")));
    pr.planned();
    pr.says("author", "/plan -d live/dev/app").assert_contains("2 files in no plan");
    pr.says("author", "/plan -d live/dev/data")
        .assert_contains("No root is known to read `variables/prod/app.tfvars`**")
        .assert_contains("named `live/dev/data` as the root of `variables/small.tfvars`");
}

#[test]
fn automerge_waits_for_unclaimed_values() {
    let world = World::builder().flag("--automerge").start();
    let pr = world.open_approved(root(APP, "v2").and(file(VALUES, "")));
    pr.says("author", "/apply").assert_contains("Applied");
    pr.assert_status("apply", PENDING);
    pr.assert_silence();
    assert_eq!(pr.merged_by_the_bot(), None);
}

#[test]
fn a_file_that_an_open_root_may_read_is_named_with_it() {
    let world = World::builder().with(file("script/main.tf", "data \"external\" \"accounts\" {}")).start();
    let pr = world.open(root(APP, "v2").and(file("accounts.txt", "")).and(file("docs/guide.md", "")));
    pr.planned().assert_contains("whether `accounts.txt` is read by `script`").assert_lacks("guide.md");
}

#[test]
fn a_project_whose_directory_never_existed_fails_and_one_that_was_deleted_does_not() {
    let projects = atlantis_yaml(&format!("projects: [{{dir: {APP}}}, {{dir: former}}, {{dir: qeueu}}]"));
    let world = World::builder().with(projects.and(root("former", "v1"))).start();
    world.push("maintainer", "main", no_root("former"));
    let pr = world.open(root(APP, "v2"));
    assert_eq!(pr.planned().roots(), [APP]);
    pr.push("author", root("queue", "v1"));
    pr.planned().assert_contains("There is no directory qeueu").assert_contains("1 to add").assert_lacks("former");
    pr.assert_status("plan", "failure: 1 root failed to plan: see the comment");

    let added = world.open(atlantis_yaml(&format!("projects: [{{dir: {APP}}}, {{dir: former}}, {{dir: cahce}}]")));
    added.planned().assert_contains("There is no directory cahce");
}
