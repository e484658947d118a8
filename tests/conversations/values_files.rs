//! One directory that serves several environments through its values files.

use crate::support::{APP, Files, Merge, World, file, on_both_engines, resource, root};

fn values(workspace: &str, release: &str) -> Files {
    file(format!("{APP}/envs/{workspace}.tfvars"), format!("release = \"{release}\""))
}

/// A root whose variable has no default, so that it cannot plan without a values file.
fn needing_values() -> Files {
    root(APP, "v1").replacing("default = \"v1\"", "")
}

#[test]
fn each_pair_of_files_is_a_root_with_its_own_state_and_rules() {
    let site = root("site", "none").replacing("path          = \"$WORLD/state/site/terraform.tfstate\"", "");
    let pair = |name: &str| {
        file(format!("site/env/{name}/terraform.tfvars"), format!("release = \"{name}\""))
            .and(file(format!("site/env/{name}/backend.tfvars"), format!("path = \"$WORLD/state/{name}.tfstate\"")))
    };
    let world = World::builder().without_approvals().start();
    let pr = world.open(site.and(pair("staging")).and(pair("prod")));
    assert_eq!(pr.planned().roots(), ["prod: site", "staging: site"]);
    pr.says("author", "/apply").assert_contains("approval");
    assert_eq!(world.journal(), ["site staging"]);
    pr.approved_by("reviewer");
    pr.says("author", "/apply -d site -p prod");
    assert!(world.read("state/prod.tfstate").contains("\"prod\""));
}

#[test]
fn a_values_file_stands_for_its_workspace_only_once_that_exists() {
    on_both_engines(|engine| {
        let world = World::builder().engine(engine).with(needing_values()).start();
        let pr = world.open(values("blue", "small"));
        pr.planned().assert_contains("The backend has no workspace for `live/dev/app/envs/blue.tfvars`");
        pr.assert_status("apply", "pending: 1 file in no plan: see the comment");
        assert!(!world.path("state/live/dev/app/blue").exists());

        pr.says("author", "/plan -d live/dev/app -w blue");
        pr.approved_by("reviewer");
        pr.says("author", "/apply");
        assert_eq!(world.journal(), ["live/dev/app small"]);
        pr.assert_status("apply", "success: 1 root applied or without changes");
        pr.merge(Merge::Commit);

        let code = resource(APP, "more");
        let pr = world.open(code);
        pr.planned().assert_contains("`default` workspace is empty and has no values").assert_contains("1 to add");
        pr.assert_status("plan", "success: 1 root planned");
    });
}

#[test]
fn a_plan_for_an_empty_default_workspace_names_the_others() {
    let world = World::start();
    let pr = world.open(root(APP, "v2"));
    pr.planned().assert_lacks("workspace");
    pr.says("author", "/plan -w eu-live");
    pr.says("author", "/plan").assert_contains("the backend also has `eu-live`");
}
