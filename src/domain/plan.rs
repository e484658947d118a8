//! A plan's immutable record, and the changes in it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::PathBuf,
};

use hmac::{Hmac, KeyInit, Mac};
use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::{
    args::PlanArgs,
    highlights::Clues,
    ids::PlanId,
    names::Sha,
    outline::Outline,
    root::{Root, Source},
    state::StateHome,
};

/// How long an artifact is kept.
pub const LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

/// SHA-256, in hex.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    /// Each part goes in with its length, so that no two lists give the same bytes.
    pub fn of(parts: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update((part.as_ref().len() as u64).to_be_bytes());
            hasher.update(part);
        }
        Self::from_bytes(hasher.finalize())
    }

    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Self {
        Self(hex::encode(bytes))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// For digests of secrets, which a plain hash would let anyone with the database guess at.
#[derive(Clone)]
pub struct DigestKey(pub [u8; 64]);

impl DigestKey {
    pub fn digest(&self, plain: &Digest) -> Digest {
        let mac = <Hmac<Sha256> as KeyInit>::new(&self.0.into());
        Digest::from_bytes(mac.chain_update(&plain.0).finalize().into_bytes())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Distribution {
    Terraform,
    OpenTofu,
}

impl Distribution {
    /// In the order of preference.
    pub const ALL: [Self; 2] = [Self::Terraform, Self::OpenTofu];

    pub fn program(self) -> &'static str {
        match self {
            Self::Terraform => "terraform",
            Self::OpenTofu => "tofu",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EngineVersion {
    pub distribution: Distribution,
    pub version: semver::Version,
}

impl EngineVersion {
    /// As Atlantis names it, and so as scripts call it.
    pub fn file_name(&self) -> String {
        format!("{}{}", self.distribution.program(), self.version)
    }

    pub fn is_at_least(&self, major: u64, minor: u64) -> bool {
        (self.version.major, self.version.minor) >= (major, minor)
    }
}

impl fmt::Display for EngineVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.distribution.program(), self.version)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub id: PlanId,
    pub head: Sha,
    pub source: Source,
    pub inputs: Digest,
    pub args: PlanArgs,
    pub engine: EngineVersion,
    pub state: StateHome,
    /// `None` when the engine found nothing to do.
    pub tally: Option<Tally>,
    /// The addresses that it destroys or replaces, with any that those had before.
    pub destroyed: Vec<String>,
    /// Of the plan file. `None` if the workflow has left none, so that its apply runs whatever it likes.
    pub digest: Option<Digest>,
    /// Equal for plans with the same changes. `None`, where the engine gives no JSON, equals nothing.
    pub fingerprint: Option<Digest>,
    /// The same, whatever the head commit.
    pub gist: Option<Digest>,
    /// A plan can hold absolute paths, so it applies only where it was made.
    pub workdir: PathBuf,
    pub made_at: Timestamp,
}

impl Plan {
    pub fn has_changes(&self) -> bool {
        self.tally.is_some()
    }

    pub fn changes_outputs(&self) -> bool {
        self.tally.as_ref().is_some_and(|tally| tally.count(Action::Output) > 0)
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
pub fn ever_shorter(address: &str) -> impl Iterator<Item = &str> {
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
pub struct Tally(pub BTreeMap<Action, usize>);

impl Tally {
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

impl FromIterator<(Action, usize)> for Tally {
    fn from_iter<I: IntoIterator<Item = (Action, usize)>>(counts: I) -> Self {
        let mut tally = Self::default();
        for (action, count) in counts.into_iter().filter(|(_, count)| *count > 0) {
            *tally.0.entry(action).or_default() += count;
        }
        tally
    }
}

/// The design's "same changes".
pub fn fingerprint(head: &Sha, gist: &Digest) -> Digest {
    Digest::of([head.as_str(), gist.as_str()])
}

/// The code that a plan runs and that is not in its commit.
#[derive(Default)]
pub struct Dependencies {
    pub lock_file: Vec<u8>,
    /// Digest of the files of the downloaded modules, if there are any.
    pub modules: Option<Digest>,
}

/// Arguments, engine, lock file, downloaded modules, state, and every action and value.
pub fn gist(
    args: &PlanArgs,
    engine: &EngineVersion,
    dependencies: &Dependencies,
    state: &StateHome,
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
pub struct Difference {
    pub new: Vec<String>,
    pub altered: Vec<String>,
    pub gone: Vec<String>,
}

impl Difference {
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
pub struct MadePlan {
    /// With the state that the engine found it to have.
    pub root: Root,
    pub plan: Plan,
    pub changes: Vec<Change>,
    pub outline: Outline,
    pub clues: Clues,
}
