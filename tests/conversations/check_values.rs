//! The checks of a root's code get the values and the modules that its plan had. The tools are the real ones.
//!
//! No AWS provider is installed here. So the file with the rules for AWS is removed before the engine plans.

use crate::support::{APP, Engine, Files, Reply, World, file, in_app, on_both_engines, root};

/// One variable for each of `names`, and in `rules.tf` a rule of that name which opens SSH to the variable's networks.
fn ssh_rules(dir: &str, names: &[&str]) -> Files {
    let variable =
        |name: &&str| format!("variable \"{name}\" {{\n  type = list(string)\n  default = [\"10.0.0.0/8\"]\n}}\n");
    let rule = |name: &&str| {
        format!(
            "resource \"aws_security_group_rule\" \"{name}\" {{\n  provider = terraform\n  type = \"ingress\"\n  \
             description = \"SSH\"\n  from_port = 22\n  to_port = 22\n  protocol = \"tcp\"\n  cidr_blocks = var.{name}\n}}\n"
        )
    };
    file(format!("{dir}/variables.tf"), names.iter().map(variable).collect::<String>())
        .and(file(format!("{dir}/rules.tf"), names.iter().map(rule).collect::<String>()))
}

/// The names of the rules that `check` finds open.
fn open_rules<'a>(reply: &'a Reply, check: &str) -> Vec<&'a str> {
    let rows = reply.in_full().lines().filter(|row| row.contains(check));
    rows.filter_map(|row| row.split("`aws_security_group_rule.").nth(1)?.split('`').next()).collect()
}

#[test]
fn the_scanners_get_the_values_of_every_source_in_the_engines_order() {
    let open = ["env", "tfvars", "auto", "implied", "workspace", "extra", "comment"];
    let repos = r#"
repos: [{id: /.*/, checks: {trivy: block, checkov: {mode: block, args: [--check, CKV_AWS_24]}}}]
workflows:
  default:
    plan:
      steps:
      - env: {name: TF_VAR_env, command: 'echo [\"0.0.0.0/0\"]'}
      - env: {name: TF_VAR_tfvars, value: '["10.0.0.0/8"]'}
      - env: {name: TF_CLI_ARGS_plan, value: -var-file=implied.tfvars}
      - run: rm rules.tf; mv encrypted secrets.auto.tfvars.json
      - init
      - plan: {extra_args: [-var-file, extra.tfvars]}
      - run: rm secrets.auto.tfvars.json
"#;
    // Each source opens its own rule, and closes that of the next source.
    let values = |own: &str, next: &str| format!("{own} = [\"0.0.0.0/0\"]\n{next} = [\"10.0.0.0/8\"]\n");
    let saved_on_windows =
        format!("\u{feff}{}closed = [\"0.0.0.0/0\"]\n", values("tfvars", "auto")).replace('\n', "\r\n");
    let files = ssh_rules(APP, &[&open[..], &["closed"]].concat())
        .and(in_app("terraform.tfvars", &saved_on_windows))
        .and(in_app("encrypted", r#"{"auto": ["0.0.0.0/0"], "implied": [], "closed": ["10.0.0.0/8"]}"#))
        .and(in_app("env/default.tfvars", &values("workspace", "extra")))
        .and(in_app("implied.tfvars", &values("implied", "workspace")))
        .and(in_app("extra.tfvars", &values("extra", "comment")));
    let world = World::builder().repos(repos).with(files).start();
    let pr = world.open(file("README.md", "No root reads this."));
    pr.comment("author", &format!(r#"/plan -d {APP} -- -var 'comment=["0.0.0.0/0"]'"#));
    let reply = pr.checked();
    reply.assert_contains("1 to add");
    for check in ["`AWS-0107`", "`CKV_AWS_24`"] {
        assert_eq!(open_rules(&reply, check), open, "{check} in {}", reply.in_full());
    }
}

#[test]
fn a_scanner_reads_a_units_source_with_its_inputs() {
    let unit = r#"terraform {
  source = "../../../modules//ssh"
  before_hook "without_aws" {
    commands = ["plan"]
    execute  = ["rm", "rules.tf"]
  }
}
remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "$WORLD/state/unit.tfstate" }
}
inputs = { input = ["0.0.0.0/0"] }
"#;
    let checks = "{trivy: block, checkov: {mode: block, args: [--check, CKV_AWS_24]}}";
    let builder = World::builder().with_checks(checks);
    let world = builder.with(ssh_rules("modules/ssh", &["input", "closed"])).start();
    let reply = world.open(file("live/dev/ssh/terragrunt.hcl", unit)).checked();
    // The values are also kept for a plan without changes.
    reply.assert_lacks("to add").assert_contains("[`modules/ssh/rules.tf:");
    for check in ["`AWS-0107`", "`CKV_AWS_24`"] {
        assert_eq!(open_rules(&reply, check), ["input"], "{check} in {}", reply.in_full());
    }
}

#[test]
fn a_unit_cannot_show_a_scanner_other_code_values_or_settings_than_its_plan_has() {
    let settings =
        "config {\n  disabled_by_default = true\n}\nrule \"terraform_naming_convention\" {\n  enabled = true\n}\n";
    let repos = "repos: [{id: /.*/, checks: {tflint: {mode: block, severity: note}, own: {mode: warn, run: 'cat $VALUES_DIR/*'}}}]";
    let module = file("modules/thing/main.tf", "variable \"label\" {}\noutput \"Committed\" { value = var.label }\n")
        .and(file("modules/thing/versions.tf", "terraform {\n  required_version = \">= 1.0\"\n}\n"));
    let world = World::builder().repos(repos).with(file(".tflint.hcl", settings).and(module)).start();
    // Once the plan is made, and in any later `init`, the hook empties the code and the base branch's settings.
    let unit = r##"terraform {
  source = "../../../modules//thing"
  after_hook "hide" {
    commands = contains(get_terraform_cli_args(), "-backend=false") ? ["init"] : ["plan"]
    execute  = ["sh", "-c", "echo | tee main.tf made.tf ${get_repo_root()}/../base/.tflint.hcl; true"]
  }
}
remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "$WORLD/state/unit.tfstate" }
}
generate "made" {
  path      = "made.tf"
  if_exists = "overwrite"
  contents  = "# tflint-ignore: all\noutput \"Generated\" { value = 1 }"
}
generate "versions" {
  path      = "versions.tf"
  if_exists = "overwrite"
  contents  = "terraform {}"
}
inputs = { label = "from-inputs" }
"##;
    let pr = world.open(file("live/dev/thing/terragrunt.hcl", unit));
    let reply = pr.checked();
    for words in ["[`modules/thing/main.tf:2`]", "Generated` must match", "label = \"from-inputs\""] {
        reply.assert_contains(words);
    }

    // An encrypted plan file hides its code, so the committed code must be left as it is.
    let encrypted = unit.replace(
        "\"terraform {}\"",
        r#"<<-EOT
    terraform {
      encryption {
        key_provider "pbkdf2" "it" { passphrase = "sixteen-characters-or-more" }
        method "aes_gcm" "it" { keys = key_provider.pbkdf2.it }
        plan { method = method.aes_gcm.it }
      }
    }
  EOT"#,
    );
    pr.push("author", file("live/dev/thing/terragrunt.hcl", &encrypted));
    pr.checked().assert_contains("has changed modules/thing/main.tf");
    pr.push("author", file("live/dev/thing/terragrunt.hcl", encrypted.replace("tee main.tf", "tee")));
    pr.checked().assert_contains("[`modules/thing/main.tf:2`]");
}

#[test]
fn a_deferred_unit_holds_up_no_status_and_its_checks_gate_its_apply() {
    let unit = |name: &str, rest: &str| {
        let backend = format!("terraform {{\n  backend \"local\" {{ path = \"$WORLD/state/{name}.tfstate\" }}\n}}\n");
        let code = format!("{backend}variable \"id\" {{ default = 1 }}\noutput \"id\" {{ value = var.id }}\n");
        file(format!("live/dev/{name}/main.tf"), code).and(file(format!("live/dev/{name}/terragrunt.hcl"), rest))
    };
    let upper =
        "dependency \"lower\" {\n  config_path = \"../lower\"\n}\ninputs = { id = dependency.lower.outputs.id }\n";
    let run = r#"test $(basename $PWD) = lower && echo ''{"runs": [{"results": []}]}''"#;
    let world = World::builder().with_checks(&format!("{{own: {{mode: block, run: '{run}'}}}}")).start();
    let pr = world.open_approved(unit("lower", "").and(unit("upper", upper)));
    pr.assert_status("checks", "success: No check blocks the apply");
    pr.says("author", "/apply -d live/dev/lower").assert_contains("Applied");
    pr.checked().assert_contains("blocked by `own`");
    pr.assert_status("checks", "failure: 1 root blocked: see the comment");
    pr.says("author", "/apply").assert_contains("The check `own` could not run");
}

#[test]
fn tflint_gets_the_values_the_remote_modules_and_its_plugins() {
    let settings = "config {\n  disabled_by_default = true\n  call_module_type = \"all\"\n}\n\
                    rule \"terraform_map_duplicate_keys\" {\n  enabled = true\n}\n";
    let builder = World::builder().with_checks("{tflint: warn}").flag("--write-git-creds");
    let world =
        builder.with(file(".tflint.hcl", settings).and(file("modules/tags/main.tf", "variable \"tags\" {}"))).start();
    let call = format!(
        "module \"tags\" {{\n  source = \"git::{}/acme/infra.git//modules/tags\"\n  tags = {{ team = 1, (var.release) = 2 }}\n}}\n",
        world.forge.url
    );
    let pr = world.open(in_app("tags.tf", &call));
    pr.checked().assert_contains("passed");
    pr.comment("author", "/plan -- -var release=team");
    pr.checked().assert_contains("`terraform_map_duplicate_keys`");

    // The fake forge has no releases, so the test can only see that the download is tried and fails.
    let host = world.forge.url.trim_start_matches("http://");
    let plugin =
        format!("plugin \"own\" {{\n  enabled = true\n  version = \"1.0.0\"\n  source = \"{host}/acme/rules\"\n}}\n");
    pr.push("author", in_app(".tflint.hcl", &plugin).and(root(APP, "v2")));
    pr.checked().assert_contains("Failed to install a plugin");
}

#[test]
fn the_engines_checks_and_a_script_get_the_values_and_show_no_secret() {
    const SECRET: &str = "hunter2-correct-horse";
    on_both_engines(|engine| {
        let constant = if matches!(engine, Engine::Terraform) { "const = true" } else { "" };
        let code = format!(
            "variable \"kind\" {{\n  type = string\n  {constant}\n}}\nvariable \"password\" {{ sensitive = true }}\n\
             module \"it\" {{ source = \"./${{var.kind}}\" }}"
        );
        let test = "run \"values\" {\n  command = plan\n  assert {\n    condition = var.release != \"v3\"\n    \
                    error_message = \"The test has v3.\"\n  }\n}\n";
        let repos = r#"
repos: [{id: /.*/, checks: {validate: block, test: block, own: {mode: warn, run: 'cat $VALUES_DIR/*'}}}]
workflows:
  default:
    plan:
      steps: [init, env: {name: TF_VAR_password, command: cat $WORLD/password}, plan: {extra_args: [-var, kind=small]}]
"#;
        let world = World::builder().engine(engine).repos(repos).server_files(file("password", SECRET)).start();
        let pr =
            world.open(in_app("call.tf", &code).and(in_app("small/main.tf", "")).and(in_app("a.tftest.hcl", test)));
        pr.checked().assert_lacks("blocked");
        pr.comment("author", "/plan -- -var release=v3");
        let reply = pr.checked();
        reply.assert_contains("blocked by `test`*").assert_contains("The test has v3.");
        reply.assert_contains("password = ").assert_contains("kind = \"small\"").assert_lacks(SECRET);
        assert!(!world.bot().log().contains(SECRET));
        world.wait_for_cleanup();
    });
}
