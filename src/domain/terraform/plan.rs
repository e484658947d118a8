//! A plan's immutable record, and the changes in it.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{EngineVersion, Outline, PlanArgs, PlanHints, Root, Source, StateLocation};
use crate::domain::base::{Digest, PlanId, Sha};

/// How long an artifact is kept.
pub const PLAN_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub id: PlanId,
    pub head: Sha,
    pub source: Source,
    pub inputs: Digest,
    pub args: PlanArgs,
    pub engine: EngineVersion,
    pub state: StateLocation,
    /// `None` when the engine found nothing to do.
    #[serde(rename = "tally")]
    pub counts: Option<ChangeCounts>,
    /// The addresses that it destroys or replaces, with any that those had before.
    pub destroyed: Vec<String>,
    /// Of the plan file. `None` if the workflow has left none, so that its apply runs whatever it likes.
    #[serde(rename = "digest")]
    pub file_digest: Option<Digest>,
    /// Equal for plans with the same changes. `None`, where the engine gives no JSON, equals nothing.
    pub fingerprint: Option<Digest>,
    /// The same, whatever the head commit.
    #[serde(rename = "gist")]
    pub changes_digest: Option<Digest>,
    /// A plan can hold absolute paths, so it applies only where it was made.
    pub workdir: PathBuf,
    pub made_at: Timestamp,
}

impl Plan {
    pub fn has_changes(&self) -> bool {
        self.counts.is_some()
    }

    pub fn changes_outputs(&self) -> bool {
        self.counts.as_ref().is_some_and(|counts| counts.count(Action::Output) > 0)
    }

    pub fn has_fingerprint(&self, fingerprint: Option<&Digest>) -> bool {
        fingerprint.is_some() && self.fingerprint.as_ref() == fingerprint
    }

    pub fn has_same_changes(&self, other: &Self) -> bool {
        self.has_fingerprint(other.fingerprint.as_ref())
    }
}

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
    /// Keyed, because the values can be secrets.
    pub values: Digest,
}

impl Change {
    pub fn destroys(&self) -> bool {
        self.actions.iter().any(|action| matches!(action, Action::Destroy | Action::Replace))
    }
}

/// An address, and then what is left of it without each of the modules that it lies in.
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

/// The design's "same changes".
pub fn fingerprint(head: &Sha, changes_digest: &Digest) -> Digest {
    Digest::of([head.as_str(), changes_digest.as_str()])
}

/// The code that a plan runs and that is not in its commit.
#[derive(Default)]
pub struct ExternalCode {
    pub lock_file: Vec<u8>,
    /// Digest of the files of the downloaded modules, if there are any.
    pub modules: Option<Digest>,
}

/// Arguments, engine, lock file, downloaded modules, state, and every action and value.
pub fn changes_digest(
    args: &PlanArgs,
    engine: &EngineVersion,
    dependencies: &ExternalCode,
    state: &StateLocation,
    changes: &[Change],
) -> Digest {
    let mut changes: Vec<_> = changes.iter().map(|change| change.values.as_str()).collect();
    changes.sort_unstable();
    let (args, engine, changes) = (Digest::of(args.words()), engine.to_string(), Digest::of(changes));
    let parts = [
        args.as_str().as_bytes(),
        engine.as_bytes(),
        &dependencies.lock_file,
        state.key().map_or("", |key| key.0.as_str()).as_bytes(),
        changes.as_str().as_bytes(),
    ];
    Digest::of(parts.into_iter().chain(dependencies.modules.iter().map(|digest| digest.as_str().as_bytes())))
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
        let (mut earlier, mut difference) = (by_address(earlier), Self::default());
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

/// A plan that a worker has just made.
#[derive(Clone, Debug, PartialEq)]
pub struct NewPlan {
    /// With the state that the engine found it to have.
    pub root: Root,
    pub plan: Plan,
    pub changes: Vec<Change>,
    pub outline: Outline,
    pub hints: PlanHints,
}
