//! What arguments and variables may do to a plan, and what they may not.

use insta::assert_snapshot;

use crate::support::{APP, World, file, on_both_engines, root};

#[test]
fn arguments_cannot_exempt_a_root_from_approval() {
    let world = World::start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();

    assert_snapshot!(pr.says("author", "/plan -- -destroy").results(), @"live/dev/app: No counts");
    pr.assert_status("apply", "pending: Not applied yet");
    pr.says("author", "/apply").assert_contains("needs 1 approval");
}

#[test]
fn the_apply_gets_the_variables_that_the_plan_got() {
    on_both_engines(|engine| {
        let world = World::builder().engine(engine).start();
        let variables = "variable \"untyped\" {}\nvariable \"token\" {\n  ephemeral = true\n}\n";
        let values = "untyped = true ? [\"a\"] : []\nrelease = \"from-file\"\n";
        let files = file("live/dev/app/more.tf", variables).and(file("live/dev/app/terraform.tfvars", values));
        let pr = world.open(root(APP, "v2").and(files));
        pr.planned();

        pr.says("author", "/plan -- -var token=x -var release=from-comment");
        pr.approved_by("reviewer");
        pr.says("author", "/apply");
        assert_eq!(world.journal(), ["live/dev/app from-comment"]);
    });
}

#[test]
fn a_warning_that_reads_like_an_error_fails_no_plan() {
    let check = r#"check "site" {
      assert {
        condition     = var.release == "never"
        error_message = "Error: the site is down"
      }
    }
    "#;
    let world = World::start();
    let pr = world.open(root(APP, "v2").and(file("live/dev/app/check.tf", check)));
    assert_snapshot!(pr.planned().results(), @"live/dev/app: 1 to add");
}

#[test]
fn a_draft_that_was_planned_in_part_is_planned_whole_once_it_is_ready() {
    let world = World::start();
    let pr = world.open_draft(root(APP, "v2").and(root("live/dev/other", "v2")));
    pr.says("author", "/plan -d live/dev/app");
    pr.mark_ready();
    pr.reply().assert_contains("live/dev/other");
}
