//! What the inventory says of each root, and where it can be read.

use serde_json::{Value, json};

use crate::support::{APP, DATA, Merge, PROD, World, failure_in, no_file, no_root, resource, root, root_on_state_of};

#[test]
fn a_root_goes_from_unknown_to_ahead_to_current() {
    for builder in [World::builder(), World::builder().on_postgres()] {
        let world = builder.with(root(PROD, "v1")).flag("--api-secret=token").flag("--metrics-port=0").start();
        let pr = world.open_approved(root(APP, "v2"));
        world.assert_inventory(&["live/dev/app unknown", "live/prod/app unknown"]);
        pr.says("author", "/apply");
        world.assert_inventory(&["live/dev/app ahead", "live/prod/app unknown"]);
        pr.merge(Merge::Squash);
        world.assert_inventory(&["live/dev/app current", "live/prod/app unknown"]);

        let printed: Value = serde_json::from_str(&world.run_cli(&["inventory", "--json", "--pull=1"])).unwrap();
        let [row] = &printed.as_array().unwrap()[..] else { panic!("{printed}") };
        let facts = ["environment", "workspace", "pull", "commit", "by", "result"].map(|key| row[key].clone());
        assert_eq!(json!(facts), json!(["dev", "default", 1, pr.head(), "author", "succeeded"]));
        assert!(row["state"].as_str().unwrap().ends_with("state/live/dev/app/terraform.tfstate"));
        let answer = world.call_api("/api/inventory?pull=1", "token", Value::Null);
        assert_eq!(serde_json::from_str::<Value>(&answer.body).unwrap(), printed);
        assert_eq!(world.call_api("/api/inventory", "guess", Value::Null).status, 401);
        assert_eq!(world.call_api("/api/inventory?pul=1", "token", Value::Null).status, 400);
        assert_eq!(world.run_cli(&["inventory", "--json", "--repo=forge.test/other/repo"]).trim(), "[]");
        let table = world.run_cli(&["inventory"]);
        assert!(table.lines().nth(1).unwrap().contains("live/dev/app   dev          current  #1 "), "{table}");
        let metrics = world.bot().full_metrics();
        assert!(metrics.contains(r#"plangate_roots{environment="prod",status="unknown"} 1"#), "{metrics}");
        assert!(world.get_from_bot("/metrics").body.contains(r#"plangate_roots{status="current"} 1"#));
    }
}

#[test]
fn a_merge_is_owed_however_it_is_made_until_a_whole_apply() {
    for how in [Merge::Commit, Merge::Squash, Merge::Rebase] {
        let world = World::start();
        let first = world.open(root(APP, "v2"));
        first.planned();
        first.push("author", root(APP, "v3"));
        first.planned();
        first.merge(how);
        world.assert_inventory(&["live/dev/app behind #1"]);

        let second = world.open(resource(APP, "more"));
        second.planned().assert_contains("also carries #1**");
        second.says("author", "/plan -- -target=terraform_data.more");
        second.approved_by("reviewer");
        second.says("author", "/apply").assert_contains("Applied");
        world.assert_inventory(&["live/dev/app ahead #1"]);
        second.says("author", "/plan");
        second.approved_by("reviewer");
        second.says("author", "/apply");
        world.assert_inventory(&["live/dev/app ahead"]);
    }
}

#[test]
fn a_push_to_the_default_branch_is_owed_until_its_code_plans_clean() {
    let world = World::builder().with(root(DATA, "v1")).start();
    let pr = world.open(root(DATA, "v2"));
    pr.planned();
    world.push("maintainer", "main", root(APP, "v2"));
    world.assert_inventory(&["live/dev/app behind commit", "live/dev/data unknown"]);
    world.apply_by_hand(APP, root(APP, "v2"));
    pr.says("author", &format!("/plan -d {APP}")).assert_contains("no changes");
    world.assert_inventory(&["live/dev/app current", "live/dev/data unknown"]);
}

#[test]
fn a_clean_plan_of_unmerged_code_says_nothing_until_its_merge() {
    let world = World::start();
    world.apply_by_hand(APP, root(APP, "v2"));
    let pr = world.open(root(APP, "v2"));
    pr.planned().assert_contains("no changes");
    world.assert_inventory(&["live/dev/app unknown"]);
    pr.merge(Merge::Commit);
    world.assert_inventory(&["live/dev/app current"]);
}

#[test]
fn a_failed_root_keeps_its_debt_when_it_moves_and_loses_its_entry_when_it_is_destroyed() {
    let world = World::start();
    let broken = world.open_approved(failure_in(APP));
    broken.says("author", "/apply").assert_contains("Apply failed");
    broken.merge(Merge::Squash);
    world.assert_inventory(&["live/dev/app failed #1"]);

    let old_files = no_root(APP).and(no_file(&format!("{APP}/broken.tf")));
    let moving = world.open(old_files.and(root_on_state_of(APP, DATA, "v1")));
    moving.planned();
    moving.merge(Merge::Squash);
    world.assert_inventory(&["live/dev/data failed #1 #2"]);

    let deleting = world.open_approved(no_root(DATA));
    deleting.says("author", &format!("/apply -d {DATA}")).assert_contains("destroyed");
    deleting.merge(Merge::Squash);
    world.assert_inventory(&[]);
}
