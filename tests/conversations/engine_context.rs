//! Every engine command of a run gets the same variables, data directory and workspace.

use crate::support::{APP, Builder, Engine, Files, World, atlantis_yaml, in_app, on_both_engines, root};

const OPEN: &str =
    "repos: [{id: /.*/, apply_requirements: [], allowed_overrides: [workflow], allow_custom_workflows: true}]";

const ENCRYPTED: &str = r#"variable "phrase" { sensitive = true }
terraform {
  encryption {
    key_provider "pbkdf2" "own" {
      passphrase = var.phrase
      iterations = 200000
    }
    method "aes_gcm" "own" { keys = key_provider.pbkdf2.own }
    state { method = method.aes_gcm.own }
    plan { method = method.aes_gcm.own }
  }
}
"#;
const PHRASE: &str = "sixteen-letters-and-more";

/// A world whose one project has the workflow with these `stages`, in YAML.
fn with_workflow(stages: &str) -> Builder {
    let projects =
        atlantis_yaml(&format!("projects: [{{dir: {APP}, workflow: own}}]\nworkflows: {{own: {{{stages}}}}}"));
    World::builder().repos(OPEN).with(projects)
}

fn assert_applies(world: &World, files: Files, expected: &str) {
    let pr = world.open(files);
    pr.planned().assert_lacks("Plan failed");
    pr.says("author", "/apply").assert_contains("Applied").assert_lacks("withheld");
    assert_eq!(world.journal(), [format!("{APP} {expected}")]);
}

#[test]
fn an_encrypted_root_is_planned_applied_and_edited_with_the_passphrase_that_only_its_plan_step_gets() {
    let world = with_workflow("plan: {steps: [init, {plan: {extra_args: [-var-file=key.tfvars]}}]}")
        .flag("--allow-commands=all")
        .start();
    let key = in_app("key.tfvars", &format!("phrase = \"{PHRASE}\""));
    let pr = world.open(root(APP, "v2").and(in_app("encryption.tf", ENCRYPTED)).and(key));
    pr.planned().assert_contains("1 to add");
    pr.says("author", "/apply").assert_contains("Applied").assert_lacks("withheld");
    assert!(world.state(APP).contains("encrypted_data"));

    pr.says("author", "/state rm terraform_data.service").assert_contains("will be removed");
    pr.says("author", "/apply").assert_contains("Applied: 1 forgotten");
}

#[test]
fn a_units_inputs_decrypt_its_plan_and_reach_the_apply_as_they_were_planned() {
    let inputs = format!(
        "inputs = {{ phrase = \"{PHRASE}\", release = run_cmd(\"--terragrunt-quiet\", \"cat\", \"$WORLD/release\") }}"
    );
    let world = World::builder().repos(OPEN).start();
    std::fs::write(world.path("release"), "reviewed").unwrap();
    let pr = world.open(in_app("encryption.tf", ENCRYPTED).and(in_app("terragrunt.hcl", &inputs)));
    pr.planned().assert_contains("reviewed");
    std::fs::write(world.path("release"), "unseen").unwrap();
    pr.says("author", "/apply").assert_contains("Applied");
    assert_eq!(world.journal(), [format!("{APP} reviewed")]);
}

#[test]
fn a_variable_names_a_modules_source_also_when_the_apply_must_fetch_providers() {
    on_both_engines(|engine| {
        let constant = if matches!(engine, Engine::Terraform) { "const = true" } else { "" };
        let code = format!(
            "variable \"kind\" {{\n  type = string\n  {constant}\n}}\nmodule \"it\" {{ source = \"./${{var.kind}}\" }}"
        );
        let module = "terraform {\n  required_providers {\n    null = { source = \"registry.terraform.io/hashicorp/null\" }\n  }\n}\n\
                      resource \"null_resource\" \"it\" {}";
        let builder = with_workflow("plan: {steps: [init, {plan: {extra_args: ['-var=\"kind=small\"']}}]}");
        let world = builder.engine(engine).with_providers().flag("--use-tf-plugin-cache=false").start();
        assert_applies(&world, in_app("call.tf", &code).and(in_app("small/main.tf", module)), "v1");
    });
}

#[test]
fn the_apply_has_the_data_directory_and_the_workspace_that_only_the_plan_stage_sets() {
    let steps = "[env: {name: TF_DATA_DIR, value: .blue}, env: {name: TF_WORKSPACE, command: echo blue}, init, plan]";
    for apply in ["apply", "run: tofu apply $PLANFILE"] {
        let world = with_workflow(&format!("plan: {{steps: {steps}}}, apply: {{steps: [{apply}]}}")).start();
        assert_applies(&world, root(APP, "v2").replacing("${var.release}", "${terraform.workspace}"), "blue");
        assert!(world.state(&format!("{APP}/blue")).contains("terraform_data"));
        assert_eq!(world.state(APP), "");
    }
}

#[test]
fn a_step_that_sets_the_workspace_prod_makes_the_root_protected() {
    for setting in ["value: prod", "command: echo prod"] {
        let steps = format!("[env: {{name: TF_WORKSPACE, {setting}}}, init, plan]");
        let repos = format!(
            "repos: [{{id: /.*/, apply_requirements: []}}]\nworkflows: {{default: {{plan: {{steps: {steps}}}}}}}"
        );
        let world = World::builder().repos(&repos).start();
        let pr = world.open(root("app", "v1"));
        pr.planned().assert_contains("in the workspace `prod`").assert_contains("needs 1 approval");
        pr.says("author", "/apply").assert_contains("Not applied");
    }
}

#[test]
fn an_edit_has_the_workspace_of_the_plans_and_a_data_directory_in_the_home_reaches_the_apply() {
    let steps =
        "[env: {name: TF_DATA_DIR, command: echo $HOME/data}, env: {name: TF_WORKSPACE, value: blue}, init, plan]";
    let world = with_workflow(&format!("plan: {{steps: {steps}}}")).flag("--allow-commands=all").start();
    world.apply_by_hand(APP, root(APP, "v1"));
    let module = in_app("call.tf", r#"module "it" { source = "./it" }"#).and(in_app("it/main.tf", ""));
    let pr = world.open(module);
    pr.planned();
    pr.says("author", "/apply").assert_contains("Applied: 1 added");
    pr.says("author", "/state rm terraform_data.service").assert_contains("in the workspace `blue`");
    pr.says("author", "/apply").assert_contains("Applied: 1 forgotten");
    let has_it = |state: &str| world.read(&format!("state/{APP}/{state}")).contains("terraform_data");
    assert_eq!((has_it("terraform.tfstate"), has_it("blue/terraform.tfstate")), (true, false));
}

#[test]
fn an_ephemeral_variable_comes_from_the_apply_stage_or_else_from_the_plan_stage() {
    let code = root(APP, "v2")
        .replacing("${var.release}", "${var.token}")
        .and(in_app("token.tf", r#"variable "token" { ephemeral = true }"#));
    for (apply, expected) in
        [("apply", "of-the-plan"), ("env: {name: TF_VAR_token, value: of-the-apply}, apply", "of-the-apply")]
    {
        let stages = format!(
            "plan: {{steps: [env: {{name: TF_VAR_token, value: of-the-plan}}, init, plan]}}, apply: {{steps: [{apply}]}}"
        );
        assert_applies(&with_workflow(&stages).start(), code.clone(), expected);
    }
}

#[test]
fn a_scripts_plan_is_read_with_the_variables_and_the_files_that_only_that_script_had() {
    let script = format!(
        "echo release = \\\"given\\\" > gone.tfvars; TF_VAR_phrase={PHRASE} tofu -chdir=. plan -var-file gone.tfvars -out $PLANFILE; rm gone.tfvars"
    );
    let stages = format!("plan: {{steps: [run: TF_VAR_phrase={PHRASE} tofu init, run: '{script}']}}");
    assert_applies(&with_workflow(&stages).start(), in_app("encryption.tf", ENCRYPTED), "given");
}

#[test]
fn a_values_file_may_be_decrypted_between_init_and_plan() {
    let steps = "[init, run: cp plain.txt given.tfvars, plan: {extra_args: [-var-file=given.tfvars]}]";
    let files = in_app("given.tfvars", "-----BEGIN AGE").and(in_app("plain.txt", "release = \"given\""));
    assert_applies(&with_workflow(&format!("plan: {{steps: {steps}}}")).start(), files, "given");
}

#[test]
fn a_wrapper_that_looks_for_the_engine_on_path_does_not_find_itself_or_the_shim() {
    let builder = with_workflow(
        "plan: {steps: [init, run: terraform plan -out $PLANFILE]}, apply: {steps: [run: terraform apply $PLANFILE]}",
    );
    assert_applies(&builder.with_program("terraform", "exec tofu \"$@\"").start(), root(APP, "v2"), "v2");
}
