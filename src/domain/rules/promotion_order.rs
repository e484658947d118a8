//! The order in which environments are listed for people: the order that a change takes through them.

use std::{collections::BTreeMap, sync::Arc};

use super::Environment;
use crate::domain::base::EnvName;

/// For each environment of `repos.yaml`: how many come before it on the longest way there, and whether it is protected.
pub struct PromotionOrder(BTreeMap<String, (usize, bool)>);

impl PromotionOrder {
    pub fn of(listed: &[Arc<Environment>]) -> Self {
        let mut places = BTreeMap::<String, (usize, bool)>::new();
        // `after` has no cycles, so no way is longer than the list.
        for environment in listed.iter().flat_map(|_| listed) {
            let behind = |earlier: &EnvName| places.get(earlier.key()).map_or(0, |(depth, _)| *depth) + 1;
            let depth = environment.after.iter().map(behind).max().unwrap_or_default();
            places.insert(environment.name.key().to_owned(), (depth, environment.protected));
        }
        Self(places)
    }

    /// How many environments a change must pass before it reaches this one.
    pub fn depth(&self, name: Option<&EnvName>) -> usize {
        self.place(name).0
    }

    /// A key to sort by. Where `after` does not decide, protected environments go last, and then the name decides.
    pub fn place(&self, name: Option<&EnvName>) -> (usize, bool, Option<String>) {
        let listed = name.and_then(|name| self.0.get(name.key()).copied());
        let (depth, is_protected) = listed.unwrap_or((0, name.is_some_and(EnvName::is_prod)));
        (depth, is_protected, name.map(|name| name.key().to_owned()))
    }
}
