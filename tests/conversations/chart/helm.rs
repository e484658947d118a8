//! Runs Helm on the chart. Values are given as YAML texts, and a later text overrides an earlier one.

use std::{path::Path, process::Command};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::{isolated, required_env};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/plangate");

pub const SINGLE: &str = include_str!("fixtures/single.yaml");
pub const TEAM: &str = include_str!("fixtures/team.yaml");
pub const OTHERS: &str = include_str!("fixtures/others.yaml");
pub const ATLANTIS: &str = include_str!("fixtures/atlantis.yaml");
/// Completes [`SINGLE`] for the tests that start no pod.
pub const GITEA: &str = "gitea: {baseUrl: 'http://gitea', token: t, secret: s}";

pub const ONE_POD: Base = Base(&[SINGLE, GITEA]);
pub const WITH_POOLS: Base = Base(&[SINGLE, GITEA, TEAM]);

/// `helm` or `kubectl`, which knows the tests' cluster and none of the user's own clusters, plugins or settings.
pub fn client(program: &str, home: &Path) -> Command {
    let mut command = isolated(program, home);
    command.env("KUBECONFIG", required_env("PLANGATE_TEST_KUBECONFIG"));
    command
}

/// Returns Helm's output, or its error message if it fails.
pub fn helm(args: &[&str], values: &[&str]) -> Result<String, String> {
    let home = TempDir::new().unwrap();
    let mut command = client("helm", home.path());
    command.args(args);
    for (index, text) in values.iter().enumerate() {
        let file = home.path().join(format!("values-{index}.yaml"));
        std::fs::write(&file, text).unwrap();
        command.arg("--values").arg(file);
    }
    let output = command.output().expect("cannot start helm: run scripts/test-chart");
    let stdout = String::from_utf8(output.stdout).unwrap();
    if output.status.success() { Ok(stdout) } else { Err(stdout + &String::from_utf8(output.stderr).unwrap()) }
}

/// The values that a test starts from. Each method puts its own `values` on top of them.
pub struct Base(pub &'static [&'static str]);

impl Base {
    /// Returns the list of all objects that the chart renders.
    #[track_caller]
    pub fn render(&self, values: &str) -> Value {
        let manifests = self.accepted(&["template", "plangate", CHART], values);
        Value::Array(serde_saphyr::from_multiple(&manifests).unwrap())
    }

    /// Returns the notes that Helm prints after an install.
    #[track_caller]
    pub fn notes(&self, values: &str) -> String {
        let output = self.accepted(&["install", "plangate", CHART, "--dry-run=client"], values);
        output.split_once("\nNOTES:").unwrap().1.to_owned()
    }

    #[track_caller]
    pub fn assert_passes_lint(&self, values: &str) {
        self.accepted(&["lint", "--strict", CHART], values);
    }

    #[track_caller]
    pub fn assert_accepts(&self, values: &str) {
        self.render(values);
    }

    #[track_caller]
    pub fn assert_refuses(&self, values: &str, words: &str) {
        let refusal = self.refusal(values);
        assert!(refusal.contains(words), "the chart refuses {values} without saying {words:?}:\n{refusal}");
    }

    /// Returns the first two words of each step that the chart's refusal lists.
    #[track_caller]
    pub fn refusal_steps(&self, values: &str) -> Vec<String> {
        let refusal = self.refusal(values);
        let steps = refusal.lines().filter_map(|line| line.trim_start().strip_prefix("- "));
        let starts = steps.map(|step| step.split_whitespace().take(2).collect::<Vec<_>>().join(" "));
        starts.map(|start| start.trim_end_matches([':', ',']).to_owned()).collect()
    }

    #[track_caller]
    fn accepted(&self, args: &[&str], values: &str) -> String {
        match helm(args, &[self.0, &[values]].concat()) {
            Ok(output) => output,
            Err(refusal) => panic!("the chart refuses {values}:\n{refusal}"),
        }
    }

    #[track_caller]
    fn refusal(&self, values: &str) -> String {
        match helm(&["template", "plangate", CHART], &[self.0, &[values]].concat()) {
            Ok(_) => panic!("the chart accepts {values}"),
            Err(refusal) => refusal,
        }
    }
}
