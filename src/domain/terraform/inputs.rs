//! What is recorded about a root's inputs, which are the files that the root reads.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::domain::base::{Digest, RepoPath, covering_paths};

/// Why a root's inputs cannot all be known.
#[derive(Clone, Debug, PartialEq)]
pub enum OpenReason {
    /// The code in this module or file reads a path that cannot be evaluated. The second field is the address of the
    /// declaration that reads it.
    UnknownPath(RepoPath, Option<String>),
    /// A `source` in this module, unit or stack cannot be evaluated, or is a unit from another repository.
    UnknownSource(RepoPath),
    UnreadableFile(RepoPath),
    /// This module lies in a submodule, or behind a symlink that leads out of the repository.
    CodeElsewhere(RepoPath),
    /// The root runs this program while it plans.
    RunsAProgram(String),
    /// Evaluating the root's code takes more steps or memory than one root may use.
    TooComplex,
}

/// Which files can be among a root's inputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InputScope {
    /// The record is from format 1, which had no scope and found a root's inputs by other rules.
    #[default]
    Unrecorded,
    /// The root may read any file.
    Open,
    Known {
        /// Every input lies at or below one of these paths.
        paths: BTreeSet<RepoPath>,
        /// Digest of the tree's files that are neither code, values nor documentation. A change to one may matter
        /// to any root, since a provider can read files that the code does not name.
        other_files: Digest,
    },
}

/// The files that format 1 checked out to plan a root which it considered independent of the other roots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PartialCheckout {
    /// Code, values and lock files were checked out only at or below these paths.
    places: BTreeSet<RepoPath>,
}

impl OpenReason {
    pub fn is_a_program(&self) -> bool {
        matches!(self, Self::RunsAProgram(_))
    }
}

impl InputScope {
    pub fn known(paths: BTreeSet<RepoPath>, other_files: Digest) -> Self {
        Self::Known { paths: covering_paths(paths), other_files }
    }

    /// Whether `path` can be an input. For a submodule, this asks about everything in it.
    pub fn may_include(&self, path: &RepoPath) -> bool {
        let Self::Known { paths, .. } = self else { return true };
        paths.iter().any(|own| path.is_within(own) || own.is_within(path))
    }
}

impl PartialCheckout {
    pub fn lacks(&self, file: &RepoPath) -> bool {
        let was_optional = has_ending(file, &[".tf", ".tofu", ".tfvars", LOCK_FILE]);
        was_optional && !self.places.iter().any(|place| file.is_within(place))
    }
}

const LOCK_FILE: &str = ".terraform.lock.hcl";

/// Whether the file's name has one of the `endings`, with or without `.json` after it.
fn has_ending(file: &RepoPath, endings: &[&str]) -> bool {
    endings.iter().any(|ending| without_json(file.as_str()).ends_with(ending))
}

/// The name that the file would have in the native syntax. The engines ignore a name that ends in `.json.json`.
pub fn without_json(name: &str) -> &str {
    name.strip_suffix(".json").unwrap_or(name)
}

/// Whether the engine would load the file as code.
pub fn is_code(file: &RepoPath) -> bool {
    has_ending(file, &[".tf", ".tofu"]) && !file.file_name().starts_with('.')
}

/// Whether the file is an override file. The engine reads those last, so their settings win.
pub fn is_override(file: &RepoPath) -> bool {
    file.file_name().split('.').next().is_some_and(|stem| stem == "override" || stem.ends_with("_override"))
}

pub fn is_values(file: &RepoPath) -> bool {
    has_ending(file, &[".tfvars"])
}

/// Whether the engine loads this values file without `-var-file`, if it lies in the root's directory.
pub fn is_auto_loaded(file: &RepoPath) -> bool {
    has_ending(file, &[".auto.tfvars"]) || without_json(file.file_name()) == "terraform.tfvars"
}

/// Whether the file may be one of Terragrunt's. Other tools that use HCL mark their files with a second extension.
pub fn may_be_for_terragrunt(file: &RepoPath) -> bool {
    let of_other_tools =
        [".pkr.hcl", ".pkrvars.hcl", ".nomad.hcl", ".tftest.hcl", ".tofutest.hcl", ".tfmock.hcl", ".tm.hcl"];
    has_ending(file, &[".hcl"]) && !has_ending(file, &of_other_tools)
}

/// Whether the name of the file, or of its folder, suggests that the file is for `-backend-config`.
pub fn is_named_as_a_backend_file(path: &RepoPath) -> bool {
    let has_the_word =
        |name: &str| name.to_lowercase().split(['.', '-', '_']).any(|word| matches!(word, "backend" | "backends"));
    let is_named = || path.segments().rev().take(2).any(has_the_word);
    has_ending(path, &[".tfbackend"]) || (has_ending(path, &[".hcl", ".tfvars", ".conf", ".config"]) && is_named())
}

pub fn is_markdown(file: &RepoPath) -> bool {
    file.as_str().rsplit_once('.').is_some_and(|(_, extension)| extension.eq_ignore_ascii_case("md"))
}

pub fn is_documentation(file: &RepoPath) -> bool {
    let name = file.file_name().to_lowercase();
    let has_its_extension = [".md", ".markdown", ".mdx", ".rst", ".adoc"].iter().any(|ending| name.ends_with(ending));
    let stem = name.strip_suffix(".txt").unwrap_or(&name);
    let has_its_name = ["readme", "license", "licence", "notice", "changelog", "codeowners"].contains(&stem);
    let is_in_its_folder = file.segments().rev().skip(1).any(|folder| matches!(folder, "doc" | "docs"));
    has_its_extension || has_its_name || (is_in_its_folder && !is_code_or_values(file))
}

/// Whether the file or a folder above it starts with a dot.
pub fn is_hidden(path: &RepoPath) -> bool {
    path.segments().any(|name| name.starts_with('.'))
}

/// Whether the file lies in a cache folder of the engine or Terragrunt. Such a file was committed by mistake.
pub fn is_in_a_cache(file: &RepoPath) -> bool {
    let is_a_cache = |folder| matches!(folder, ".terraform" | ".terragrunt-cache" | ".terragrunt-stack");
    file.as_str().contains(".terra") && file.segments().any(is_a_cache)
}

/// Whether only the engines and Terragrunt read this kind of file. Such a file matters only to the roots that have it
/// as an input.
pub fn is_code_or_values(file: &RepoPath) -> bool {
    has_ending(file, &[".tf", ".tofu", ".tfvars", ".tfbackend"]) || may_be_for_terragrunt(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_one_json_ending_counts() {
        let path = |name: &str| name.parse::<RepoPath>().unwrap();
        for name in ["terraform.tfvars.json", "a.auto.tfvars.json"] {
            assert!(is_auto_loaded(&path(name)) && !is_auto_loaded(&path(&format!("{name}.json"))));
        }
        assert!(is_code(&path("main.tf.json")) && !is_code(&path("main.tf.json.json")));
    }

    #[test]
    fn a_scope_with_many_paths_names_their_folders_and_loses_none() {
        let paths: BTreeSet<RepoPath> = (0..100)
            .map(|number| format!("teams/{number}.yaml"))
            .chain(["live/app".into()])
            .map(|path| path.parse().unwrap())
            .collect();
        let scope = InputScope::known(paths.clone(), Digest::of(["other files"]));
        assert!(matches!(&scope, InputScope::Known { paths, .. } if paths.len() == 2));
        assert!(paths.iter().all(|path| scope.may_include(path)));
        assert!(!scope.may_include(&"vendor/library".parse().unwrap()));
    }
}
