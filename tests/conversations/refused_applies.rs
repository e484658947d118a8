//! An apply that the engine refuses has changed nothing, and one that has begun is never repeated.

use crate::support::{APP, Backend, Files, World, failure_in, file, root};

const LOCK: &str = r#"{"ID": "held-by-hand", "Operation": "OperationTypeApply", "Who": "a laptop"}"#;

/// A failure that leaves the state unchanged, so the engine would accept the same plan again.
fn failing_destroy(count: u8) -> Files {
    let command = "sh $WORLD/deploy tried; echo net/http: TLS handshake timeout; exit 1";
    let code = format!(
        "resource \"terraform_data\" \"it\" {{\n  count = {count}\n  provisioner \"local-exec\" {{\n    when = destroy\n    command = \"{command}\"\n  }}\n}}"
    );
    root(APP, "v1").and(file(format!("{APP}/it.tf"), code))
}

#[test]
fn after_a_lock_the_state_is_not_held_and_the_same_plan_and_approval_apply() {
    for unit in [None, Some(file(format!("{APP}/terragrunt.hcl"), ""))] {
        let (backend, world) = (Backend::start(), World::start());
        let files = |release| unit.clone().into_iter().fold(backend.root(APP, release), Files::and);
        let first = world.open_approved(files("v2"));
        backend.stored().lock = Some(LOCK.to_owned());
        first.says("author", "/apply").assert_contains("the state is locked").assert_contains("held-by-hand");
        first.assert_status("apply", "pending: Not applied yet");
        world.open(files("v3")).planned().assert_lacks("has applied here");

        backend.stored().lock = None;
        first.says("author", "/apply").assert_contains("Applied").assert_lacks("stale");
        assert_eq!(world.journal(), [format!("{APP} v2")]);
        assert!(world.run_cli(&["audit"]).contains(r#""result":"locked""#));
    }
}

#[test]
fn a_hold_from_an_earlier_apply_outlasts_a_lock() {
    let (backend, world) = (Backend::start(), World::start());
    let first = world.open_approved(backend.root(APP, "v2"));
    first.says("author", "/apply").assert_contains("Applied");
    first.push("author", backend.root(APP, "v3"));
    first.planned();
    first.approved_by("reviewer");
    backend.stored().lock = Some(LOCK.to_owned());
    first.says("author", "/apply").assert_contains("the state is locked");
    world.open(backend.root(APP, "v4")).planned().assert_contains("#1 has applied here");
}

#[test]
fn a_lock_after_a_script_has_run_uses_the_plan_up() {
    for steps in ["run: sh $WORLD/deploy migrated, apply", "run: 'sh $WORLD/deploy migrated && tofu apply $PLANFILE'"] {
        let (backend, world) = (Backend::start(), World::builder().with_steps("apply", steps).start());
        let pr = world.open_approved(backend.root(APP, "v2"));
        backend.stored().lock = Some(LOCK.to_owned());
        pr.says("author", "/apply").assert_contains("Apply failed");
        pr.says("author", "/apply").assert_contains("The plan has been used");
        assert_eq!(world.journal(), ["migrated"]);
    }
}

#[test]
fn a_plan_that_the_engine_finds_stale_behind_terragrunt_is_made_again_and_holds_nothing() {
    let world = World::builder().with(file(format!("{APP}/terragrunt.hcl"), "")).start();
    world.apply_by_hand(APP, root(APP, "v1"));
    let first = world.open_approved(root(APP, "v2"));
    world.apply_by_hand(APP, root(APP, "by-hand"));
    first.says("author", "/apply").assert_contains("its state has been written since");
    world.open_approved(root(APP, "v3")).says("author", "/apply").assert_contains("Applied");
}

#[test]
fn neither_terragrunt_nor_a_script_repeats_a_failed_apply_or_calls_it_a_success() {
    let retries = "errors {\n  retry \"all\" {\n    retryable_errors = [\".*\"]\n    max_attempts = 3\n    sleep_interval_sec = 0\n  }\n}";
    let ignores = "errors {\n  ignore \"all\" { ignorable_errors = [\".*\"] }\n}";
    for (unit, steps) in [
        ("", "apply"),
        (ignores, "apply"),
        (retries, "env: {name: TG_NO_AUTO_RETRY, value: 'false'}, apply"),
        ("", "run: 'terragrunt apply $PLANFILE || terragrunt apply $PLANFILE'"),
    ] {
        let main = failing_destroy(1).and(file(format!("{APP}/terragrunt.hcl"), unit));
        let world = World::builder().with(main).with_steps("apply", steps).start();
        world.apply_by_hand(APP, failing_destroy(1));
        world.open_approved(failing_destroy(0)).says("author", "/apply").assert_contains("Apply failed");
        assert_eq!(world.journal(), [&format!("{APP} v1"), "tried"], "{unit} {steps}");
    }
}

#[test]
fn an_apply_that_fails_behind_a_pipe_has_failed() {
    let world = World::builder().with_steps("apply", "run: 'tofu apply $PLANFILE | cat'").start();
    world.open_approved(root(APP, "v2").and(failure_in(APP))).says("author", "/apply").assert_contains("Apply failed");
}
