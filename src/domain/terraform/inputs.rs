//! What is recorded about a root's inputs, which are the files that the root reads.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::file_kinds::has_ending;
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
        paths.iter().any(|own| path.overlaps(own))
    }
}

impl PartialCheckout {
    pub fn lacks(&self, file: &RepoPath) -> bool {
        let was_optional = has_ending(file, &[".tf", ".tofu", ".tfvars", LOCK_FILE]);
        was_optional && !self.places.iter().any(|place| file.is_within(place))
    }
}

const LOCK_FILE: &str = ".terraform.lock.hcl";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scope_with_many_paths_keeps_their_folders_and_includes_them_all() {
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
