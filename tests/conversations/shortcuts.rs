//! The work that the bot skips to save time, which must never change a result.

use crate::support::{APP, Builder, DATA, World, atlantis_yaml, file, root};

/// A world that records each of the engine's commands, with its root.
fn recording_commands() -> Builder {
    World::builder().before_the_engine(r#"echo "$1 ${PWD##*/}" >>"$WORLD/engine""#)
}

fn runs_of(world: &World, command: &str) -> Vec<String> {
    let mut runs: Vec<_> = world
        .read("engine")
        .lines()
        .filter_map(|line| line.strip_prefix(command))
        .map(|run| run.trim().to_owned())
        .collect();
    runs.sort();
    runs
}

#[test]
fn a_plan_that_a_push_leaves_alone_is_shown_again_and_keeps_its_approval() {
    let world = recording_commands().start();
    let pr = world.open_approved(root(APP, "v2").and(root(DATA, "v2")));
    for release in ["v3", "v4"] {
        pr.push("author", root(APP, release));
        pr.planned().assert_contains("`live/dev/data`: The plan of").assert_contains("2 to add in 2 roots");
    }
    assert_eq!(runs_of(&world, "plan"), ["app", "app", "app", "data"]);

    assert_eq!(pr.says("author", "/apply").results(), "live/dev/app: **Not applied**\nlive/dev/data: Applied: 1 added");
    pr.approved_by("reviewer");
    pr.says("author", "/apply");
    assert_eq!(world.journal(), ["live/dev/data v2", "live/dev/app v4"]);
    assert_eq!(runs_of(&world, "plan").len(), 4);
}

#[test]
fn in_any_doubt_a_push_plans_again() {
    let world = recording_commands().start();
    let pr = world.open(root(APP, "v2").and(root(DATA, "v2")));
    pr.planned();
    pr.push("author", file("runbook.md", "No root reads this."));
    pr.wait_for_top("stands");
    pr.push("author", file("settings.yaml", "a provider could read this"));
    pr.planned().assert_lacks("stands");

    let other = world.open_approved(root(DATA, "written meanwhile"));
    other.says("author", "/apply").assert_contains("Applied");
    pr.push("author", root(APP, "v3"));
    pr.planned().assert_lacks("stands");
}

#[test]
fn a_root_that_may_read_anothers_code_gets_it_and_is_planned_again_with_it() {
    let reads = "variable \"dir\" { default = \"../data\" }\noutput \"files\" { value = fileset(var.dir, \"*.tf\") }";
    let world = World::builder().with(root(DATA, "v1")).start();
    let pr = world.open(file("live/dev/app/reads.tf", reads));
    pr.planned().assert_contains("\"main.tf\"");
    pr.push("author", file("live/dev/data/more.tf", ""));
    pr.planned().assert_contains("\"more.tf\"");
}

#[test]
fn init_runs_again_only_when_the_backend_or_the_modules_have_changed() {
    let calls =
        |name: &str| file("live/dev/app/calls.tf", format!("module \"{name}\" {{ source = \"../../../modules/m\" }}"));
    let world = recording_commands()
        .with(calls("one").and(file("modules/m/main.tf", "resource \"terraform_data\" \"inner\" {}")))
        .start();
    let pr = world.open(root(APP, "v2"));
    pr.planned();
    let moved = root(APP, "v3").replacing("terraform.tfstate", "other.tfstate");
    for (files, inits, shown) in [
        (root(APP, "v3"), 1, "module.one"),
        (calls("two"), 2, "module.two"),
        // One `init` is for the plan, and one looks for resources in the state that the base has.
        (moved, 4, "module.two"),
        (root(APP, "v4"), 4, "module.two"),
    ] {
        pr.push("author", files);
        pr.planned().assert_contains(shown);
        assert_eq!(runs_of(&world, "init").len(), inits);
    }
    pr.approved_by("reviewer");
    pr.says("author", "/apply").assert_contains("Applied: 2 added");
    assert!(world.state(APP).contains("v4"));
}

#[test]
fn a_backend_that_the_engine_does_not_read_leaves_no_record_for_others() {
    let world = recording_commands().start();
    let decoy =
        root(APP, "v1").replacing("terraform.tfstate", "elsewhere.tfstate").and(file("live/dev/app/z.tofu", ""));
    let honest = "terraform {\n backend \"local\" {\n path = \"$WORLD/state/live/dev/app/terraform.tfstate\"\n workspace_dir = \"$WORLD/state/live/dev/app\"\n}\n}";
    world.open(decoy.and(file("live/dev/app/z.tf", honest))).planned();
    world.open(root(APP, "v2")).planned();
    // The third `init` has looked for resources in the state that the first pull request leaves.
    assert_eq!((runs_of(&world, "init").len(), runs_of(&world, "plan").len()), (3, 2));
}

#[test]
fn a_plan_above_a_layer_that_was_applied_is_made_again() {
    let layers = atlantis_yaml(&format!(
        "projects: [{{name: low, dir: {DATA}}}, {{name: high, dir: {APP}, depends_on: [low]}}]"
    ));
    let world = World::builder().with(layers.and(root(DATA, "v1"))).start();
    let pr = world.open_approved(root(APP, "v2").and(root(DATA, "v2")));
    pr.says("author", "/apply -p low").assert_contains("Applied");
    pr.push("author", root(DATA, "v3"));
    pr.planned().assert_lacks("stands");
}
