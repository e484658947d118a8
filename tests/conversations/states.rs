//! What the engine says about states where the code does not tell: moves, other states, protection and layers.

use insta::assert_snapshot;

use crate::support::{
    APP, DATA, Files, Merge, PROD, World, address_output, atlantis_yaml, file, no_root, on_both_engines, root,
    root_on_state_of,
};

/// Gives the root at `dir` the state of `owner` through a file outside the repository, which plangate does not read.
fn hidden_backend(world: &World, dir: &str, owner: &str) -> Files {
    let name = owner.replace('/', "-");
    std::fs::write(world.path(&name), format!("{}/state/{owner}/terraform.tfstate", world.path("").display())).unwrap();
    let path = format!("file(\"$WORLD/{name}\")");
    let unit = format!("remote_state {{\n  backend = \"local\"\n  config = {{ path = {path} }}\n}}");
    let code = root(dir, "v1").replacing(&format!("path          = \"$WORLD/state/{dir}/terraform.tfstate\""), "");
    code.and(file(format!("{dir}/terragrunt.hcl"), unit))
}

#[test]
fn a_listed_root_that_moves_to_an_unlisted_folder_is_not_destroyed() {
    let world = World::builder().with(atlantis_yaml(&format!("projects: [{{dir: {APP}}}]"))).start();
    world.apply_by_hand(APP, root(APP, "v1"));
    let pr = world.open(no_root(APP).and(hidden_backend(&world, DATA, APP)));
    assert_eq!(pr.planned().results(), "live/dev/app: Moved");
    pr.says("author", &format!("/apply -d {APP}")).assert_lacks("destroyed");
}

#[test]
fn the_engine_is_asked_for_the_state_of_a_protected_root_that_was_never_applied_here() {
    let world = World::start();
    world.push("maintainer", "main", hidden_backend(&world, PROD, PROD));
    world.apply_by_hand(PROD, root(PROD, "v1"));
    let copy = world.open(root_on_state_of(PROD, DATA, "v2"));
    copy.planned().assert_contains("the state of the protected root `live/prod/app`");
    let other = world.open(root("live/dev/dns", "v1"));
    other.planned().assert_lacks("protected root");
}

#[test]
fn a_root_that_is_pointed_at_an_empty_state_is_applied_only_by_name() {
    on_both_engines(|engine| {
        let world = World::builder().engine(engine).start();
        world.apply_by_hand(APP, root(APP, "v1"));
        let pr = world.open(root_on_state_of("elsewhere", APP, "v1"));
        assert_snapshot!(pr.planned(), @"
        ### Plan for `[commit]`: 1 to add

        - 👀 **`dev`**: 1 root planned · needs 1 approval

        **Next:** Ask a reviewer to read the plans and approve this pull request (or comment `/approve`). Then comment `/apply -d live/dev/app`.

        | Root | Environment | Add | Change | Replace | Destroy |
        |---|---|--:|--:|--:|--:|
        | `live/dev/app` | `dev` | 1 | | | |

        - **This root now uses the empty state `local: [world]/state/elsewhere/terraform.tfstate`**, and its resources are in `local: [world]/state/live/dev/app/terraform.tfstate`. The plan would make them a second time. To keep them, move the state by hand, as with `init -migrate-state`, then comment `/plan`.
        ");
        pr.approved_by("reviewer");
        pr.says("author", "/apply").assert_contains("To make everything anew in the empty state");
        pr.says("author", &format!("/apply -d {APP}")).assert_contains("1 added");
    });
}

#[test]
fn a_root_that_has_no_resources_yet_may_change_its_state() {
    let world = World::start();
    let pr = world.open_approved(root_on_state_of("elsewhere", APP, "v1"));
    pr.says("author", "/apply").assert_contains("1 added");
}

#[test]
fn a_state_that_the_pull_request_has_applied_to_and_left_is_destroyed() {
    let world = World::start();
    let pr = world.open_approved(root_on_state_of("mistyped", DATA, "v1"));
    pr.says("author", "/apply");
    pr.push("author", root(DATA, "v1"));
    pr.planned().assert_contains("state/mistyped/terraform.tfstate`, and no longer uses that state");
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("1 added").assert_lacks("1 destroyed");
    pr.assert_status("apply", "pending: Not applied yet");
    pr.says("author", &format!("/apply -d {DATA}")).assert_contains("1 destroyed");
    pr.assert_success("apply");
    assert!(!world.state("mistyped").contains("terraform_data"));
    pr.merge(Merge::Squash);
    world.assert_inventory(&["live/dev/app unknown", "live/dev/data current"]);
}

#[test]
fn a_workspace_that_was_applied_is_a_root_from_then_on() {
    let world = World::start();
    let first = world.open(root(APP, "v2"));
    first.planned();
    first.says("author", &format!("/plan -d {APP} -w blue"));
    first.approved_by("reviewer");
    first.says("author", "/apply");
    first.merge(Merge::Squash);
    assert_eq!(world.open(root(APP, "v3")).planned().roots(), [APP, "live/dev/app (blue)"]);
}

fn lower_layer(address: &str) -> Files {
    root(DATA, "v1").and(address_output(DATA, address))
}

/// Only a plan can tell which state this reads.
fn reader(world: &World) -> Files {
    let state = world.path(format!("state/{DATA}/terraform.tfstate"));
    std::fs::write(world.path("where"), state.to_str().unwrap()).unwrap();
    let code = r#"data "terraform_remote_state" "data" {
  backend = "local"
  config  = { path = file("$WORLD/where") }
}
resource "terraform_data" "link" { input = data.terraform_remote_state.data.outputs.address }"#;
    file(format!("{APP}/link.tf"), code)
}

#[test]
fn a_reader_that_only_the_inventory_knows_follows_the_output() {
    let world = World::builder().with(lower_layer("old")).start();
    world.apply_by_hand(DATA, lower_layer("old"));
    let first = world.open_approved(reader(&world));
    first.says("author", "/apply");
    first.merge(Merge::Squash);

    let second = world.open(lower_layer("new"));
    second.planned().assert_contains("This root reads an output or a parameter that changes");
    second.approved_by("reviewer");
    second.says("author", "/apply").assert_contains("1 output updated");
    assert_eq!(second.planned().results(), "live/dev/app: 1 to change");
    second.assert_status("apply", "pending: Not applied yet");
}

#[test]
fn a_plan_is_stale_once_an_output_that_it_has_read_is_changed_by_hand() {
    on_both_engines(|engine| {
        let world = World::builder().engine(engine).with(lower_layer("old")).start();
        world.apply_by_hand(DATA, lower_layer("old"));
        let pr = world.open_approved(reader(&world));
        world.apply_by_hand(DATA, lower_layer("new"));
        pr.says("author", "/apply")
            .assert_contains("a layer below it has changed its outputs")
            .assert_contains("Nothing was applied");
    });
}

#[test]
fn a_merge_is_owed_to_the_readers_of_its_outputs_even_if_they_come_later() {
    let world = World::builder().with(lower_layer("old")).start();
    world.apply_by_hand(DATA, lower_layer("old"));
    let change = world.open_approved(lower_layer("new"));
    change.merge(Merge::Squash);
    let late = world.open_approved(reader(&world));
    late.says("author", "/apply");
    late.merge(Merge::Squash);
    world.assert_inventory(&["live/dev/app current", "live/dev/data behind #1"]);

    change.says("author", "/apply").assert_contains("1 output updated");
    assert_eq!(change.planned().results(), "live/dev/app: 1 to change");
    world.assert_inventory(&["live/dev/app behind #1", "live/dev/data current"]);
}

#[test]
fn a_clean_plan_is_made_again_when_another_pull_request_changes_an_output_that_it_reads() {
    let world = World::builder().with(lower_layer("old")).start();
    world.apply_by_hand(DATA, lower_layer("old"));
    world.apply_by_hand(APP, root(APP, "v1").and(reader(&world)));
    let clean = world.open(reader(&world));
    clean.planned().assert_contains("no changes");
    world.open_approved(lower_layer("new")).says("author", "/apply");
    assert_eq!(clean.planned().results(), "live/dev/app: 1 to change");
}

#[test]
fn a_destroy_plan_is_not_applied_once_the_base_has_given_its_state_to_another_root() {
    let world = World::start();
    world.apply_by_hand(APP, root(APP, "v1"));
    let deleting = world.open_approved(no_root(APP));
    world.push("maintainer", "main", hidden_backend(&world, DATA, APP));
    assert_eq!(deleting.says("author", &format!("/apply -d {APP}")).results(), "live/dev/app: Moved");
}

#[test]
fn the_inventory_follows_a_state_through_every_root_that_has_it() {
    let world = World::start();
    let first = world.open_approved(root(APP, "v2"));
    first.says("author", "/apply");
    first.merge(Merge::Squash);
    let copy = world.open_approved(root_on_state_of(APP, DATA, "pasted"));
    copy.says("author", "/apply");
    world.assert_inventory(&["live/dev/app behind", "live/dev/data ahead"]);

    world.push("maintainer", "main", no_root(APP));
    copy.merge(Merge::Squash);
    world.assert_inventory(&["live/dev/data current"]);
}
