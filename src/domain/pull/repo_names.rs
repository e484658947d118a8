//! Renamed repositories. All records keep a repository's *stored name*, which is the name that it had when a server
//! first saw it. Its *current name* is used only towards the forge, in rules, and where people read it.

use std::{
    collections::BTreeMap,
    sync::{PoisonError, RwLock},
};

use crate::domain::{
    base::{Repo, SubjectId},
    pull::PullRequest,
};

/// A repository as the forge has just described it.
#[derive(Clone, Debug, PartialEq)]
pub struct RepoIdentity {
    /// The forge's number for the repository, which stays the same through renames and transfers.
    pub id: u64,
    pub name: Repo,
}

/// The repositories whose current name is not their stored name, as the store has last read them.
#[derive(Debug, Default)]
pub struct RepoNames(RwLock<BTreeMap<Repo, Option<Repo>>>);

impl RepoNames {
    /// `renamed` has pairs of a stored name and a current name, which is `None` while it is not known.
    pub fn replace(&self, renamed: impl IntoIterator<Item = (Repo, Option<Repo>)>) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = renamed.into_iter().collect();
    }

    /// `None` if another repository has taken the name, and the forge has not told the new one.
    pub fn on_forge(&self, stored: &Repo) -> Option<Repo> {
        let renamed = self.0.read().unwrap_or_else(PoisonError::into_inner);
        renamed.get(stored).cloned().unwrap_or_else(|| Some(stored.clone()))
    }

    pub fn current(&self, stored: &Repo) -> Repo {
        self.on_forge(stored).unwrap_or_else(|| stored.clone())
    }

    /// `pull` as scripts and notifications get it.
    pub fn in_current_repo(&self, pull: &PullRequest) -> PullRequest {
        PullRequest { id: SubjectId { repo: self.current(&pull.id.repo), number: pull.id.number }, ..pull.clone() }
    }

    /// The stored name of the repository that a person calls `name`.
    pub fn stored(&self, name: &Repo) -> Repo {
        let renamed = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let found = renamed.iter().find(|(_, current)| current.as_ref().is_some_and(|current| current.is(name)));
        found.map_or(name, |(stored, _)| stored).clone()
    }
}
