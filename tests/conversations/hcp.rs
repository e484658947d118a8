//! Roots whose state is in HCP Terraform, through the `remote` backend or the `cloud` block.

use crate::support::{APP, DATA, Engine, ExecutionMode, Hcp, atlantis_yaml, file, on_both_engines};

const REMOTE: &str = r#"backend "remote""#;
const CLOUD: &str = "cloud";
const BY_PREFIX: &str = r#"prefix = "app-""#;
const BY_TAGS: &str = r#"tags = ["app"]"#;

/// With two workspaces to choose from, `init` fails unless it is told which one to use. `prefix` is what HCP Terraform
/// adds to their names.
fn apply_prod_and_then_dev(engine: Engine, block: &str, workspaces: &str, prefix: &str) {
    let (dev, prod) = (format!("{prefix}dev"), format!("{prefix}prod"));
    let hcp = Hcp::start(&[&dev, &prod]);
    let projects =
        atlantis_yaml("projects: [{dir: live/dev/app, workspace: prod}, {dir: live/dev/app, workspace: dev}]");
    let values = file("live/dev/app/env/prod.tfvars", r#"release = "for-prod""#);
    let main = hcp.root(block, workspaces, APP, "v1").and(projects).and(values);
    let world = hcp.world().engine(engine).with(main).start();
    let pr = world.open_approved(hcp.root(block, workspaces, APP, "v2"));

    pr.says("author", "/apply -w prod").assert_contains("Applied");
    assert_eq!(hcp.releases(), [format!("{dev}: no state"), format!("{prod}: for-prod")]);
    pr.says("author", "/apply -w dev").assert_contains("Applied");
    assert_eq!(hcp.releases(), [format!("{dev}: v2"), format!("{prod}: for-prod")]);
}

#[test]
fn each_workspace_of_a_prefix_is_applied_into_its_own_state() {
    on_both_engines(|engine| apply_prod_and_then_dev(engine, REMOTE, BY_PREFIX, "app-"));
}

#[test]
fn each_workspace_of_a_tag_is_applied_into_its_own_state() {
    on_both_engines(|engine| apply_prod_and_then_dev(engine, CLOUD, BY_TAGS, ""));
}

#[test]
fn a_root_that_names_its_workspace_needs_none_in_its_project() {
    on_both_engines(|engine| {
        let hcp = Hcp::start(&["app", "data"]);
        let roots = |app, data| {
            hcp.root(REMOTE, r#"name = "app""#, APP, app).and(hcp.root(CLOUD, r#"name = "data""#, DATA, data))
        };
        let world = hcp.world().engine(engine).with(roots("v1", "v1")).start();

        world.open_approved(roots("v2", "v3")).says("author", "/apply").assert_contains("Applied");
        assert_eq!(hcp.releases(), ["app: v2", "data: v3"]);
    });
}

#[test]
fn an_env_step_chooses_the_workspace() {
    on_both_engines(|engine| {
        let hcp = Hcp::start(&["dev", "prod"]);
        let projects = atlantis_yaml(
            "
projects: [{dir: live/dev/app, workflow: own}]
workflows: {own: {plan: {steps: [env: {name: TF_WORKSPACE, value: prod}, init, plan]}}}",
        );
        let world = hcp
            .world()
            .engine(engine)
            .with_custom_workflows()
            .with(hcp.root(CLOUD, BY_TAGS, APP, "v1").and(projects))
            .start();

        world.open_approved(hcp.root(CLOUD, BY_TAGS, APP, "v2")).says("author", "/apply").assert_contains("Applied");
        assert_eq!(hcp.releases(), ["dev: no state", "prod: v2"]);
    });
}

#[test]
fn a_workspace_that_cannot_save_a_plan_is_told_to_use_local_execution() {
    on_both_engines(|engine| {
        let hcp = Hcp::start(&["app"]);
        hcp.set_execution_mode("app", ExecutionMode::Remote);
        let root = |release| hcp.root(REMOTE, r#"name = "app""#, APP, release);
        let world = hcp.world().engine(engine).with(root("v1")).start();

        world.open(root("v2")).planned().assert_contains("Plan failed").assert_contains("local execution");
    });
}

#[test]
fn a_plan_and_its_approval_outlast_a_locked_workspace() {
    on_both_engines(|engine| {
        let hcp = Hcp::start(&["app"]);
        let root = |release| hcp.root(CLOUD, r#"name = "app""#, APP, release);
        let count_plans = r#"if [ "$1" = plan ]; then echo plan >>"$WORLD/plans"; fi"#;
        let world = hcp.world().engine(engine).before_the_engine(count_plans).with(root("v1")).start();
        let pr = world.open_approved(root("v2"));

        hcp.set_locked("app", true);
        pr.says("author", "/apply").assert_contains("the state is locked").assert_contains("acme/app");
        world.assert_nothing_applied();

        hcp.set_locked("app", false);
        pr.says("author", "/apply").assert_contains("Applied");
        assert_eq!(hcp.releases(), ["app: v2"]);
        assert_eq!(world.read("plans"), "plan\n");
    });
}
