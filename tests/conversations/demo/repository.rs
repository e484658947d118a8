//! The demo's repository, made from `scripts/demo-repo`: three environments with three roots each.

use regex::Regex;
use serde_json::Value;

use crate::support::{Builder, Files, Gitea, World, file};

const ENVIRONMENTS: [&str; 3] = ["dev", "stage", "prod"];
/// Each layer reads the state of the layer before it, so they are applied in this order.
const LAYERS: [&str; 3] = ["network", "data", "app"];

/// Starts the bot on the repository with `extra` files, and applies all nine roots so that they have state.
pub fn start(builder: Builder, gitea: Gitea, extra: Files) -> World<Gitea> {
    let dirs = ENVIRONMENTS.map(|environment| LAYERS.map(|layer| format!("live/{environment}/{layer}"))).concat();
    let mut files = extra.and(file("README.md", source("README.md")));
    for module in ["database", "network", "service"] {
        let path = format!("modules/{module}/main.tf");
        files = files.and(file(&path, source(&path)));
    }
    for dir in &dirs {
        files = files.and(file(format!("{dir}/main.tf"), root_source(dir)));
    }

    gitea.make_the_bot_an_admin();
    let world = builder.with(files.clone()).start_with(gitea);
    for dir in &dirs {
        world.apply_by_hand(dir, files.clone());
    }
    world
}

/// The root at `dir`, with another value for one setting.
pub fn set(dir: &str, setting: &str, value: &str) -> Files {
    let source = root_source(dir);
    let line = Regex::new(&format!("(?m)^( *{setting} *= ).*")).unwrap();
    assert!(line.is_match(&source), "{dir} has no setting {setting}");
    file(format!("{dir}/main.tf"), line.replace(&source, format!("${{1}}{value}")))
}

/// The apps' module with a timeout, and a smoke test that fails while the world has a file `NAME-is-down`.
pub fn service_with_smoke_test() -> Files {
    let path = "modules/service/main.tf";
    let ending = r#"
    timeout_seconds = 30
  }
}

resource "terraform_data" "smoke_test" {
  provisioner "local-exec" {
    command = "test ! -e $WORLD/${var.name}-is-down"
  }
}
"#;
    file(path, source(path)).replacing("  }\n}\n", ending)
}

/// Checks the value with which a setting of the root at `dir` was last applied.
#[track_caller]
pub fn assert_state(world: &World<Gitea>, dir: &str, setting: &str, expected: u64) {
    let state: Value =
        serde_json::from_str(&world.read(&format!("{}.tfstate", dir.replace("live/", "state/")))).unwrap();
    let resource = state["resources"].as_array().unwrap().iter().find(|found| found["type"] == "terraform_data");
    let actual = &resource.unwrap()["instances"][0]["attributes"]["input"]["value"][setting];
    assert_eq!(actual, expected, "{setting} in the state of {dir}");
    println!("The state of {dir} has {setting} = {expected}.");
}

/// `dir` is `live/ENVIRONMENT/LAYER`.
fn root_source(dir: &str) -> String {
    let (environment, layer) = dir.trim_start_matches("live/").split_once('/').unwrap();
    let template = source(&format!("layers/{layer}.tf.in"));
    template.replace("@ENVIRONMENT@", environment).replace("@STATE_FOLDER@", "$WORLD/state")
}

fn source(path: &str) -> String {
    std::fs::read_to_string(format!("{}/scripts/demo-repo/{path}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}
