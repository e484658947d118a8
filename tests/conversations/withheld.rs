//! Redacting the outputs of lower layers, and withholding text whose secrets cannot be known.

use regex::Regex;

use crate::support::{APP, ARTIFACT_KEY, Backend, DATA, Merge, Reply, World, file, on_both_engines, root};

const PASSWORD: &str = "correct-horse-battery";
const OUTPUTS: &str = "output \"network\" { value = \"net-4711\" }\noutput \"password\" {\n  value = \"correct-horse-battery\"\n  sensitive = true\n}";

fn reading(backend: &str, config: &str) -> crate::support::Files {
    let source = format!(
        "data \"terraform_remote_state\" \"lower\" {{\n  backend = \"{backend}\"\n  config = {{ {config} }}\n}}"
    );
    file(
        format!("{APP}/reader.tf"),
        format!(
            "{source}\nresource \"terraform_data\" \"copy\" {{ input = data.terraform_remote_state.lower.outputs }}"
        ),
    )
}

/// Runs the operator's command that `reply` suggests, and returns its output.
fn read_as_an_operator(world: &World, reply: &Reply) -> String {
    let run = &Regex::new(r"plangate log --withheld (\d+)").unwrap().captures(reply.in_full()).unwrap()[1];
    world.wait_for_cleanup();
    world.run_cli(&["log", "--withheld", run])
}

#[test]
fn of_a_lower_layer_in_a_remote_backend_only_the_sensitive_outputs_are_redacted() {
    on_both_engines(|engine| {
        let (backend, world) = (Backend::start(), World::builder().engine(engine).start());
        world.apply_by_hand(DATA, backend.root(DATA, "v1").and(file(format!("{DATA}/outputs.tf"), OUTPUTS)));
        let pr = world.open(reading("http", &format!("address = \"{}\"", backend.url)));
        pr.planned().assert_contains("net-4711").assert_contains("(sensitive value)").assert_lacks(PASSWORD);
    });
}

#[test]
fn all_outputs_are_redacted_where_the_lower_layer_cannot_be_asked() {
    let refuses = "[ \"$1 $2\" != 'state pull' ] || exit 1";
    let (backend, world) = (Backend::start(), World::builder().before_the_engine(refuses).start());
    world.apply_by_hand(DATA, backend.root(DATA, "v1").and(file(format!("{DATA}/outputs.tf"), OUTPUTS)));
    let pr = world.open(reading("http", &format!("address = \"{}\"", backend.url)));
    pr.planned()
        .assert_contains("All outputs of a lower layer are redacted")
        .assert_lacks("net-4711")
        .assert_lacks(PASSWORD);
}

#[test]
fn a_sensitive_output_of_a_terragrunt_dependency_is_redacted() {
    let unit = "dependency \"lower\" { config_path = \"../data\" }\ninputs = { release = \"${dependency.lower.outputs.network}-${dependency.lower.outputs.password}\" }";
    let lower = root(DATA, "v1")
        .and(file(format!("{DATA}/outputs.tf"), OUTPUTS))
        .and(file(format!("{DATA}/terragrunt.hcl"), ""));
    let world = World::builder().with(lower.clone()).start();
    world.apply_by_hand(DATA, lower);
    let pr = world.open(file(format!("{APP}/terragrunt.hcl"), unit));
    pr.planned().assert_contains("net-4711-(sensitive value)");
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("net-4711-(sensitive value)").assert_lacks(PASSWORD);

    pr.merge(Merge::Commit);
    let given_up = world.open(file(format!("{APP}/terragrunt.hcl"), ""));
    given_up.planned().assert_contains("net-4711-(sensitive value)").assert_lacks(PASSWORD);
}

#[test]
fn an_apply_whose_state_cannot_be_read_shows_only_its_progress_and_an_operator_reads_the_rest() {
    let refuses = "[ \"$1 $2\" != 'state pull' ] || { echo The token has expired. >&2; exit 1; }";
    let world = World::builder().before_the_engine(refuses).flag("--atlantis-url=https://plangate.test").start();
    let backend = Backend::start();
    let applied = world.open_approved(backend.root(APP, "only-for-operators")).says("author", "/apply");
    applied.assert_contains("Applied: 1 added").assert_contains("terraform_data.service: Creation complete");
    applied.assert_contains("The token has expired.").assert_lacks("only-for-operators");
    assert!(read_as_an_operator(&world, &applied).contains("only-for-operators"));

    let route = &Regex::new(r"/runs/[^)]*").unwrap().captures(applied.in_full()).unwrap()[0];
    let page = world.get_from_bot(route).body;
    assert!(page.contains("withheld") && !page.contains("only-for-operators"), "{page}");
}

#[test]
fn the_error_of_a_function_is_withheld_only_if_it_may_quote_a_part_of_a_secret() {
    let code = "variable \"password\" { sensitive = true }\nlocals {\n  a = cidrhost(substr(var.password, 0, 13), 1)\n  b = cidrhost(\"plain-${path.module}\", 1)\n}";
    on_both_engines(|engine| {
        let world = World::builder().engine(engine).env("TF_VAR_password", PASSWORD).start();
        let failed =
            world.open(file(format!("{APP}/calls.tf"), code.replace("plain-", "plain-${var.release}"))).planned();
        failed.assert_contains("plain-v1.").assert_lacks("correct-horse");
        assert!(read_as_an_operator(&world, &failed).contains("correct-horse"));
    });
}

#[test]
fn a_step_that_gives_a_value_outlasts_a_restart_and_asks_for_a_new_plan_once_its_key_is_gone() {
    let world = World::builder().with_steps("plan", "env: {name: TF_VAR_release, value: given}, init, plan").start();
    let (first, second) = (world.open_approved(root(APP, "v2")), world.open_approved(root(DATA, "v2")));
    world.restart_bot();
    first.says("author", "/apply").assert_contains("Applied");

    world.set_bot_env("PLANGATE_ARTIFACT_KEY", ARTIFACT_KEY);
    world.restart_bot();
    second.says("author", "/apply").assert_contains("key that this server does not have");
    second.says("author", "/plan").assert_contains("given");
    assert_eq!(world.journal(), [format!("{APP} given")]);
}

#[test]
fn what_a_data_source_reads_only_during_the_apply_is_redacted() {
    let code = r#"terraform {
  required_providers {
    local = { source = "registry.terraform.io/hashicorp/local" }
  }
}
data "local_sensitive_file" "late" {
  filename   = "$WORLD/password"
  depends_on = [terraform_data.service]
}
data "local_command" "login" {
  command   = "false"
  arguments = [data.local_sensitive_file.late.content]
}"#;
    on_both_engines(|engine| {
        let world = World::builder().engine(engine).with_providers().start();
        std::fs::write(world.path("password"), PASSWORD).unwrap();
        let failed = world.open_approved(file(format!("{APP}/late.tf"), code)).says("author", "/apply");
        failed.assert_contains("exit status 1").assert_contains("(sensitive value)").assert_lacks(PASSWORD);
    });
}

#[test]
fn a_lower_layers_secret_stays_redacted_when_the_root_stops_reading_it() {
    let reader = reading("local", &format!("path = \"$WORLD/state/{DATA}/terraform.tfstate\""));
    let world = World::builder().with(reader.clone()).start();
    world.apply_by_hand(DATA, root(DATA, "v1").and(file(format!("{DATA}/outputs.tf"), OUTPUTS)));
    world.apply_by_hand(APP, root(APP, "v1").and(reader));
    let pr = world.open(file(format!("{APP}/reader.tf"), ""));
    pr.planned().assert_contains("1 to destroy").assert_contains("net-4711").assert_lacks(PASSWORD);
}

#[test]
fn a_sensitive_output_of_a_whole_resource_does_not_hide_its_ordinary_values() {
    let output = "output \"all\" {\n  value = terraform_data.service\n  sensitive = true\n}";
    let world = World::start();
    world
        .open(root(APP, "db.t3.micro").and(file(format!("{APP}/all.tf"), output)))
        .planned()
        .assert_contains("db.t3.micro");
}

#[test]
fn a_failed_env_step_shows_its_errors_and_not_the_value_that_it_has_printed() {
    let step = "env: {name: TF_VAR_password, command: 'printenv FROM_THE_VAULT; echo Sealed. >&2; false'}";
    let world =
        World::builder().with_steps("plan", &format!("{step}, init, plan")).env("FROM_THE_VAULT", PASSWORD).start();
    world.open(root(APP, "v2")).planned().assert_contains("Sealed.").assert_lacks(PASSWORD);
}

#[test]
fn a_colour_code_inside_a_secret_does_not_get_it_into_the_log() {
    let script = r#"printf 'got correct-\033[31mhorse\033[0m-battery'; false"#;
    let repos = "repos: [{id: /.*/, pre_workflow_hooks: [run: sh $WORLD/hook.sh]}]";
    let builder = World::builder().server_files(file("hook.sh", script)).repos(repos);
    let world = builder.env("TF_VAR_password", PASSWORD).start();
    world.open(root(APP, "v2")).reply();
    let log = world.bot().log();
    assert!(log.contains("got (sensitive value)") && !log.contains("horse"), "{log}");
}

#[test]
fn a_failed_hook_logs_no_value_of_a_variable() {
    let repos = "repos: [{id: /.*/, pre_workflow_hooks: [run: 'echo got $TF_VAR_password; false']}]";
    let world = World::builder().repos(repos).env("TF_VAR_password", PASSWORD).start();
    world.open(root(APP, "v2")).reply().assert_lacks(PASSWORD);
    let log = world.bot().log();
    assert!(log.contains("got (sensitive value)") && !log.contains(PASSWORD), "{log}");
}
