//! A repository is known by its id, whatever its name.

use crate::support::{APP, Builder, DATA, Forge, PullRequest, World, file, next_second, root};

fn start(builder: Builder) -> World {
    builder.env("PLANGATE_REPO_ALLOWLIST", "127.0.0.1/acme/*").start()
}

#[test]
fn holds_rules_and_the_inventory_outlast_a_rename() {
    let rules = "repos: [{id: 127.0.0.1/acme/infra, environments: [{name: dev, approvers: [maintainer]}]}]";
    let world = start(World::builder().repos(rules));
    let first = world.open(root(APP, "v2"));
    first.planned();
    first.approved_by("maintainer");
    // The result is written before any webhook has told the new name.
    let applying = world.begin_apply(&first);
    world.forge.rename("acme/platform");
    drop(applying);
    first.reply().assert_contains("Applied: 1 added");
    first.assert_success("apply");

    let second = world.open_approved(root(APP, "v3"));
    second.says("author", "/apply").assert_contains("`maintainer`");
    second.approved_by("maintainer");
    second.comment("author", "/apply");
    second.wait_for_progress("#1");
    world.restart_bot();
    let inventory = world.run_cli(&["inventory", "--repo=127.0.0.1/acme/platform"]);
    assert!(inventory.contains("127.0.0.1/acme/platform  live/dev/app  dev          ahead"), "{inventory}");
    assert!(world.run_cli(&["audit", "--repo=127.0.0.1/acme/platform"]).contains("apply_finished"));
    second.says_meanwhile("author", "/cancel", "Cancelled the runs");
    second.reply();
}

#[test]
fn the_hold_of_a_root_that_is_only_a_script_outlasts_a_rename() {
    let config = "
version: 3
projects: [{dir: jobs, workflow: own, autoplan: {when_modified: ['*.sh']}}]
workflows: {own: {plan: {steps: [run: cat job.sh]}, apply: {steps: [run: sh job.sh]}}}";
    let rules =
        "repos: [{id: /.*/, apply_requirements: [], allow_custom_workflows: true, allowed_overrides: [workflow]}]";
    let world = start(World::builder().repos(rules).with(file("atlantis.yaml", config)));
    let first = world.open(file("jobs/job.sh", "echo first"));
    first.planned();
    first.says("author", "/apply").assert_contains("Applied");

    world.forge.rename("acme/platform");
    let second = world.open(file("jobs/job.sh", "echo second"));
    second.planned().assert_contains("#1 has applied here and is not merged");
}

#[test]
fn a_repository_that_takes_an_old_name_inherits_nothing() {
    let world = start(World::builder().without_approvals());
    let first = world.open(root(APP, "v2"));
    first.planned();
    let (forge, copy) = world.second_repository();
    copy.push(&forge, "author", "change", &root(DATA, "v1"));
    world.forge.rename("acme/platform");
    forge.rename("acme/infra");

    let newcomer = PullRequest::new(&forge, &copy, forge.open("change", "main"), "change".to_owned());
    assert_eq!(newcomer.number, first.number);
    newcomer.planned().assert_contains(DATA).assert_lacks(APP);
    first.says("author", "/apply").assert_contains("Applied: 1 added");
    assert_eq!(world.journal(), ["live/dev/app v2"]);
}

#[test]
fn a_result_does_not_reach_the_repository_that_has_taken_the_name_unannounced() {
    let world = start(World::builder().without_approvals());
    let (forge, copy) = world.second_repository();
    copy.push(&forge, "author", "change", &root(DATA, "v1"));
    let stranger = forge.without_webhooks(|| forge.open("change", "main"));
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    let applying = world.begin_apply(&pr);
    pr.wait_for_progress("Running");
    world.forge.rename("acme/platform");
    forge.rename("acme/infra");
    next_second();
    next_second();
    drop(applying);
    pr.reply().assert_contains("Applied: 1 added");
    assert!(forge.comments(stranger).is_empty());
}
