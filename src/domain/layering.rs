//! Tests that each layer of `domain/` uses only the layers before it.

use std::path::{Path, PathBuf};

use regex::Regex;
use walkdir::WalkDir;

const LAYERS: [&str; 7] = ["base", "pull", "terraform", "command", "rules", "records", "decide"];

fn domain() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src/domain")
}

/// Each file of the layer, with its code, less the comments.
fn code_of(layer: &str) -> Vec<(PathBuf, String)> {
    let comment = Regex::new(r"(?m)^\s*//.*").unwrap();
    let files = WalkDir::new(domain().join(layer)).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |file: &Path| comment.replace_all(&std::fs::read_to_string(file).unwrap(), "").into_owned();
    files.filter(|file| file.is_file()).map(|file| (file.clone(), read(&file))).collect()
}

#[test]
fn every_folder_is_a_listed_layer() {
    for entry in std::fs::read_dir(domain()).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir()) {
        let name = entry.file_name().into_string().unwrap();
        assert!(LAYERS.contains(&name.as_str()) || name == "simulation", "add {name} to LAYERS and to domain/mod.rs");
    }
}

#[test]
fn no_layer_uses_a_later_layer_or_anything_outside_the_domain() {
    let outside = Regex::new(r"\bcrate::(\{|\w+)").unwrap();
    for (index, layer) in LAYERS.iter().enumerate() {
        for (file, code) in code_of(layer) {
            for later in &LAYERS[index + 1..] {
                let path = Regex::new(&format!(r"\b{later}::|\b(domain|super)::{later}\b")).unwrap();
                assert!(!path.is_match(&code), "{} uses the later layer {later}", file.display());
            }
            for found in outside.captures_iter(&code) {
                assert_eq!(&found[1], "domain", "{} may import only from crate::domain", file.display());
            }
        }
    }
}

/// Methods need no import, so an earlier layer could otherwise call one that a later layer adds to its type.
#[test]
fn methods_are_in_the_layer_of_their_type() {
    let block = Regex::new(r"(?m)^impl(?:<[^>]*>)? (\w+)(?:<[^>]*>)? \{").unwrap();
    for layer in LAYERS {
        let files = code_of(layer);
        for (file, code) in &files {
            for name in block.captures_iter(code).map(|found| found[1].to_owned()) {
                let definition = format!(r"(struct |enum |_name!\(|_id!\(|strum_discriminants\(name\()\s*{name}\b");
                let definition = Regex::new(&definition).unwrap();
                let is_defined_here = files.iter().any(|(_, code)| definition.is_match(code));
                assert!(is_defined_here, "{} adds methods to {name}, which is in another layer", file.display());
            }
        }
    }
}
