//! One directory with several environments, and listed projects.

use super::*;

const LOCAL: &str = "terraform {\n  backend \"local\" {}\n}\n";

fn site(files: &[&'static str]) -> Vec<(&'static str, &'static str)> {
    [("site/main.tf", LOCAL)].into_iter().chain(files.iter().map(|file| (*file, ""))).collect()
}

#[test]
fn values_files_and_backend_files_make_roots() {
    for (files, roots) in [
        (&["site/envs/prod.tfvars", "site/envs/prod.hcl"][..], &["prod: site"][..]),
        (&["site/envs/prod.tfvars", "site/envs/prod.backend.hcl"], &["prod: site"]),
        (&["site/envs/prod.tfvars.json", "site/backends/prod.s3.tfbackend"], &["prod: site"]),
        (&["site/env/test/terraform.tfvars", "site/env/test/backend.tfvars"], &["test: site"]),
        (&["site/eu-1.tfvars", "site/backend-eu-1.conf", "site/common.tfvars"], &["eu-1: site"]),
        (&["site/envs/blue.tfvars", "site/terraform.tfvars", "site/a.auto.tfvars"], &["site (blue)", "site"]),
        (
            &["site/us/prod.tfvars", "site/us/prod.hcl", "site/envs/eu/prod.tfvars", "site/envs/eu/prod.hcl"],
            &["eu-prod: site", "us-prod: site"],
        ),
        (
            &["site/envs/prod.tfvars", "site/envs/prod.auto.tfvars", "site/envs/prod.hcl", "site/docs/prod.hcl"],
            &["prod: site"],
        ),
        (&["site/a/blue.tfvars", "site/b/blue.tfvars", "site/tests/small.tfvars"], &["site"]),
    ] {
        assert_eq!(names(index(&site(files)).roots()), roots, "{files:?}");
    }
}

#[test]
fn one_environments_files_affect_only_its_root() {
    let files = site(&["site/dev.tfvars", "site/dev.hcl", "site/prod.tfvars", "site/prod.hcl"]);
    assert_eq!(affected(&files, "site/dev.tfvars"), ["dev: site"]);
    assert_eq!(affected(&files, "site/prod.hcl"), ["prod: site"]);
    assert_eq!(affected(&files, "site/main.tf"), ["dev: site", "prod: site"]);
    assert_eq!(affected(&files, "site/common.tfvars"), [""; 0]);

    let config = "
version: 3
projects: [{name: dev, dir: site, workflow: own}, {name: prod, dir: site, workflow: own}]
workflows: {own: {plan: {steps: [{run: 'tofu plan -var-file $PROJECT_NAME.tfvars'}]}}}";
    assert_eq!(affected(&[&files[..], &[("atlantis.yaml", config)]].concat(), "site/dev.tfvars"), ["dev: site"]);
}

#[test]
fn pairs_are_found_where_the_code_reads_the_folder_of_its_environment() {
    let reads = ("site/reads.tf", "variable \"env\" {}\nlocals { a = fileset(\"env/${var.env}\", \"*\") }");
    let files = [&site(&["site/env/blue/terraform.tfvars", "site/env/blue/backend.tfvars"])[..], &[reads]].concat();
    assert_eq!(names(index(&files).roots()), ["blue: site"]);
}

#[test]
fn a_pair_is_destroyed_only_once_both_its_files_are_gone() {
    let pair = [("site/old.tfvars", ""), ("site/old.hcl", "path = \"/states/old\"")];
    let before = index(&[&site(&[])[..], &pair].concat());
    let destroyed = |left: &[_]| names(diff(&before, &index(&[&site(&[])[..], left].concat())).destroyed().keys());
    assert_eq!(destroyed(&[]), ["old: site"]);
    assert_eq!(destroyed(&pair[1..]), [""; 0]);
    assert_eq!(destroyed(&[("config/old.hcl", pair[1].1)]), [""; 0]);
    assert_eq!(destroyed(&[("site/new.tfvars", ""), ("site/new.hcl", pair[1].1)]), [""; 0]);
}

#[test]
fn a_project_that_is_added_or_changed_is_affected() {
    let listing = |projects: &str| {
        index(&[
            ("a/main.tf", ""),
            ("b/main.tf", ""),
            ("atlantis.yaml", &format!("version: 3\nprojects: [{projects}]")),
        ])
    };
    for (projects, expected) in
        [("{dir: a}, {dir: b}", &["b"][..]), ("{dir: a, terraform_version: 1.9.0}", &["a"]), ("{ dir: ./a }", &[])]
    {
        assert_eq!(names(diff(&listing("{dir: a}"), &listing(projects)).affected().keys()), expected, "{projects}");
    }
    assert_eq!(names(listing("{dir: a}, {dir: typo}").missing_projects()), ["typo"]);
}

#[test]
fn a_root_that_its_values_protect_stays_protected_under_other_values() {
    let with_values = |file: &str| {
        let workflow = format!("{{plan: {{steps: [init, {{plan: {{extra_args: [-var-file={file}]}}}}]}}}}");
        index(&[
            ("site/main.tf", BACKEND),
            (
                "atlantis.yaml",
                &format!("version: 3\nprojects: [{{dir: site, workflow: w}}]\nworkflows: {{w: {workflow}}}"),
            ),
        ])
    };
    let config = samples::config();
    let repo = samples::pull_id(1).repo;
    let protected = [with_values("prod.tfvars").protected_roots(&config, &repo, &[])];
    for (file, has_alias) in [("prod.tfvars", false), ("copy.tfvars", true)] {
        let root = with_protected_alias(root_of(&with_values(file), "site"), &protected);
        assert_eq!(
            (config.rules(&repo, &root).is_protected(), root.protected_alias.is_some()),
            (true, has_alias),
            "{file}"
        );
    }
}

#[test]
fn a_root_that_its_name_protects_stays_protected_under_another_name() {
    let named = |names: &[&str]| {
        let projects: String = names.iter().map(|name| format!("\n- {{name: {name}, dir: site}}")).collect();
        index(&[("site/main.tf", BACKEND), ("atlantis.yaml", &format!("version: 3\nprojects:{projects}"))])
    };
    let config = samples::config();
    let repo = samples::pull_id(1).repo;
    let protected = [named(&["prod", "qa"]).protected_roots(&config, &repo, &[])];
    let head = named(&["qa", "web"]);
    let is_protected = |id| {
        config
            .rules(&repo, &with_protected_alias(head.root(id, &PlanArgs::default()).unwrap(), &protected))
            .is_protected()
    };
    assert_eq!(head.roots().map(is_protected).collect::<Vec<_>>(), [false, true]);
}

#[test]
fn values_files_that_make_no_root_are_named_when_the_code_changes() {
    let files = site(&[
        "site/dev.tfvars",
        "site/dev.hcl",
        "site/common.tfvars",
        "site/prod.tfvars",
        "site/a/prod.hcl",
        "site/b/prod.hcl",
    ]);
    let before = index(&files);
    let after = index(&[&files[..], &[("site/more.tf", "")]].concat());
    let diff = diff(&before, &after);
    let unclaimed = diff.unclaimed(&after, &diff.affected().into_keys().collect());
    assert_eq!(unclaimed.settings, ["site/prod.tfvars".parse().unwrap()]);
    assert_eq!(unclaimed.unused_values.first, ["site/common.tfvars".parse().unwrap()]);
}

#[test]
fn an_open_project_may_read_values_that_belong_to_no_other_environment() {
    let config = "
version: 3
projects: [{name: dev, dir: site, workflow: flags}, {name: prod, dir: site, workflow: script}]
workflows:
  flags: {plan: {steps: [init, {plan: {extra_args: [-var-file=common.tfvars, -var-file=dev.tfvars]}}]}}
  script: {plan: {steps: [{init: {extra_args: [-backend-config=prod.hcl]}}, {run: sh plan.sh}]}}";
    let files =
        [&site(&["site/common.tfvars", "site/dev.tfvars", "site/prod.hcl"])[..], &[("atlantis.yaml", config)]].concat();
    assert_eq!(affected(&files, "site/common.tfvars"), ["dev: site", "prod: site"]);
    assert_eq!(affected(&files, "site/dev.tfvars"), ["dev: site"]);
}

#[test]
fn a_file_that_the_code_reads_by_the_workspaces_name_stands_for_that_workspace() {
    let reads = ("site/reads.tf", "locals { a = file(\"../cfg/${terraform.workspace}.json\") }");
    let files = [&site(&["cfg/dev.json", "cfg/prod.json"])[..], &[reads]].concat();
    assert_eq!(affected(&files, "cfg/prod.json"), ["site (prod)"]);
    assert_eq!(affected(&files, "site/main.tf"), ["site", "site (dev)", "site (prod)"]);
}
