//! The changes in a plan: their kinds, their counts, and how those of two plans differ.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::domain::base::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Add,
    Change,
    Replace,
    Destroy,
    Import,
    Move,
    Forget,
    /// A data source that is read during the apply.
    Read,
    Output,
    /// One of Terraform's `action` blocks is run.
    Invoke,
}

/// What a plan does to one resource or output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub address: String,
    pub actions: Vec<Action>,
    /// Digest of the change's values. It is keyed, because the values can be secrets.
    pub values: Digest,
}

impl Change {
    pub fn destroys(&self) -> bool {
        self.actions.iter().any(|action| matches!(action, Action::Destroy | Action::Replace))
    }
}

/// An address, followed by what remains of it as each leading `module.NAME.` is removed.
pub fn address_suffixes(address: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(address), |address| {
        let rest = address.strip_prefix("module.")?;
        let end = match rest.find(['.', '[']) {
            Some(at) if rest[at..].starts_with("[\"") => rest[at..].find("\"].").map(|close| at + close + 2),
            _ => rest.find('.'),
        };
        Some(&rest[end? + 1..])
    })
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangeCounts(pub BTreeMap<Action, usize>);

impl ChangeCounts {
    pub fn of(changes: &[Change]) -> Self {
        changes.iter().flat_map(|change| &change.actions).map(|action| (*action, 1)).collect()
    }

    pub fn count(&self, action: Action) -> usize {
        self.0.get(&action).copied().unwrap_or_default()
    }

    pub fn destroys(&self) -> bool {
        self.count(Action::Destroy) + self.count(Action::Replace) > 0
    }
}

impl FromIterator<(Action, usize)> for ChangeCounts {
    fn from_iter<I: IntoIterator<Item = (Action, usize)>>(pairs: I) -> Self {
        let mut counts = Self::default();
        for (action, count) in pairs.into_iter().filter(|(_, count)| *count > 0) {
            *counts.0.entry(action).or_default() += count;
        }
        counts
    }
}

/// How a plan's changes differ from those of an earlier one, by address.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PlanDiff {
    pub new: Vec<String>,
    pub altered: Vec<String>,
    pub gone: Vec<String>,
}

impl PlanDiff {
    pub fn between(earlier: &[Change], later: &[Change]) -> Self {
        fn by_address(changes: &[Change]) -> BTreeMap<&String, BTreeSet<&Digest>> {
            changes.iter().fold(BTreeMap::new(), |mut found, change| {
                found.entry(&change.address).or_default().insert(&change.values);
                found
            })
        }
        let mut earlier = by_address(earlier);
        let mut difference = Self::default();
        for (address, values) in by_address(later) {
            match earlier.remove(address) {
                None => difference.new.push(address.clone()),
                Some(before) if before != values => difference.altered.push(address.clone()),
                Some(_) => {}
            }
        }
        difference.gone.extend(earlier.into_keys().cloned());
        difference
    }
}
