//! States that GitLab stores, each of which has two addresses.

use serde_json::json;

use crate::support::{APP, Builder, DATA, Files, GitLab, PROD, STATE_TOKEN, World, file};

const BY_ID: &str = "7";
const BY_PATH: &str = "Acme%2Fplatform%2Finfra";

/// `main` gives the files of the first commit, which depend on the fake's port.
fn start(builder: Builder, main: impl FnOnce(&GitLab) -> Files) -> World<GitLab> {
    let gitlab = builder.new_gitlab();
    builder
        .with(main(&gitlab))
        .env("TF_HTTP_USERNAME", "deployer")
        .env("TF_HTTP_PASSWORD", STATE_TOKEN)
        .start_with(gitlab)
}

fn managed(gitlab: &GitLab, dir: &str, release: &str, (project, state): (&str, &str)) -> Files {
    GitLab::managed_root(dir, release, &gitlab.state_address(project, state))
}

#[test]
fn a_hold_and_a_lock_are_on_the_state_under_both_addresses() {
    let world = start(World::builder().without_approvals(), |_| file("README.md", "Infrastructure"));
    let first = world.open(managed(&world.forge, "live/dev/one", "v1", (BY_ID, "shared")));
    let second = world.open(managed(&world.forge, "live/qa/two", "v1", (BY_PATH, "shared")));
    _ = (first.planned(), second.planned());
    let running = world.begin_apply(&first);
    second.says("maintainer", "/force-unlock -d live/qa/two a-lock").assert_contains("a run of !1 is using that state");
    drop(running);
    first.reply().assert_contains("Applied");
    second.says("author", "/plan").assert_contains("!1 has applied here");

    world.forge.records().states.get_mut("shared").unwrap().lock = Some(json!({ "ID": "left-behind" }));
    second.says("maintainer", "/force-unlock -d live/qa/two left-behind").assert_contains("Lock removed");
    assert_eq!(world.forge.records().states["shared"].lock, None);
}

#[test]
fn a_layer_is_found_under_the_other_address() {
    let data = |gitlab: &GitLab, output: &str| {
        managed(gitlab, DATA, "v1", (BY_PATH, "data"))
            .and(file(format!("{DATA}/out.tf"), format!("output \"a\" {{ value = \"{output}\" }}")))
    };
    let world = start(World::builder().without_approvals(), |gitlab| {
        let config = format!("config = {{ address = \"{}\" }}", gitlab.state_address(BY_ID, "data"));
        let reader = format!(
            "data \"terraform_remote_state\" \"data\" {{\n backend = \"http\"\n {config}\n}}\n\
             output \"a\" {{ value = data.terraform_remote_state.data.outputs.a }}"
        );
        data(gitlab, "old").and(file(format!("{APP}/below.tf"), reader))
    });
    world.apply_by_hand(DATA, data(&world.forge, "old"));
    let pr = world.open(data(&world.forge, "new"));
    assert_eq!(pr.planned().roots(), [APP, DATA]);
    pr.says("author", "/apply -d live/dev/data").assert_contains("Applied");
    pr.planned().assert_contains("\"new\"");
}

#[test]
fn a_protected_state_is_protected_under_its_other_address() {
    let world = start(World::builder().without_approvals(), |gitlab| managed(gitlab, PROD, "v1", (BY_PATH, "prod")));
    let pr = world.open(managed(&world.forge, DATA, "v1", (BY_ID, "prod")));
    pr.planned().assert_contains("the state of the protected root `live/prod/app`");
    pr.says("author", "/apply").assert_contains("needs 1 approval");
}

#[test]
fn a_state_in_a_project_that_the_bot_cannot_see_needs_its_id() {
    let world = start(World::builder().without_approvals(), |_| file("README.md", "Infrastructure"));
    let pr = world.open(managed(&world.forge, DATA, "v1", ("acme%2Fstates", "data")));
    pr.planned().assert_contains("Plan failed").assert_contains("Put the project's id in the address");
}
