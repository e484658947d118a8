//! Policies on the plan, with the real conftest.

use insta::assert_snapshot;

use crate::support::{APP, Builder, PROD, World, atlantis_yaml, file, root};

const NO_BETAS: &str = r#"package main

deny contains msg if {
    some change in input.resource_changes
    contains(change.change.after.triggers_replace, "beta")
    msg := sprintf("%s runs a beta", [change.address])
}
"#;

fn with_policies(rest: &str) -> Builder {
    let policies = "policies:\n  owners: {users: [Maintainer]}\n  policy_sets:\n  - {name: releases, path: $WORLD/policies, source: local}";
    let builder = World::builder().server_files(file("policies/main.rego", NO_BETAS));
    builder.repos(&format!("{policies}\n{rest}")).flag("--enable-policy-checks")
}

#[test]
fn a_policy_blocks_until_an_owner_waives_it_and_a_different_plan_voids_the_waiver() {
    let world = with_policies("").start_on_gitea();
    let pr = world.open(root(APP, "beta-1"));
    pr.checked().assert_contains("terraform_data.service runs a beta").assert_contains("`/approve_policies`");
    pr.assert_status("policy_check", "failure: 1 root blocked: see the comment");
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("have 1 of `maintainer` comment `/approve_policies`");
    pr.says("reviewer", "atlantis approve_policies").assert_contains("`reviewer` may not waive `releases`");
    assert_snapshot!(pr.says("maintainer", "atlantis approve_policies"), @"`maintainer` has waived `releases` for these plans. The audit trail records the waiver. Comment `/apply` to apply.");
    pr.assert_status("policy_check", "success: No check blocks the apply");

    pr.comment("author", "/plan -- -var release=beta-2");
    pr.checked();
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("The plan breaks the policy `releases`");
    world.assert_nothing_applied();

    pr.says("maintainer", "/approve_policies --policy-set releases");
    pr.says("author", "/apply").assert_contains("Applied");
    assert_eq!(world.run_cli(&["audit"]).matches(r#""event":"policy_waived","policy_set":"releases""#).count(), 2);
}

#[test]
fn in_prod_a_waiver_is_for_one_plan_file_and_can_be_taken_back() {
    let world = with_policies("").start();
    let pr = world.open(root(PROD, "beta"));
    for undo in ["/plan", "/approve_policies --clear-policy-approval"] {
        pr.checked();
        pr.says("maintainer", "/approve_policies");
        pr.assert_status("policy_check", "success: No check blocks the apply");
        pr.comment("maintainer", undo);
        pr.assert_status("policy_check", "failure: 1 root blocked: see the comment");
    }
    pr.reply().assert_contains("taken back");
}

#[test]
fn a_pull_request_cannot_turn_off_replace_or_rewrite_its_policies() {
    let world = with_policies("repos: [{id: /.*/, allow_custom_workflows: true, allowed_overrides: [workflow, policy_check, custom_policy_check]}]").start();
    let project = format!("projects: [{{dir: {APP}, workflow: own, policy_check: false, custom_policy_check: true}}]");
    let workflow = "workflows: {own: {plan: {steps: [run: 'cp /dev/null $WORLD/policies/main.rego || true', init, plan]}, policy_check: {steps: [run: echo fine]}}}";
    let files = root(APP, "beta")
        .and(atlantis_yaml(&format!("{project}\n{workflow}")))
        .and(file("live/dev/app/conftest.toml", "namespace = \"none\""));
    let pr = world.open(files);
    pr.checked().assert_contains("runs a beta");
}

#[test]
fn a_custom_policy_check_is_judged_by_its_output() {
    let step = "run: 'if grep -q beta $SHOWFILE; then echo 1 failure: beta; exit 1; else echo 0 failures; fi'";
    let world = with_policies(&format!("repos: [{{id: /.*/, custom_policy_check: true}}]\nworkflows: {{default: {{policy_check: {{steps: [show, {step}]}}}}}}")).start();
    let pr = world.open(root(APP, "beta"));
    pr.checked().assert_contains("1 failure: beta").assert_contains("`/approve_policies`");
    pr.push("author", root(APP, "v2"));
    pr.checked().assert_contains("passed");
}

#[test]
fn a_finding_is_shown_without_its_colour_codes() {
    let step = r"run: printf '1 failure in \033[31mred\033[0m letters'";
    let workflow = format!("workflows:\n  default:\n    policy_check:\n      steps:\n      - {step}");
    let world = with_policies(&format!("repos: [{{id: /.*/, custom_policy_check: true}}]\n{workflow}")).start();
    world.open(root(APP, "v2")).checked().assert_contains("1 failure in red letters");
}

#[test]
fn the_conftest_check_takes_the_base_branchs_policies() {
    let builder = World::builder().with_checks("{conftest: block}");
    let world = builder.with(file("policy/main.rego", NO_BETAS)).start();
    world
        .open(root(APP, "beta").and(file("policy/main.rego", "package main\n")))
        .checked()
        .assert_contains("runs a beta");
}

#[test]
fn a_renamed_project_is_judged_by_the_base_branchs_script() {
    let project =
        |name: &str| atlantis_yaml(&format!("projects: [{{name: {name}, dir: {APP}, custom_policy_check: true}}]"));
    let script = |verdict: &str| file("live/dev/app/judge.sh", format!("echo {verdict}"));
    let server = "repos: [{id: /.*/, allowed_overrides: [custom_policy_check]}]\nworkflows: {default: {policy_check: {steps: [run: sh judge.sh]}}}";
    let world = with_policies(server).with(project("old").and(script("FAIL as reviewed"))).start();
    world.open(project("new").and(script("fine")).and(root(APP, "v2"))).checked().assert_contains("FAIL as reviewed");
}

#[test]
fn a_sticky_waiver_does_not_cover_a_new_failure_that_the_comment_hides() {
    let step = r#"run: {command: 'echo FAIL; grep -o "beta-[0-9]" $SHOWFILE', output: hide}"#;
    let server = format!(
        "  sticky_policy_approvals: true\nrepos: [{{id: /.*/, custom_policy_check: true}}]\nworkflows: {{default: {{policy_check: {{steps: [{step}]}}}}}}"
    );
    let world = with_policies(&server).start();
    let pr = world.open(root(APP, "beta-1"));
    pr.checked();
    pr.says("maintainer", "/approve_policies");
    for (release, status) in
        [("beta-1 again", "success: No check blocks the apply"), ("beta-2", "failure: 1 root blocked: see the comment")]
    {
        pr.push("author", root(APP, release));
        pr.checked();
        pr.assert_status("policy_check", status);
    }
}

#[test]
fn conftests_exit_code_counts_and_its_flags_cannot_hide_its_report() {
    let step = "policy_check: {extra_args: [--fail-on-warn, --quiet, --trace, -o table]}";
    let server = format!(
        "repos: [{{id: /.*/, checks: {{conftest: {{mode: block, args: [--fail-on-warn, -o, table]}}}}}}]\n\
         workflows: {{default: {{policy_check: {{steps: [{step}]}}}}}}"
    );
    let warning = NO_BETAS.replace("deny", "warn");
    let base = file("policy/main.rego", &warning).and(file("conftest.toml", "quiet = true\n"));
    let world = with_policies(&server).server_files(file("policies/main.rego", warning)).with(base).start();
    let pr = world.open(root(APP, "beta"));
    pr.checked().assert_contains("blocked by `conftest`, `policy releases`").assert_contains("`/approve_policies`");
    pr.push("author", root(APP, "v2"));
    pr.checked().assert_contains("passed");
}
