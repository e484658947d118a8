//! A namespace of its own for each test, in the Kubernetes that the tests share.

use std::{process::Command, sync::Once};

use serde_json::Value;
use tempfile::TempDir;

use super::{
    helm::{CHART, client, helm},
    json::{text, texts},
};
use crate::support::{eventually, outcome, run, unique_name};

const SERVICE_MONITORS: &str =
    concat!(env!("CARGO_MANIFEST_DIR"), "/tests/conversations/chart/fixtures/service-monitors.yaml");

pub struct Namespace {
    name: String,
    home: TempDir,
}

impl Namespace {
    /// The namespace enforces the "restricted" Pod Security Standard.
    pub fn create() -> Self {
        static DEFINITIONS: Once = Once::new();
        let namespace = Self { name: unique_name().replace('_', "-"), home: TempDir::new().unwrap() };
        DEFINITIONS.call_once(|| {
            namespace.kubectl(&["apply", "--filename", SERVICE_MONITORS]);
            namespace.kubectl(&["wait", "--for=condition=Established", "--filename", SERVICE_MONITORS]);
        });
        namespace.kubectl(&["create", "namespace", &namespace.name]);
        namespace.kubectl(&["label", "namespace", &namespace.name, "pod-security.kubernetes.io/enforce=restricted"]);
        namespace
    }

    #[track_caller]
    pub fn install(&self, release: &str, values: &[&str]) {
        self.helm(&["install", release, CHART], values);
    }

    #[track_caller]
    pub fn upgrade(&self, release: &str, values: &[&str]) {
        self.helm(&["upgrade", release, CHART], values);
    }

    #[track_caller]
    pub fn uninstall(&self, release: &str) {
        self.helm(&["uninstall", release], &[]);
    }

    #[track_caller]
    pub fn create_secret(&self, name: &str, entries: &[(&str, &str)]) {
        let literals = entries.iter().map(|(key, value)| format!("--from-literal={key}={value}"));
        run(self.command().args(["create", "secret", "generic", name]).args(literals));
    }

    /// `what` is one object, such as `service/plangate`, or kinds whose objects come as a list in `items`.
    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&["get", what, "--output=json"])).unwrap()
    }

    /// The values at `path` in one object.
    #[track_caller]
    pub fn fields(&self, object: &str, path: &str) -> Vec<String> {
        texts(&self.get(object), path)
    }

    /// The names of the pods that match a label selector.
    pub fn pods(&self, selector: &str) -> Vec<String> {
        let names =
            self.kubectl(&["get", "pods", "--selector", selector, "--output=jsonpath={.items[*].metadata.name}"]);
        names.split_whitespace().map(str::to_owned).collect()
    }

    /// The names of the pods that have all of `labels`, which is a map.
    pub fn pods_with(&self, labels: &Value) -> Vec<String> {
        let terms = labels.as_object().unwrap().iter().map(|(key, value)| format!("{key}={}", text(value)));
        self.pods(&terms.collect::<Vec<_>>().join(","))
    }

    /// Waits until exactly `COUNT` pods match a label selector, and returns their names.
    /// A pod exists only once the namespace has admitted it.
    #[track_caller]
    pub fn wait_for_pods<const COUNT: usize>(&self, selector: &str) -> [String; COUNT] {
        let mut names = Vec::new();
        eventually(&format!("{COUNT} pods match {selector}"), || {
            names = self.pods(selector);
            names.len() == COUNT
        });
        names.try_into().unwrap()
    }

    /// Returns what the API server says to a request for `object`, which it does not store.
    pub fn dry_run_create(&self, object: &Value) -> String {
        std::fs::write(self.home.path().join("object.json"), object.to_string()).unwrap();
        outcome(self.command().args(["create", "--dry-run=server", "--filename=object.json"]))
    }

    #[track_caller]
    pub fn kubectl(&self, args: &[&str]) -> String {
        run(self.command().args(args))
    }

    fn command(&self) -> Command {
        let mut command = client("kubectl", self.home.path());
        command.args(["--namespace", &self.name]);
        command
    }

    #[track_caller]
    fn helm(&self, args: &[&str], values: &[&str]) {
        if let Err(message) = helm(&[args, &["--namespace", &self.name]].concat(), values) {
            panic!("helm {} failed:\n{message}", args[0]);
        }
    }
}

impl Drop for Namespace {
    /// The events say why a controller could not create a pod.
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("The namespace's events:\n{}", outcome(self.command().args(["get", "events"])));
        }
    }
}
