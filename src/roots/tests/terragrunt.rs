//! Terragrunt's units and stacks.

use super::*;
use crate::domain::terraform::Driver;

const TERRAGRUNT: &[(&str, &str)] = &[
    ("modules/vpc/main.tf", BACKEND),
    ("modules/app/main.tf", ""),
    ("live/common.tfvars", ""),
    (
        "live/terragrunt.hcl",
        r#"
        locals { env = read_terragrunt_config(find_in_parent_folders("env.hcl")) }
        remote_state {
          backend = "s3"
          config  = { bucket = "state-${local.env.locals.name}", key = "${path_relative_to_include()}/state" }
        }
        terraform {
          extra_arguments "common" { arguments = ["-var-file=${get_parent_terragrunt_dir()}/common.tfvars"] }
        }"#,
    ),
    ("live/dev/env.hcl", r#"locals { name = basename(get_terragrunt_dir()) }"#),
    (
        "live/dev/vpc/terragrunt.hcl",
        r#"
        include { path = find_in_parent_folders() }
        terraform { source = "../../../modules//vpc" }"#,
    ),
    (
        "live/dev/app/terragrunt.hcl",
        r#"
        include "root" { path = find_in_parent_folders() }
        terraform { source = "${get_repo_root()}/modules/app" }
        dependency "vpc" {
          config_path  = "../vpc"
          mock_outputs = { id = "mock", unused = "mock" }
        }
        inputs = { vpc = dependency.vpc.outputs.id }"#,
    ),
    (
        "live/dev/dns/terragrunt.hcl",
        r#"
        terraform { source = "git::https://example.test/dns.git//zone?ref=v1" }
        locals { loop = local.loop }
        dependencies { paths = ["../app", local.loop] }"#,
    ),
];

#[test]
fn a_terragrunt_unit_is_affected_by_its_source_and_all_that_it_includes_or_reads() {
    let both = ["live/dev/app", "live/dev/vpc"];
    assert_eq!(affected(TERRAGRUNT, "modules/vpc/main.tf"), ["live/dev/vpc"]);
    assert_eq!(affected(TERRAGRUNT, "modules/app/main.tf"), ["live/dev/app"]);
    assert_eq!(affected(TERRAGRUNT, "live/dev/dns/terragrunt.hcl"), ["live/dev/dns"]);
    for shared in ["live/terragrunt.hcl", "live/dev/env.hcl", "live/common.tfvars"] {
        assert_eq!(affected(TERRAGRUNT, shared), both, "{shared}");
    }
}

#[test]
fn the_state_layers_and_mocks_of_a_terragrunt_unit_are_found() {
    let by_hand = "terraform {\n  backend \"s3\" {\n    bucket = \"state-dev\"\n    key = \"dev/vpc/state\"\n  }\n}";
    let index = index(&[TERRAGRUNT, &[("twin/main.tf", by_hand)]].concat());
    let [vpc, app, dns] = ["vpc", "app", "dns"].map(|name| root_of(&index, &format!("live/dev/{name}")));
    assert_eq!((vpc.state.is_some(), &vpc.state, dns.state), (true, &root_of(&index, "twin").state, None));
    assert_eq!(Layers::new(&index, &BTreeSet::new()).below(&dns.id), [app.id, vpc.id.clone()].into());
    assert_eq!(app.setup.driver, mocking(vpc.id.dir.as_str(), &["id"]));
}

#[test]
fn with_computed_mocks_every_used_output_may_be_mocked() {
    let unit = "dependency \"vpc\" {\n config_path = \"../vpc\"\n mock_outputs = jsondecode(run_cmd(\"mocks\"))\n}\ninputs = { id = \
                dependency.vpc.outputs.id }";
    assert_eq!(root_of(&index(&[("app/terragrunt.hcl", unit)]), "app").setup.driver, mocking("vpc", &["id"]));
}

#[test]
fn a_merged_mock_counts_as_deep_as_it_is_merged_and_as_far_as_it_is_used() {
    let known = r#"{ subnets = { a = "mock", b = { id = "mock" } }, unused = 1 }"#;
    for (mocks, strategy, used, expected) in [
        (known, "deep_map_only", "outputs.subnets.a", &["subnets/a"][..]),
        (known, "deep_map_only", r#"outputs["subnets"][get_env("KEY")]"#, &["subnets/a", "subnets/b/id"]),
        (known, "shallow", "outputs.subnets.a", &["subnets"]),
        (known, "shallow", "outputs", &["subnets", "unused"]),
        ("run_cmd(\"mocks\")", "deep_map_only", "outputs.subnets", &["subnets/*"]),
        ("run_cmd(\"mocks\")", "shallow", "outputs", &["*"]),
    ] {
        let unit = format!(
            "dependency \"vpc\" {{\n config_path = \"../vpc\"\n mock_outputs = {mocks}\n mock_outputs_merge_strategy_with_state = \
             \"{strategy}\"\n}}\ninputs = {{ id = dependency.vpc.{used} }}"
        );
        let driver = root_of(&index(&[("app/terragrunt.hcl", &unit)]), "app").setup.driver;
        assert_eq!(driver, mocking("vpc", expected), "{unit}");
    }
}

fn mocking(dependency: &str, paths: &[&str]) -> Driver {
    let mocked = serde_json::from_value(serde_json::json!({ dependency: paths })).unwrap();
    Driver::Terragrunt { mocked, mocked_elsewhere: BTreeSet::new(), stack: None }
}

const MODULE: (&str, &str) =
    ("modules/app/main.tf", "variable \"code\" {}\nlocals { a = file(\"${var.code}/handler.py\") }");
const SOURCE: &str = "terraform { source = \"${get_repo_root()}/modules//app\" }\n";

#[test]
fn a_unit_reads_the_paths_that_its_settings_evaluate_to() {
    for (settings, file) in [
        (r#"inputs = { code = "${get_repo_root()}/src/lambda" }"#, "src/lambda/other.py"),
        (r#"inputs = merge(jsondecode(sops_decrypt_file("../secrets.json")), { code = "x" })"#, "live/secrets.json"),
        (r#"inputs = { code = "../../../../../../src" }"#, "src/handler.py"),
        (r#"locals { a = read_terragrunt_config("../optional.hcl", {}) }"#, "live/optional.hcl"),
        (r#"locals { a = read_tfvars_file(find_in_parent_folders("all.tfvars")) }"#, "all.tfvars"),
        (
            r#"locals { a = mark_as_read(format("%s/%s.txt", dirname(get_terragrunt_dir()), "notes")) }"#,
            "live/notes.txt",
        ),
        (
            "generate \"a\" {\n path = \"a.tf\"\n contents = \"module \\\"a\\\" { source = \\\"../more\\\" }\"\n}",
            "modules/more/main.tf",
        ),
    ] {
        let unit = format!("{SOURCE}{settings}");
        let files =
            [MODULE, ("live/app/terragrunt.hcl", &unit), ("src/lambda/handler.py", ""), ("modules/more/main.tf", "")];
        assert_eq!(affected(&files, file), ["live/app"], "{settings}");
    }
}

#[test]
fn both_arms_of_a_source_count_and_neither_is_a_root() {
    let unit = r#"
        locals { base = get_env("PINNED", "yes") == "yes" ? "git::https://example.test/cloud.git" : "../../cloud" }
        terraform { source = "${local.base}//app" }"#;
    let files = [
        ("live/app/terragrunt.hcl", unit),
        ("cloud/app/main.tf", &(calls("../net") + BACKEND)),
        ("cloud/net/main.tf", ""),
        ("cloud/README.txt", ""),
    ];
    assert_eq!(names(index(&files).roots()), ["live/app"]);
    assert_eq!(affected(&files, "cloud/net/main.tf"), ["live/app"]);
    assert_eq!(affected(&files, "cloud/README.txt"), [""; 0]);
}

#[test]
fn what_is_skipped_or_shared_is_no_root_and_is_not_destroyed() {
    let parent = "generate \"a\" {\n path = \"a.tf\"\n contents = file(\"shared.tf\")\n}";
    let before = [
        ("env/terragrunt.hcl", parent),
        ("env/shared.tf", ""),
        ("env/off/terragrunt.hcl", ""),
        ("catalog/app/terragrunt.hcl", "inputs = { name = values.name }"),
        ("env/optional/terragrunt.hcl", "inputs = { name = try(values.name, \"a\") }"),
    ];
    let off = "feature \"on\" { default = false }\nexclude {\n if = !feature.on.value\n actions = [\"all\"]\n}";
    let child = r#"{"include": {"path": "${find_in_parent_folders()}"}}"#;
    let after =
        index(&[&before[..], &[("env/off/terragrunt.hcl", off), ("env/app/terragrunt.hcl.json", child)]].concat());
    assert_eq!(names(after.roots()), ["env/app", "env/optional"]);
    assert_eq!(names(diff(&index(&before), &after).destroyed().keys()), [""; 0]);
}

#[test]
fn a_stack_generates_roots_from_its_templates() {
    let outer = r#"
        stack "eu" {
          source = "../catalog/region"
          path   = "eu"
          values = { team = "web" }
        }
        unit "remote" {
          source = "git::https://example.test/catalog.git//dns"
          path   = "dns"
        }"#;
    let inner = "unit \"app\" {\n source = \"${get_repo_root()}/catalog/app\"\n path = \"app\"\n values = { team = values.team }\n}";
    let unit = format!(
        "{SOURCE}include {{ path = find_in_parent_folders(\"root.hcl\") }}\ninputs = {{ code = \"${{get_repo_root()}}/teams/${{values.team}}\" }}"
    );
    let files = [
        MODULE,
        ("root.hcl", ""),
        ("live/terragrunt.stack.hcl", outer),
        ("catalog/region/terragrunt.stack.hcl", inner),
        ("catalog/app/terragrunt.hcl", &unit),
        ("teams/web/handler.py", ""),
        ("teams/db/handler.py", ""),
    ];
    let [dns, app] = ["live/.terragrunt-stack/dns", "live/.terragrunt-stack/eu/.terragrunt-stack/app"];
    assert_eq!(names(index(&files).roots()), [dns, app]);
    for (changed, expected) in [
        ("live/terragrunt.stack.hcl", &[dns, app][..]),
        ("root.hcl", &[dns, app]),
        ("catalog/region/terragrunt.stack.hcl", &[app]),
        ("catalog/app/terragrunt.hcl", &[app]),
        ("modules/app/main.tf", &[app]),
        ("teams/web/handler.py", &[app]),
        ("teams/db/handler.py", &[]),
    ] {
        assert_eq!(affected(&files, changed), expected, "{changed}");
    }
    for (stack, destroyed) in [("", &[dns, app][..]), ("unit {{{", &[]), ("units \"eu\" {}", &[])] {
        let after = index(&[&files[..], &[("live/terragrunt.stack.hcl", stack)]].concat());
        assert_eq!(names(diff(&index(&files), &after).destroyed().keys()), destroyed, "{stack}");
    }
}

#[test]
fn a_directory_with_its_own_state_stays_a_root_when_a_unit_uses_it_as_its_source() {
    let unit = (
        "copy/terragrunt.hcl",
        "terraform { source = \"../app\" }\nremote_state = { backend = \"local\", config = { path = \"/states/copy\" } }",
    );
    let with_a_state = backend("local", "path = \"/states/app\"");
    assert_eq!(names(index(&[("app/main.tf", &with_a_state), unit]).roots()), ["app", "copy"]);
    let before = index(&[("app/main.tf", BACKEND)]);
    let after = index(&[("app/main.tf", BACKEND), unit]);
    assert_eq!((names(after.roots()), diff(&before, &after).destroyed().len()), (vec!["copy".to_owned()], 0));
}
