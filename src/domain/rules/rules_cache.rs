//! Remembers the rules of the roots that were asked about last. The scheduler asks about every queued run at each change.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use super::Rules;
use crate::domain::{
    base::{Repo, RepoPath},
    terraform::{Requirements, RulesRoot},
};

/// Past this number the cache starts anew.
const MAX_DIRS: usize = 5000;
/// A directory has a root for each workspace, in each repository that has such a directory.
const MAX_ROOTS_PER_DIR: usize = 16;

/// All that a root's rules depend on, beside the server config that owns the cache.
#[derive(Debug, PartialEq)]
pub(super) struct RulesKey {
    pub stored_name: Repo,
    pub current_name: Repo,
    pub root: RulesRoot,
    pub own: Requirements,
}

#[derive(Debug, Default)]
pub struct RulesCache(Mutex<HashMap<RepoPath, Vec<(RulesKey, Rules)>>>);

impl RulesCache {
    pub(super) fn get_or_resolve(&self, key: RulesKey, resolve: impl FnOnce(&RulesKey) -> Rules) -> Rules {
        let mut by_dir = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, rules)) =
            by_dir.get(&key.root.id.dir).and_then(|known| known.iter().find(|(own, _)| *own == key))
        {
            return rules.clone();
        }
        if by_dir.len() >= MAX_DIRS {
            by_dir.clear();
        }
        let rules = resolve(&key);
        let known = by_dir.entry(key.root.id.dir.clone()).or_default();
        known.truncate(MAX_ROOTS_PER_DIR - 1);
        known.push((key, rules.clone()));
        rules
    }
}
