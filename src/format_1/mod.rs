//! Tests that this version still reads what plangate 0.1.0 stored, which is called format 1.
//!
//! The files are in `tests/fixtures/format-1`, and are never edited. When one of these tests fails, an upgrade would
//! lose or misread data, so change the code: give a new field a default, and keep a stored name with `serde(rename)`.

mod artifacts;
mod audit;
mod databases;
mod keys;
mod records;

use std::path::{Path, PathBuf};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::artifacts::Key;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(name)
}

pub fn read(name: &str) -> String {
    std::fs::read_to_string(fixture(name)).unwrap_or_else(|error| panic!("cannot read the fixture {name}: {error}"))
}

pub fn key() -> Key {
    Key::decode(&read("data/artifact.key")).unwrap()
}

/// Checks that this version computes each named value as the fixture `file` has it.
#[track_caller]
pub fn assert_pinned(file: &str, computed: &[(String, String)]) {
    let computed: Vec<_> = computed.iter().map(|(name, value)| format!("{name} => {value}")).collect();
    let pinned = read(file);
    for (computed, pinned) in computed.iter().zip(pinned.lines()) {
        assert_eq!(computed, pinned, "this version (left) differs from {file} (right)");
    }
    assert_eq!(computed.len(), pinned.lines().count(), "every line of {file} must be checked");
}

/// Parses `json` as a `T`, and checks that writing the result again loses nothing.
#[track_caller]
pub fn parse_without_loss<T: Serialize + DeserializeOwned>(json: &str) -> T {
    let value = serde_json::from_str(json)
        .unwrap_or_else(|error| panic!("cannot parse a {}: {error}\n{json}", std::any::type_name::<T>()));
    assert_keeps(json, &value);
    value
}

/// Checks that the JSON of `current` has everything that `stored` has. It may have more fields.
#[track_caller]
fn assert_keeps(stored: &str, current: &impl Serialize) {
    let current = serde_json::to_value(current).unwrap();
    if let Some(path) = first_loss(&serde_json::from_str(stored).unwrap(), &current) {
        panic!("the value at `{path}` is lost or changed\nformat 1: {stored}\nnow:      {current}");
    }
}

/// The path of the first value of `stored` that `current` lacks or has changed.
fn first_loss(stored: &Value, current: &Value) -> Option<String> {
    match (stored, current) {
        (Value::Object(stored), Value::Object(current)) => stored.iter().find_map(|(name, stored)| {
            let loss = match current.get(name) {
                None => Some(String::new()),
                // Of a root's `confinement`, only `places` has to survive an upgrade.
                Some(current) if name == "confinement" && stored.is_object() => {
                    first_loss(&json!({ "places": stored["places"] }), current)
                }
                Some(current) => first_loss(stored, current),
            };
            loss.map(|path| format!("/{name}{path}"))
        }),
        (Value::Array(stored), Value::Array(current)) if stored.len() == current.len() => {
            (0..stored.len()).find_map(|at| first_loss(&stored[at], &current[at]).map(|path| format!("/{at}{path}")))
        }
        _ => (stored != current).then(String::new),
    }
}

#[test]
fn the_comparison_allows_new_fields_and_finds_every_other_difference() {
    let stored = json!({ "list": [{ "id": 1 }], "confinement": { "places": ["app"], "sight": "digest" } });
    for (current, loss) in [
        (json!({ "list": [{ "id": 1, "new": 2 }], "confinement": { "places": ["app"] } }), None),
        (json!({ "list": [{ "id": 2 }], "confinement": { "places": ["app"] } }), Some("/list/0/id")),
        (json!({ "list": [{ "number": 1 }], "confinement": { "places": ["app"] } }), Some("/list/0/id")),
        (json!({ "list": [], "confinement": { "places": ["app"] } }), Some("/list")),
        (json!({ "list": [{ "id": 1 }], "confinement": { "places": [] } }), Some("/confinement/places")),
        (json!({ "list": [{ "id": 1 }], "confinement": null }), Some("/confinement")),
    ] {
        assert_eq!(first_loss(&stored, &current).as_deref(), loss, "{current}");
    }
}
