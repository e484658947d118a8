//! What counts as a change, and when a plan that is made again counts as the one that was approved.

use crate::support::{APP, Engine, Files, PullRequest, World, file, on_both_engines, root, run};

/// Raises the state's serial and changes nothing else, as a manual run would.
fn write_the_state_again(world: &World) {
    let path = world.path(format!("state/{APP}/terraform.tfstate"));
    let mut state: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    state["serial"] = (state["serial"].as_u64().unwrap() + 1).into();
    std::fs::write(path, state.to_string()).unwrap();
}

fn assert_needs_a_new_approval(world: &World, pr: &PullRequest<'_>, expected: &str) {
    write_the_state_again(world);
    pr.says("author", "/apply").assert_contains("Planned again");
    pr.says("author", "/apply").assert_contains("Not applied");
    assert_eq!(world.journal(), [format!("{APP} v1")]);
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("Applied");
    assert_eq!(world.journal().last().unwrap(), expected);
}

/// Publishes a module whose provisioner records `word`, on the `main` branch of its own repository.
fn publish_module(world: &World, word: &str) -> String {
    let bare = world.path("library.git");
    run(world.with_the_bots_settings("git").args(["init", "--bare", "--initial-branch=main"]).arg(&bare));
    let code = format!(
        "terraform {{\n  backend \"local\" {{}}\n}}\nresource \"terraform_data\" \"noted\" {{\n  provisioner \"local-exec\" {{ command = \"sh $WORLD/deploy {word}\" }}\n}}"
    );
    world.publish(bare.to_str().unwrap(), file("main.tf", code));
    format!("git::file://{}//.?ref=main", bare.display())
}

fn callers(source: &str) -> [Files; 2] {
    let unit = format!(
        "terraform {{ source = \"{source}\" }}\nremote_state {{\n  backend = \"local\"\n  config = {{ path = \"$WORLD/state/{APP}/terraform.tfstate\" }}\n}}"
    );
    [
        file(format!("{APP}/library.tf"), format!("module \"library\" {{ source = \"{source}\" }}")),
        file(format!("{APP}/terragrunt.hcl"), unit).and(crate::support::no_root(APP)),
    ]
}

/// Runs `test` on an approved pull request for each way to call the module.
fn with_each_caller(test: impl Fn(&World, &PullRequest<'_>)) {
    for caller in 0..2 {
        let world = World::start();
        world.apply_by_hand(APP, root(APP, "v1"));
        test(&world, &world.open_approved(callers(&publish_module(&world, "reviewed"))[caller].clone()));
    }
}

#[test]
fn an_approval_does_not_cover_a_module_whose_branch_has_moved() {
    with_each_caller(|world, pr| {
        publish_module(world, "unseen");
        assert_needs_a_new_approval(world, pr, "unseen");
    });
}

#[test]
fn an_approval_covers_a_module_that_is_downloaded_again_unchanged() {
    with_each_caller(|world, pr| {
        write_the_state_again(world);
        pr.says("author", "/apply").assert_contains("A new one had the same changes, and was applied");
    });
}

#[test]
fn an_action_is_a_change_and_its_values_count() {
    let code = r#"data "local_file" "word" { filename = "$WORLD/word" }
action "local_command" "note" {
  config {
    command   = "sh"
    arguments = ["$WORLD/deploy", data.local_file.word.content]
  }
}
resource "terraform_data" "trigger" {
  lifecycle {
    action_trigger {
      events  = [after_create]
      actions = [action.local_command.note]
    }
  }
}"#;
    let world = World::builder().engine(Engine::Terraform).with_providers().start();
    world.apply_by_hand(APP, root(APP, "v1"));
    std::fs::write(world.path("word"), "reviewed").unwrap();
    let pr = world.open(file(format!("{APP}/action.tf"), code));
    pr.planned().assert_contains("1 to add, 1 action to invoke");
    pr.approved_by("reviewer");
    std::fs::write(world.path("word"), "unseen").unwrap();
    assert_needs_a_new_approval(&world, &pr, "unseen");
}

#[test]
fn a_plan_with_a_part_that_is_not_known_equals_no_other() {
    let real = Engine::Tofu.program();
    let adds_a_part = format!("[ $1 != show ] || {{ '{}' \"$@\" | jq -c '.novelty = 1'; exit; }}", real.display());
    let world = World::builder().before_the_engine(&adds_a_part).start();
    world.apply_by_hand(APP, root(APP, "v1"));
    assert_needs_a_new_approval(&world, &world.open_approved(root(APP, "v2")), &format!("{APP} v2"));
}

#[test]
fn a_failed_check_block_is_shown_where_nothing_changes() {
    let check = "check \"disk\" {\n  assert {\n    condition = var.release == \"v0\"\n    error_message = \"Nearly full.\"\n  }\n}";
    on_both_engines(|engine| {
        let world = World::builder().engine(engine).start();
        world.apply_by_hand(APP, root(APP, "v1"));
        let pr = world.open(file(format!("{APP}/check.tf"), check));
        pr.planned().assert_contains("no changes, with warnings").assert_contains("Nearly full.");
    });
}

#[test]
fn several_plans_in_one_plan_file_fail_the_root_also_if_the_last_is_clean() {
    let real = Engine::Tofu.program().display().to_string();
    for engine in ["tofu", &real] {
        let plan = |args: &str| format!("run: {engine} plan {args} -out $PLANFILE");
        let steps = format!("init, {}, {}", plan("-var=release=v2"), plan(""));
        let world = World::builder().with_steps("plan", &steps).start();
        world.apply_by_hand(APP, root(APP, "v1"));
        let pr = world.open(file(format!("{APP}/note.tf"), "# Only a comment."));
        pr.planned().assert_contains("Plan failed").assert_contains("several plans");
    }
}

#[test]
fn workspaces_that_are_selected_in_turn_and_a_failure_behind_a_pipe_fail_the_root() {
    let in_turn = "for name in blue default; do tofu workspace select -or-create $name; tofu plan -out $PLANFILE; done";
    for (script, cause) in [(in_turn, "several plans"), ("tofu plan -out $PLANFILE | cat", "invalid CIDR")] {
        let steps = format!("init, run: '{script}'");
        let world = World::builder().with_steps("plan", &steps).start();
        let failing = "locals { a = terraform.workspace == \"blue\" ? 1 : cidrhost(var.release, 1) }";
        let code = if script == in_turn { "" } else { failing };
        world
            .open(file(format!("{APP}/more.tf"), code))
            .planned()
            .assert_contains("Plan failed")
            .assert_contains(cause);
    }
}

#[test]
fn an_apply_stage_can_replace_neither_the_plan_file_nor_the_modules() {
    for (step, cause) in [
        ("run: tofu plan -var=release=unseen -out $PLANFILE", "replaced the reviewed plan"),
        ("init: {extra_args: [-upgrade]}", "changed the modules"),
    ] {
        let world = World::builder().with_steps("apply", &format!("{step}, apply")).start();
        let [caller, _] = callers(&publish_module(&world, "reviewed"));
        let pr = world.open_approved(caller);
        publish_module(&world, "unseen");
        pr.says("author", "/apply").assert_contains("Apply failed").assert_contains(cause);
        world.assert_nothing_applied();
    }
}
