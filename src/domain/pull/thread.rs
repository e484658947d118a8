//! The places on a forge that take comments.

use std::fmt;

use crate::domain::base::Repo;

/// A pull request or an issue. Some forges number the two separately, so a number alone names neither.
#[derive(Clone, Debug, PartialEq)]
pub struct Thread {
    pub repo: Repo,
    pub kind: ThreadKind,
    pub number: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThreadKind {
    PullRequest,
    Issue,
}

/// The store finds a drift monitor by this text of its issue.
impl fmt::Display for Thread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.repo, self.number)
    }
}
