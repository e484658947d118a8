//! Roots whose code shows that they cannot read another root's code.
//!
//! Such a root is planned without those files, and a push that changes only those leaves its plan as good as it was.
//! Any other file may be read by a computed path, so it is always there, and always counts.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{path::RepoPath, plan::Digest};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Confinement {
    /// The folders of its modules, and the files elsewhere that it names.
    pub places: BTreeSet<RepoPath>,
    /// Of all that it can see.
    pub sight: Digest,
    /// A provisioner may go anywhere, but only in an apply.
    pub provisions: bool,
    /// Of its `backend` block, if the backend is set up from that alone.
    pub backend: Option<Digest>,
}

#[cfg(test)]
impl Confinement {
    pub fn can_see(&self, file: &RepoPath) -> bool {
        !is_for_the_engine(file) || self.places.contains(file) || file.folders().any(|dir| self.places.contains(dir))
    }
}

/// Code, variables and lock files.
pub fn is_for_the_engine(file: &RepoPath) -> bool {
    let name = file.as_str().trim_end_matches(".json");
    [".tf", ".tofu", ".tfvars", ".terraform.lock.hcl"].iter().any(|ending| name.ends_with(ending))
}
