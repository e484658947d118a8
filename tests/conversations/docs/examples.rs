//! Loads each YAML example of the manual as the program that reads that file would. `chart/examples.rs` renders those of
//! `values.yaml`.

use serde_json::Value;
use tempfile::TempDir;

use super::pages::{YamlExample, yaml_examples};
use crate::support::{outcome, plangate};

fn load(example: &YamlExample) -> Result<(), String> {
    let name = example.file_name().ok_or("name the file on the block's first line, as in `# repos.yaml`")?;
    let home = TempDir::new().unwrap();
    std::fs::write(home.path().join(name), &example.text).unwrap();
    let run = |args: &[&str]| outcome(plangate(home.path()).args(args));
    let validate = |args: &[&str]| Some(run(args)).filter(|said| said.starts_with("exit ")).map_or(Ok(()), Err);
    match name {
        "repos.yaml" => validate(&["validate", "--repo-config", name]),
        "atlantis.yaml" => validate(&["validate", name]),
        "config.yaml" => {
            // The server reads every key and value before it looks at GitHub's login. Two keys for one App stop it
            // there, so that it never calls the hosts in the example.
            let said = run(&["server", "--config", name, "--data-dir=data", "--gh-app-key=k", "--gh-app-key-file=k"]);
            let is_read = said.contains("--gh-app-key-file, not both") || said.contains("--gh-token-file");
            if is_read { Ok(()) } else { Err(said) }
        }
        _ => serde_saphyr::from_multiple::<Value>(&example.text).map(drop).map_err(|error| error.to_string()),
    }
}

#[test]
fn every_yaml_example_loads() {
    let examples = yaml_examples();
    assert!(examples.iter().any(|example| example.file_name() == Some("repos.yaml")));
    let failure = |example: &YamlExample| Some(format!("{}: {}", example.place, load(example).err()?.trim_end()));
    let failures: Vec<_> = examples.iter().filter_map(failure).collect();
    assert!(failures.is_empty(), "these examples do not load:\n{}", failures.join("\n"));
}

#[test]
fn a_wrong_example_does_not_load() {
    for text in [
        "repos: []",
        "# The rules\nrepos: []",
        "# repos.yaml\nrepo: []",
        "# atlantis.yaml\nprojects: []",
        "# config.yaml\nprot: 4141",
        "# config.yaml\nport: high",
        "# compose.yaml\nservices: [",
    ] {
        assert!(load(&YamlExample { place: String::new(), text: text.to_owned() }).is_err(), "{text}");
    }
}
