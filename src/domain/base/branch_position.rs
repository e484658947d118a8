//! The order of the default branch's commits.

use serde::{Deserialize, Serialize};

/// A commit's place on the default branch's first-parent line. The commit at which the server first saw the branch is
/// 0, and a tree contains every commit up to its own position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct BranchPosition(pub i64);

impl BranchPosition {
    pub fn after(self, commits: usize) -> Self {
        Self(self.0.saturating_add_unsigned(commits as u64))
    }

    pub fn before(self, commits: usize) -> Self {
        Self(self.0.saturating_sub_unsigned(commits as u64))
    }
}
