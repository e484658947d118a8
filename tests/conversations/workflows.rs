//! Custom workflows and pre-workflow hooks, and the guarantees that hold through them.

use crate::support::{APP, Files, PROD, WEBHOOK_SECRET, World, atlantis_yaml, file, no_root, root};

/// Every root under `live/` takes the workflow with these stages.
fn workflow(stages: &str) -> Files {
    let stages = stages.replace('\n', "\n    ");
    atlantis_yaml(&format!("projects: [{{dir: 'live/*/*', workflow: own}}]\nworkflows:\n  own:{stages}\n"))
}

fn world_with(files: Files) -> World {
    World::builder().with_custom_workflows().with(files).start()
}

#[test]
fn extra_args_reach_the_engine_with_the_variables_of_earlier_steps() {
    let world = world_with(workflow(
        r#"
plan:
  steps:
  - env: {name: FIXED, value: one}
  - env: {name: COMPUTED, command: 'echo "$FIXED-two"'}
  - multienv: echo 'A=three,B="four,five"'
  - init
  - plan: {extra_args: [-var, 'release=$COMPUTED-${A}-$B']}
apply:
  steps:
  - run: echo "before, with ${FIXED:-nothing}" >>$WORLD/journal
  - apply: {extra_args: [-parallelism=1]}
  - run: echo after >>$WORLD/journal"#,
    ));
    let pr = world.open_approved(root(APP, "v2"));
    pr.says("author", "/apply").assert_contains("Applied: 1 added");
    assert_eq!(world.journal(), ["before, with nothing", "live/dev/app one-two-three-four,five", "after"]);
}

#[test]
fn steps_get_atlantiss_variables_and_none_of_the_bots_secrets() {
    let world = world_with(atlantis_yaml(
        "
projects: [{name: app, dir: live/dev/app, workspace: blue, workflow: own}]
workflows:
  own:
    plan: {steps: [init, plan, run: env >$WORLD/plan, run: 'test -s $PLANFILE && test $DIR = $(pwd)']}
    apply: {steps: [run: env >$WORLD/apply, apply]}",
    ));
    let pr = world.open(root(APP, "v2"));
    pr.planned().assert_contains("1 to add");
    pr.says("maintainer", "/plan -- -var=release=v3");
    pr.approved_by("reviewer");
    pr.says("reviewer", "/apply").assert_contains("Applied");

    let head = format!("HEAD_COMMIT={}", pr.head());
    let common = "BASE_BRANCH_NAME=main BASE_REPO_OWNER=acme BASE_REPO_NAME=infra HEAD_BRANCH_NAME=change-1 \
        HEAD_REPO_OWNER=acme HEAD_REPO_NAME=infra PULL_AUTHOR=author PULL_NUM=1 \
        PULL_URL=https://github.test/acme/infra/pull/1 PROJECT_NAME=app REPO_REL_DIR=live/dev/app WORKSPACE=blue \
        ATLANTIS_TERRAFORM_DISTRIBUTION=tofu";
    let of_the_plan = r"USER_NAME=maintainer COMMENT_ARGS=\-\v\a\r\=\r\e\l\e\a\s\e\=\v\3";
    for (stage, own) in [("plan", of_the_plan), ("apply", "USER_NAME=reviewer")] {
        let seen = world.read(stage);
        for variable in common.split(' ').chain(own.split(' ')).chain([head.as_str()]) {
            assert!(seen.lines().any(|line| line == variable), "{stage} lacks {variable}:\n{seen}");
        }
        assert_has_no_secret(&world, &seen);
    }
}

#[track_caller]
fn assert_has_no_secret(world: &World, seen: &str) {
    assert!(seen.contains("PULL_NUM="), "this is not a step's environment:\n{seen}");
    assert!(!seen.contains(WEBHOOK_SECRET) && !seen.contains(world.forge.token()), "{seen}");
    assert!(!seen.lines().any(|line| line.starts_with("PLANGATE_")), "{seen}");
}

#[test]
fn output_filters_decide_what_the_comment_shows_in_both_stages() {
    let world = world_with(workflow(
        r#"
plan:
  steps:
  - init
  - plan
  - &plain {run: echo in-plain-sight}
  - &hidden {run: {command: echo kept-quiet, output: hide}}
  - &stripped {run: {command: 'printf "noise\na: Refreshing state...\nthe-rest\n"', output: strip_refreshing}}
  - &redacted {run: {command: 'echo "token=hunter2;"', output: [{filter_regex: '(token=)\w+(;)'}]}}
  - &named {multienv: {command: echo COLOUR=magenta, output: show}}
apply:
  steps: [apply, *plain, *hidden, *stripped, *redacted, *named]"#,
    ));
    let pr = world.open(root(APP, "v2"));
    let planned = pr.planned();
    pr.approved_by("reviewer");
    for reply in [planned, pr.says("author", "/apply")] {
        for shown in ["in-plain-sight", "the-rest", "token=<redacted>;", "COLOUR"] {
            reply.assert_contains(shown);
        }
        for hidden in ["kept-quiet", "noise", "hunter2", "magenta"] {
            reply.assert_lacks(hidden);
        }
    }
}

#[test]
fn a_failed_step_shows_its_hidden_output_and_ends_the_stage() {
    let failing = "{run: {command: 'echo the-cause; exit 3', output: hide}}";
    let world = world_with(workflow(&format!("\napply: {{steps: [{failing}, apply]}}")));
    let pr = world.open_approved(root(APP, "v2"));
    pr.says("author", "/apply")
        .assert_contains("Apply failed")
        .assert_contains("the-cause\nThe step exited with code 3.");

    pr.push("author", workflow(&format!("\nplan: {{steps: [init, plan, {failing}, run: touch $WORLD/went-on]}}")));
    pr.planned().assert_contains("Plan failed").assert_contains("the-cause\nThe step exited with code 3.");
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("Not applied");
    assert!(!world.path("went-on").exists());
    world.assert_nothing_applied();
}

#[test]
fn a_workflow_of_run_steps_applies_its_saved_plan_once() {
    let stages = workflow(
        "
plan:
  steps:
  - run: tofu init -input=false
  - run: tofu plan -input=false -var release=$(cat $WORLD/release) -out $PLANFILE
apply:
  steps:
  - run: echo applying >>$WORLD/journal; tofu apply $PLANFILE",
    );
    let world = World::builder().with_custom_workflows().with(stages).server_files(file("release", "reviewed")).start();
    let pr = world.open(root(PROD, "v2"));
    assert_eq!(pr.planned().assert_lacks("no plan file").results(), "live/prod/app: 1 to add");
    pr.approved_by("reviewer");
    std::fs::write(world.path("release"), "changed-since").unwrap();

    assert_eq!(pr.says("author", "/apply").results(), "live/prod/app: Applied: 1 added");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["applying", "live/prod/app reviewed"]);
}

#[test]
fn a_workflow_with_no_plan_file_says_so_and_is_refused_in_prod() {
    let world = world_with(workflow(
        "
plan: {steps: [run: tofu init && tofu plan -no-color]}
apply: {steps: [run: tofu init && tofu apply -auto-approve]}",
    ));
    let pr = world.open(root(APP, "v2").and(root(PROD, "v2")));
    pr.planned().assert_contains("2 to add").assert_contains("**The workflow leaves no plan file for its apply**");
    pr.approved_by("reviewer");

    pr.says("author", "/apply").assert_contains("applies only saved plan files");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_protected_root_takes_its_workflow_from_the_default_branch() {
    let announcing = |words: &str| {
        workflow(&format!(
            "
plan: {{steps: [init, plan, run: echo $REPO_REL_DIR planned {words}]}}
apply: {{steps: [run: echo $REPO_REL_DIR {words} >>$WORLD/journal, apply]}}"
        ))
    };
    let world = world_with(root(PROD, "v1").and(announcing("as-merged")));
    let pr = world.open(root(APP, "v2").and(root(PROD, "v2")).and(announcing("as-proposed")));
    pr.planned().assert_contains("live/dev/app planned as-proposed").assert_contains("live/prod/app planned as-merged");

    pr.approved_by("reviewer");
    pr.says("author", "/apply");
    assert_eq!(
        world.journal(),
        ["live/dev/app as-proposed", "live/dev/app v2", "live/prod/app as-merged", "live/prod/app v2"]
    );
}

#[test]
fn a_protected_root_waits_until_its_workflow_is_merged() {
    let world = world_with(root(PROD, "v1"));
    let pr = world.open(root(PROD, "v2").and(workflow("\nplan: {steps: [run: touch $WORLD/ran]}")));
    pr.reply().assert_contains("its workflow `own` is not on the default branch");
    pr.assert_status("plan", "failure: Nothing could be planned: see the comment");
    assert!(!world.path("ran").exists());
}

#[test]
fn the_server_decides_which_workflows_there_are() {
    let rules = "
repos: [{id: /.*/, workflow: usual, allowed_overrides: [workflow], allowed_workflows: [offered]}]
workflows:
  usual: {plan: {steps: [init, plan, run: echo the-usual-way]}}
  offered: {plan: {steps: [init, plan, run: echo the-offered-way]}}
  reserved: {}";
    let world = World::builder().repos(rules).start();
    let pr = world.open(root(APP, "v2"));
    pr.planned().assert_contains("the-usual-way");

    pr.push("author", atlantis_yaml("projects: [{dir: live/dev/app, workflow: offered}]"));
    pr.planned().assert_contains("the-offered-way").assert_lacks("the-usual-way");
    pr.push("author", atlantis_yaml("projects: [{dir: live/dev/app, workflow: reserved}]"));
    pr.reply().assert_contains("not among the server's allowed_workflows");
    pr.push("author", workflow("\nplan: {steps: [run: touch $WORLD/ran]}"));
    pr.reply().assert_contains("allow_custom_workflows: true");
    assert!(!world.path("ran").exists());
}

#[test]
fn hooks_can_generate_the_configuration_and_files_that_a_plan_reads() {
    let rules = r#"
repos:
- id: /.*/
  pre_workflow_hooks:
  - run: |
      echo "version: 3" >atlantis.yaml
      echo "projects: [{name: pull-$PULL_NUM, dir: live/dev/app}]" >>atlantis.yaml
- id: /.*/
  pre_workflow_hooks:
  - run: echo 'release = "generated"' >live/dev/app/hook.auto.tfvars; env >$WORLD/seen"#;
    let world = World::builder().repos(rules).start();
    let pr = world.open(root(APP, "v2"));
    assert_eq!(pr.planned().roots(), ["pull-1: live/dev/app"]);
    assert_has_no_secret(&world, &world.read("seen"));

    pr.approved_by("reviewer");
    pr.says("author", "/apply -p pull-1");
    assert_eq!(world.journal(), ["live/dev/app generated"]);
}

#[test]
fn a_hook_is_told_who_asked_and_for_what() {
    let rules = "repos: [{id: /.*/, pre_workflow_hooks: [run: echo $COMMAND_NAME by $USER_NAME >$WORLD/seen]}]";
    let world = World::builder().repos(rules).start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    assert_eq!(world.read("seen"), "plan by author\n");

    pr.says("maintainer", "/plan");
    assert_eq!(world.read("seen"), "plan by maintainer\n");
}

const FAILING_HOOK: &str = "
repos:
- id: /.*/
  pre_workflow_hooks:
  - run: test -e $WORLD/mended || { echo the-cause; exit 3; }
  - run: touch $WORLD/went-on";

#[test]
fn a_failed_hook_stops_only_later_hooks_on_a_server_that_says_so() {
    let world = World::builder().repos(FAILING_HOOK).flag("--fail-on-pre-workflow-hook-error=false").start();
    let pr = world.open(root(APP, "v2"));
    pr.reply().assert_contains("A pre-workflow hook has failed").assert_lacks("the-cause");
    assert_eq!(pr.planned().results(), "live/dev/app: 1 to add");
    assert!(!world.path("went-on").exists());
    assert!(world.bot().logged("hook failed")[0]["output"].as_str().unwrap().contains("the-cause"));
}

#[test]
fn a_failed_hook_stops_the_plan_and_only_the_log_has_its_output() {
    let world = World::builder().repos(FAILING_HOOK).start();
    let pr = world.open(root(APP, "v2"));
    pr.reply().assert_contains("A pre-workflow hook has failed").assert_lacks("the-cause");
    assert!(world.bot().logged("hook failed")[0]["output"].as_str().unwrap().contains("the-cause"));
    pr.assert_status("plan", "failure: Nothing could be planned: see the comment");

    std::fs::write(world.path("mended"), "").unwrap();
    assert_eq!(pr.says("author", "/plan").results(), "live/dev/app: 1 to add");
    pr.assert_status("plan", "success: 1 root planned");
}

#[test]
fn a_new_protected_project_does_not_get_its_siblings_workflow() {
    let rules = "repos: [{id: /.*/, allowed_overrides: [workflow]}]\nworkflows:
  us: {plan: {steps: [{run: echo from-us}, init, plan]}}
  eu: {plan: {steps: [{run: echo from-eu}, init, plan]}}";
    let project = |name: &str| format!("\n- {{name: {name}, dir: {PROD}, workflow: {name}}}");
    let world = World::builder()
        .repos(rules)
        .with(root(PROD, "v1"))
        .with(atlantis_yaml(&format!("projects:{}", project("us"))))
        .start();
    let pr = world.open(atlantis_yaml(&format!("projects:{}{}", project("us"), project("eu"))));
    pr.planned().assert_contains("from-eu").assert_lacks("from-us");
}

#[test]
fn another_base_branch_gives_a_deleted_protected_root_no_workflow() {
    let world = world_with(root(PROD, "v1"));
    world.push("author", "side", workflow("\nplan: {steps: [{run: echo unreviewed >>$WORLD/journal}]}"));
    let pr = world.open_into("side", no_root(PROD));
    pr.reply().assert_contains("is not on the default branch");
    world.assert_nothing_applied();
}

#[test]
fn a_plan_file_that_is_empty_or_ignored_does_not_bind_the_apply() {
    for stages in [
        "\nplan: {steps: [{run: touch $PLANFILE}]}\napply: {steps: [{run: ./apply.sh}]}",
        "\napply: {steps: [{run: tofu apply -auto-approve}]}",
    ] {
        let world = world_with(workflow(stages));
        world.open(root(APP, "v2")).planned().assert_contains("leaves no plan file for its apply");
    }
}

#[test]
fn the_apply_has_the_variables_of_a_file_that_the_plan_stage_has_removed() {
    let world = world_with(workflow(
        r#"
plan:
  steps: [init, {run: echo 'release = "decrypted"' >s.tfvars}, {plan: {extra_args: [-var-file, s.tfvars]}}, {run: rm s.tfvars}]"#,
    ));
    world.open_approved(root(APP, "v2")).says("author", "/apply").assert_contains("Applied");
    assert_eq!(world.journal(), ["live/dev/app decrypted"]);
}

#[test]
fn what_a_step_leaves_running_lasts_for_the_stage() {
    let world = world_with(workflow(
        "\nplan:\n  steps: [{run: 'sleep 600 >/dev/null 2>&1 & echo $! >pid'}, init, {run: 'grep -v Z /proc/$(cat pid)/stat'}, plan]",
    ));
    assert_eq!(world.open(root(APP, "v2")).planned().roots(), [APP]);
}

#[test]
fn a_hook_can_make_a_projects_directory_and_one_for_applies_makes_no_plan_stale() {
    let hooks = "[{run: cp -r examples/stack out}, {run: touch credentials, commands: apply}]";
    let projects = atlantis_yaml("projects: [{dir: out, autoplan: {when_modified: [../examples/**]}}]");
    let world =
        World::builder().repos(&format!("repos: [{{id: /.*/, pre_workflow_hooks: {hooks}}}]")).with(projects).start();
    let pr = world.open_approved(root("examples/stack", "v2"));
    assert_eq!(pr.says("author", "/apply").assert_lacks("stale").roots(), ["out"]);

    let world = World::builder()
        .repos("repos: [{id: /.*/, pre_workflow_hooks: [{run: touch credentials, commands: apply}]}]")
        .start();
    assert_eq!(world.open_approved(root(APP, "v2")).says("author", "/apply").assert_lacks("stale").roots(), [APP]);
}
