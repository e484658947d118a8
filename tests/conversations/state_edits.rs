//! `import` and `state rm`, which write state and so must pass the gate.

use crate::support::{APP, DATA, Engine, Files, PROD, World, file, on_both_engines, root};

fn with_disks(dir: &str) -> Files {
    root(dir, "v1").and(file(format!("{dir}/disks.tf"), "resource \"terraform_data\" \"disk\" {\n  count = 2\n}\n"))
}

#[test]
fn state_edits_are_off_until_the_server_allows_them() {
    let world = World::start();
    let pr = world.open_draft(with_disks(APP));
    pr.says("author", "/import terraform_data.service abc").assert_contains("This server does not allow `import`");
    pr.says("author", "atlantis state rm terraform_data.service").assert_contains("This server does not allow `state`");
}

#[test]
fn an_import_is_shown_approved_and_applied_once() {
    on_both_engines(|engine| {
        let world = World::builder().engine(engine).flag("--allow-commands=all").start();
        let pr = world.open_approved(with_disks(APP));
        let shown = pr.says("author", "atlantis import 'terraform_data.disk[1]' 'disk; $(id)'");
        assert_eq!(shown.assert_contains("will be imported from disk; $(id)").results(), format!("{APP}: 1 to import"));
        pr.says("author", "/apply").assert_contains("it was given before this plan was shown");
        assert!(!world.state(APP).contains("disk"));

        pr.approved_by("reviewer");
        assert_eq!(pr.says("author", "/apply").results(), format!("{APP}: Applied: 1 imported"));
        assert!(world.state(APP).contains(r#""disk; $(id)""#));
        pr.says("author", "/apply").assert_contains("The plan has been used");
        pr.says("author", "/queue").assert_contains("it holds the state of `live/dev/app`");
        pr.assert_status("apply", "pending: Not applied yet");
        assert_eq!(pr.says("author", "/plan").results(), format!("{APP}: 2 to add"));
        world.assert_nothing_applied();
    });
}

#[test]
fn a_removal_names_every_instance_and_its_author_cannot_approve_it() {
    on_both_engines(|engine| {
        let world = World::builder().engine(engine).flag("--allow-commands=all").start();
        world.apply_by_hand(APP, with_disks(APP));
        let pr = world.open_approved(with_disks(APP));
        pr.says("maintainer", "/state rm terraform_data.typo").assert_contains("Plan failed");

        let shown = pr.says("maintainer", "/state rm terraform_data.disk");
        assert_eq!(
            shown.assert_contains("terraform_data.disk[1] will be removed").results(),
            format!("{APP}: 2 to forget")
        );
        pr.approved_by("maintainer");
        pr.says("author", "/apply").assert_contains("they gave the plan its arguments");
        pr.approved_by("reviewer");
        assert_eq!(pr.says("author", "/apply").results(), format!("{APP}: Applied: 2 forgotten"));
        assert!(world.state(APP).contains("service") && !world.state(APP).contains("disk"));
    });
}

#[test]
fn a_move_is_shown_and_approved_before_the_state_changes() {
    on_both_engines(|engine| {
        let world = World::builder().engine(engine).flag("--allow-commands=all").start();
        world.apply_by_hand(APP, with_disks(APP));
        let pr = world.open_approved(with_disks(APP).replacing("\"disk\"", "\"volume\""));
        pr.says("author", "/state mv terraform_data.typo terraform_data.volume").assert_contains("Plan failed");
        let shown = pr.says("author", "/state mv terraform_data.disk terraform_data.volume");
        assert_eq!(shown.assert_contains("terraform_data.volume[1]").results(), format!("{APP}: 2 to move"));
        pr.says("author", "/apply").assert_contains("it was given before this plan was shown");
        assert!(!world.state(APP).contains("volume"));

        pr.approved_by("reviewer");
        assert_eq!(pr.says("author", "/apply").results(), format!("{APP}: Applied: 2 moved"));
        assert_eq!(pr.says("author", "/plan").results(), format!("{APP}: No changes"));
    });
}

#[test]
fn an_edit_is_for_one_root() {
    let world = World::builder().flag("--allow-commands=all").start();
    let pr = world.open_approved(with_disks(APP).and(with_disks(DATA)));
    pr.says("author", "/state rm terraform_data.disk").assert_contains("Name one with");
}

#[test]
fn a_script_that_imports_runs_only_after_the_gate_and_never_in_prod() {
    let rules = r#"workflows: {default: {import: {steps: [{run: 'printf "%s\n" "$COMMENT_ARGS" >>$WORLD/journal'}]}}}"#;
    let world = World::builder().engine(Engine::Terraform).flag("--allow-commands=all").repos(rules).start();
    let pr = world.open_approved(root(APP, "v2").and(root(PROD, "v2")));
    pr.says("author", &format!("/import -d {PROD} a.b c")).assert_contains("applies only saved plan files");
    pr.says("author", &format!("/import -d {APP} a.b c")).assert_contains("The workflow leaves no plan file");
    world.assert_nothing_applied();
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("Applied: 1 imported").assert_contains("Not applied");
    assert_eq!(world.journal(), [r"\a\.\b,\c"]);
}
