//! The real Terragrunt, with no configuration and through a workflow.

use crate::support::{Engine, Files, World, atlantis_yaml, eventually, file, on_both_engines};

const NETWORK: &str = "live/dev/network";
const SERVICE: &str = "live/dev/service";

const SHARED: &str = r#"remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "$WORLD/state/${path_relative_to_include()}/terraform.tfstate" }
}
"#;

const MODULE: &str = r#"variable "name" {}

resource "terraform_data" "it" {
  triggers_replace = var.name
  provisioner "local-exec" {
    command = "sh $WORLD/deploy ${var.name}"
  }
}

output "id" { value = var.name }
"#;

const WORKFLOW: &str = "
repos: [{id: /.*/, workflow: terragrunt}]
workflows:
  terragrunt:
    plan:
      steps:
      - env: {name: TG_TF_PATH, command: 'echo $ATLANTIS_TERRAFORM_DISTRIBUTION$ATLANTIS_TERRAFORM_VERSION'}
      - run: terragrunt plan -input=false -out=$PLANFILE
    apply:
      steps:
      - env: {name: TG_TF_PATH, command: 'echo $ATLANTIS_TERRAFORM_DISTRIBUTION$ATLANTIS_TERRAFORM_VERSION'}
      - run: terragrunt apply -input=false $PLANFILE
";

fn base() -> Files {
    file("root.hcl", SHARED).and(file("modules/thing/main.tf", MODULE))
}

fn unit(dir: &str, rest: &str) -> Files {
    let start = "include \"root\" {\n  path = find_in_parent_folders(\"root.hcl\")\n}\nterraform {\n  source = \"../../../modules//thing\"\n}";
    file(format!("{dir}/terragrunt.hcl"), format!("{start}\n{rest}\n"))
}

fn network(name: &str) -> Files {
    unit(NETWORK, &format!("inputs = {{ name = \"{name}\" }}"))
}

/// A unit that takes `output` from the network unit, and has a mock for it.
fn service(output: &str, settings: &str) -> Files {
    let dependency = format!(
        "dependency \"net\" {{\n  config_path = \"../network\"\n  mock_outputs = {{ {output} = \"mock\" }}\n  {settings}\n}}"
    );
    unit(SERVICE, &format!("{dependency}\ninputs = {{ name = \"on-${{dependency.net.outputs.{output}}}\" }}"))
}

fn applies_layer_by_layer(world: &World) {
    let pr = world.open(network("net-1").and(service("id", "")));
    assert_eq!(pr.planned().results(), format!("{NETWORK}: 1 to add, 1 output\n{SERVICE}: Waits for the layer below"));
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("Applied: 1 added");
    pr.planned().assert_contains("on-net-1").assert_lacks("mock");
    pr.approved_by("reviewer");
    assert_eq!(pr.says("author", "/apply").roots(), [SERVICE]);
    assert_eq!(world.journal(), ["net-1", "on-net-1"]);
}

#[test]
fn units_are_layers_and_a_plan_on_mock_outputs_is_deferred() {
    on_both_engines(|engine| applies_layer_by_layer(&World::builder().engine(engine).with(base()).start()));
}

#[test]
fn a_teams_own_workflow_keeps_the_same_guarantees() {
    let projects = atlantis_yaml("projects: [{dir: 'live/dev/*'}]");
    applies_layer_by_layer(
        &World::builder().engine(Engine::Terraform).repos(WORKFLOW).with(base()).with(projects).start(),
    );
}

#[test]
fn a_mock_that_terragrunt_merges_in_without_a_warning_is_never_applied() {
    let world = World::builder().engine(Engine::Terraform).with(base()).start();
    let pr = world.open_approved(network("net-1"));
    pr.says("author", "/apply").assert_contains("Applied");
    pr.push("author", service("zone", r#"mock_outputs_merge_strategy_with_state = "shallow""#));
    pr.planned().assert_contains("mock outputs");
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("Not applied");
    assert_eq!(world.journal(), ["net-1"]);
}

#[test]
fn a_mock_inside_an_output_is_never_applied_however_the_unit_comes_by_it() {
    let block = |path: &str| {
        format!(
            "dependency \"net\" {{\n  config_path = {path}\n  mock_outputs = {{ zones = {{ a = \"mock\", b = \"mock\" }} }}\n  \
             mock_outputs_merge_strategy_with_state = \"deep_map_only\"\n}}\n"
        )
    };
    let zones = file("modules/thing/zones.tf", r#"output "zones" { value = { a = "real" } }"#);
    let shared = file("live/dev/shared.hcl", block("\"network\""));
    let world = World::builder().engine(Engine::Terraform).with(base().and(zones).and(shared)).start();
    let lower = world.open_approved(network("net-1"));
    lower.says("author", "/apply").assert_contains("Applied");
    lower.merge(crate::support::Merge::Commit);

    let (known, computed) = (block("\"../network\""), block(r#"run_cmd("echo", "../network")"#));
    let read = "locals { shared = read_terragrunt_config(\"../shared.hcl\") }\n";
    for (start, value, is_real) in [
        (&*known, "dependency.net.outputs.zones.a", true),
        (&known, "dependency.net.outputs.zones.b", false),
        (&known, "jsonencode(dependency.net.outputs.zones)", false),
        (&computed, "dependency.net.outputs.zones.a", true),
        (&computed, "dependency.net.outputs.zones.b", false),
        (read, "local.shared.dependency.net.outputs.zones.b", false),
    ] {
        let planned = world.open(unit(SERVICE, &format!("{start}inputs = {{ name = {value} }}"))).planned();
        planned.assert_contains(if is_real { "\"real\"" } else { "has no zones.b" });
    }
}

#[test]
fn a_plan_is_stale_once_its_dependency_has_new_outputs() {
    let world = World::builder().engine(Engine::Terraform).with(base()).start();
    let lower = world.open_approved(network("net-1"));
    lower.says("author", "/apply").assert_contains("Applied");
    lower.merge(crate::support::Merge::Commit);
    let upper = world.open_approved(service("id", ""));
    world.open_approved(network("net-2")).says("author", "/apply").assert_contains("Applied");

    upper
        .says("author", "/apply")
        .assert_contains("a layer below it has changed its outputs")
        .assert_contains("on-net-2");
    assert_eq!(world.journal(), ["net-1", "net-2"]);
}

#[test]
fn an_interrupt_reaches_the_engine_and_not_terragrunt() {
    let world = World::builder().with(base()).start();
    let pr = world.open_approved(network("net-1"));
    let _running = world.begin_apply(&pr);
    pr.says_meanwhile("author", "/cancel --running", "gets one interrupt");
    pr.reply()
        .assert_contains("Apply failed")
        .assert_contains("Interrupt received")
        .assert_lacks("Two interrupts")
        .assert_lacks("signal received");
    eventually("the state is saved", || world.state(NETWORK).contains("tainted"));
}

#[test]
fn a_unit_whose_state_would_stay_in_its_cache_is_not_applied() {
    let world = World::builder().with(base()).with(file("root.hcl", "")).start();
    let pr = world.open_approved(network("net-1"));
    pr.says("author", "/apply").assert_contains("The state would be kept in the checkout");
    world.assert_nothing_applied();
}

#[test]
fn a_failed_plan_shows_the_engines_error_once() {
    let world = World::builder().with(base()).start();
    let failure = world.open(unit(NETWORK, "")).planned();
    assert_eq!(
        failure
            .assert_lacks(".terragrunt-cache")
            .assert_lacks("occurred")
            .in_full()
            .matches("No value for required variable")
            .count(),
        1
    );
}

#[test]
fn a_stacks_units_are_applied_in_layers_and_a_removed_one_is_destroyed() {
    let part = |name: &str| {
        format!(
            "unit \"{name}\" {{\n  source = \"../../catalog/{name}\"\n  path = \"{name}\"\n  values = {{ name = \"{name}\" }}\n}}\n"
        )
    };
    let stack =
        |names: &[&str]| file("live/dev/terragrunt.stack.hcl", names.iter().map(|name| part(name)).collect::<String>());
    let template = |name: &str, rest: &str| {
        let start = "include { path = find_in_parent_folders(\"root.hcl\") }\nterraform { source = \"${get_repo_root()}/modules//thing\" }";
        file(format!("catalog/{name}/terragrunt.hcl"), format!("{start}\n{rest}"))
    };
    let upper = "dependency \"net\" { config_path = \"../net\" }\ninputs = { name = \"${values.name}-on-${dependency.net.outputs.id}\" }";
    let catalog = template("net", "inputs = { name = values.name }").and(template("app", upper));
    // The checks work on a generated unit too.
    let own = r#"{mode: block, run: 'test -f terragrunt.hcl && echo ''{"runs": [{"results": []}]}'''}"#;
    let checks = format!("{{fmt: block, tflint: {{mode: block, severity: error}}, validate: block, own: {own}}}");
    let repos = format!("repos: [{{id: /.*/, apply_requirements: [], checks: {checks}}}]");
    let world = World::builder().with(base().and(catalog)).repos(&repos).start();

    let pr = world.open(stack(&["net", "app"]));
    pr.planned().assert_contains("`live/dev/.terragrunt-stack/net`").assert_contains("the layer below");
    pr.assert_status("checks", "success: No check blocks the apply");
    pr.says("author", "/apply -d live/dev/.terragrunt-stack/net");
    pr.checked().assert_contains("app-on-net");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["net", "app-on-net"]);

    pr.push("author", stack(&["net"]));
    pr.planned().assert_contains("This root is deleted").assert_contains("1 to destroy");
}

#[test]
fn a_plan_fails_if_a_hook_or_the_engine_fails_and_not_if_a_hook_only_prints_an_error() {
    let hook =
        "before_hook \"lint\" {\n commands = [\"plan\"]\n execute = [\"sh\", \"-c\", \"echo Error: of a hook >&2\"]\n}";
    let with = |more: &str| network("net-1").replacing("//thing\"", &format!("//thing\"\n{hook}\n{more}"));
    let world = World::builder().engine(Engine::Terraform).with(base()).start();
    let pr = world.open(with(""));
    assert_eq!(pr.planned().results(), format!("{NETWORK}: 1 to add, 1 output"));

    // The engine exits with 2 for a plan with changes, but this 2 is the hook's.
    let failing =
        "after_hook \"a\" {\n commands = [\"plan\"]\n execute = [\"sh\", \"-c\", \"echo denied >&2; exit 2\"]\n}";
    pr.push("author", with(failing));
    pr.planned().assert_contains("Plan failed").assert_contains("denied");

    // Terraform reports the missing file, plans without it, and exits as if all went well.
    pr.push(
        "author",
        with("extra_arguments \"a\" {\n commands = [\"plan\"]\n arguments = [\"-var-file=gone.tfvars\"]\n}"),
    );
    pr.planned().assert_contains("Plan failed").assert_contains("gone.tfvars");
}
