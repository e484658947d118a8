//! Makes sure that a repository's name still leads to that repository. A forge's routes go by name, and no webhook tells
//! when another repository takes that name. A comment with an apply's output would then reach strangers.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use crate::{
    domain::{base::Repo, pull::RepoIdentity},
    fault::Fault,
    forge::Forges,
    store::Store,
    system::sync::lock,
};

/// For this long after a webhook or an answer has shown the name, the forge is not asked again.
const MAX_AGE: Duration = Duration::from_secs(1);

pub struct NameCheck {
    forges: Arc<Forges>,
    store: Arc<Store>,
    confirmed: Mutex<HashMap<Repo, Instant>>,
}

impl NameCheck {
    pub fn new(forges: Arc<Forges>, store: Arc<Store>) -> Self {
        Self { forges, store, confirmed: Mutex::default() }
    }

    /// Returns the stored name of the repository that the forge has just described.
    pub async fn identify(&self, identity: &RepoIdentity) -> Result<Repo, Fault> {
        let stored = self.store.identify(identity).await?;
        self.record_confirmation(&stored);
        Ok(stored)
    }

    /// After this, the repository's current name leads to it, or to no repository that the bot can see.
    pub async fn confirm(&self, stored: &Repo) -> Result<(), Fault> {
        if lock(&self.confirmed).get(stored).is_some_and(|at| at.elapsed() < MAX_AGE) {
            return Ok(());
        }
        let found = self.forges.of(stored)?.repository(stored, None).await?;
        self.record_answer(stored, found.as_ref()).await.map(drop)
    }

    /// `answered` is the repository that the current name of `stored` has led to. If that is none or another, the id
    /// tells the new name. Returns whether the answer was not that of another repository.
    pub(super) async fn record_answer(&self, stored: &Repo, answered: Option<&RepoIdentity>) -> Result<bool, Fault> {
        let id = self.store.forge_id(stored).await?;
        let is_another = answered.zip(id).is_some_and(|(found, id)| found.id != id);
        match answered {
            Some(found) if Some(found.id) == id && found.name == self.forges.repo_names.current(stored) => {
                self.record_confirmation(stored)
            }
            Some(found) if id.is_some() => _ = self.identify(found).await?,
            Some(found) => self.store.record_first_id(stored, found).await?,
            None => {}
        }
        if (is_another || answered.is_none())
            && id.is_some()
            && let Some(found) = self.forges.of(stored)?.repository(stored, id).await?
        {
            self.identify(&found).await?;
        }
        Ok(!is_another)
    }

    fn record_confirmation(&self, stored: &Repo) {
        lock(&self.confirmed).insert(stored.clone(), Instant::now());
    }
}
