//! The three merge buttons.

use crate::support::WorkingCopy;

#[derive(Clone, Copy, Debug)]
pub enum Merge {
    Commit,
    Squash,
    Rebase,
}

impl Merge {
    /// Returns the new tip of `main`, which is what GitHub calls the merge commit in all three cases.
    pub(in crate::support) fn perform(self, copy: &WorkingCopy, branch: &str) -> String {
        copy.git(&["switch", "main"]);
        match self {
            Self::Commit => copy.git(&["merge", "--no-ff", "--no-edit", branch]),
            Self::Squash => {
                copy.git(&["merge", "--squash", branch]);
                copy.git(&["commit", "--no-edit"])
            }
            // GitHub makes new commits even where it could fast-forward, and `-x` sees to that.
            Self::Rebase => copy.git(&["cherry-pick", "-x", &format!("main..{branch}")]),
        };
        copy.tip("main")
    }
}
