//! A plan's immutable record, and the digests by which two plans are compared.

use std::{collections::BTreeMap, path::PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{
    Action, Change, ChangeCounts, EngineVersion, MergedChange, Outline, PlanArgs, PlanHints, Root, Source, StateKey,
    StateLocation,
};
use crate::domain::base::{Digest, PlanId, Sha};

/// How long a plan's files are kept.
pub const PLAN_LIFETIME: SignedDuration = SignedDuration::from_hours(7 * 24);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub id: PlanId,
    pub head: Sha,
    /// The files that the apply runs in.
    pub source: Source,
    pub inputs: Digest,
    pub args: PlanArgs,
    pub engine: EngineVersion,
    pub state: StateLocation,
    #[serde(rename = "tally")]
    pub summary: PlanSummary,
    /// The addresses that the plan destroys or replaces. If it also moves them, their former addresses are included.
    pub destroyed: Vec<String>,
    #[serde(rename = "digest")]
    pub file: PlanFile,
    /// Equal for plans of the same head commit with the same changes.
    pub fingerprint: ChangesDigest,
    /// Equal for plans with the same changes, whatever their head commits.
    #[serde(rename = "gist")]
    pub changes_digest: ChangesDigest,
    /// A plan can hold absolute paths, so it applies only where it was made.
    pub workdir: PathBuf,
    pub made_at: Timestamp,
    /// Every head that the plan has been shown for, oldest first, if it has stood after a push.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub heads: Vec<PlannedHead>,
    /// True if the apply is known to run no provisioner, script or other program, which could read any file.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_program_free: bool,
    /// Digest of the engine's version, the lock file and the downloaded modules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dependencies: Option<Digest>,
}

/// A head for which a plan stands, with the files that its root has there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlannedHead {
    pub head: Sha,
    pub source: Source,
}

/// Whether the engine found anything to do.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Option<ChangeCounts>", into = "Option<ChangeCounts>")]
pub enum PlanSummary {
    NoChanges,
    /// The counts can be empty, for example when a custom workflow hides what the plan changes.
    Changes(ChangeCounts),
}

/// The plan file that the apply must use.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Option<Digest>", into = "Option<Digest>")]
pub enum PlanFile {
    /// Holds the file's digest.
    Saved(Digest),
    /// The workflow wrote no plan file or ignores it, so nothing binds the apply to what was reviewed.
    Absent,
}

/// A digest of a plan's changes, which are read from the engine's JSON. Compare two with [`Self::matches`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Option<Digest>", into = "Option<Digest>")]
pub enum ChangesDigest {
    Known(Digest),
    /// The engine gave no JSON for the plan, so its changes are unknown.
    NoJson,
}

/// Converts an enum to and from the `Option` that it is stored as.
macro_rules! stored_as_option {
    ($name:ident, $some:ident($inner:ty), $none:ident) => {
        impl From<Option<$inner>> for $name {
            fn from(stored: Option<$inner>) -> Self {
                stored.map_or(Self::$none, Self::$some)
            }
        }

        impl From<$name> for Option<$inner> {
            fn from(value: $name) -> Self {
                match value {
                    $name::$some(inner) => Some(inner),
                    $name::$none => None,
                }
            }
        }
    };
}

stored_as_option!(PlanSummary, Changes(ChangeCounts), NoChanges);
stored_as_option!(PlanFile, Saved(Digest), Absent);
stored_as_option!(ChangesDigest, Known(Digest), NoJson);

impl Plan {
    pub fn has_changes(&self) -> bool {
        self.summary != PlanSummary::NoChanges
    }

    /// The number of changes of each kind. All are zero for a plan with no changes.
    pub fn counts(&self) -> &ChangeCounts {
        static ZERO: ChangeCounts = ChangeCounts(BTreeMap::new());
        match &self.summary {
            PlanSummary::Changes(counts) => counts,
            PlanSummary::NoChanges => &ZERO,
        }
    }

    pub fn is_expired_at(&self, at: Timestamp) -> bool {
        at.duration_since(self.made_at) >= PLAN_LIFETIME
    }

    pub fn changes_outputs(&self) -> bool {
        self.counts().count(Action::Output) > 0
    }

    /// Whether the engine gave JSON for the plan. Without JSON, only the plan's text is known.
    pub fn has_json(&self) -> bool {
        self.fingerprint != ChangesDigest::NoJson
    }

    /// The plan as it stands for a new `head`, whose files are those of `source`.
    pub fn standing_for(mut self, head: Sha, source: Source) -> Self {
        if self.heads.is_empty() {
            self.heads.push(PlannedHead { head: self.head, source: self.source });
        }
        let made_for = self.heads[0].head.clone();
        self.heads.retain(|earlier| earlier.head != head || earlier.head == made_for);
        self.heads.push(PlannedHead { head: head.clone(), source: source.clone() });
        Self { fingerprint: self.changes_digest.fingerprint_at(&head), head, source, ..self }
    }

    pub fn made_for(&self) -> &Sha {
        self.heads.first().map_or(&self.head, |first| &first.head)
    }

    pub fn stands_for(&self, head: &Sha) -> bool {
        self.head == *head || self.heads.iter().any(|planned| planned.head == *head)
    }

    /// The head whose files the apply runs in.
    pub fn head_of_files(&self) -> &Sha {
        self.heads.iter().rfind(|planned| planned.source == self.source).map_or(&self.head, |planned| &planned.head)
    }

    /// The plan with the files of each head that it has stood for, oldest first.
    pub fn with_each_source(&self) -> impl Iterator<Item = Self> {
        self.heads.iter().map(|planned| Self { source: planned.source.clone(), ..self.clone() })
    }

    /// Whether both are one plan on one head, whichever files each would be applied with.
    pub fn is_same_plan(&self, other: &Self) -> bool {
        self.id == other.id && self.head == other.head
    }

    pub fn has_same_changes(&self, other: &Self) -> bool {
        self.fingerprint.matches(&other.fingerprint)
    }
}

impl PlanFile {
    pub fn digest(&self) -> Option<&Digest> {
        match self {
            Self::Saved(digest) => Some(digest),
            Self::Absent => None,
        }
    }
}

impl ChangesDigest {
    /// Whether two plans are known to have the same changes. A plan without JSON matches no plan, not even itself.
    pub fn matches(&self, other: &Self) -> bool {
        *self != Self::NoJson && self == other
    }

    /// The fingerprint of a plan of `head` that has these changes.
    pub fn fingerprint_at(&self, head: &Sha) -> Self {
        match self {
            Self::Known(digest) => Self::Known(Digest::of([head.as_str(), digest.as_str()])),
            Self::NoJson => Self::NoJson,
        }
    }
}

/// The code that a plan runs and that is not in its commit.
#[derive(Default)]
pub struct ExternalCode {
    pub lock_file: Vec<u8>,
    /// Digest of the files of the downloaded modules, if there are any.
    pub modules: Option<Digest>,
}

impl ExternalCode {
    pub fn digest_with(&self, engine: &EngineVersion) -> Digest {
        let modules = self.modules.as_ref().map_or("", Digest::as_str);
        Digest::of([engine.to_string().as_bytes(), &self.lock_file, modules.as_bytes()])
    }
}

/// Digest of everything that decides what a plan does: its arguments, engine, lock file, downloaded modules and state,
/// and every action and value.
pub fn changes_digest(
    args: &PlanArgs,
    engine: &EngineVersion,
    external_code: &ExternalCode,
    state: &StateLocation,
    changes: &[Change],
) -> Digest {
    let mut changes: Vec<_> = changes.iter().map(|change| change.values.as_str()).collect();
    changes.sort_unstable();
    let args = Digest::of(args.words());
    let engine = engine.to_string();
    let changes = Digest::of(changes);
    let parts = [
        args.as_str().as_bytes(),
        engine.as_bytes(),
        &external_code.lock_file,
        state.key().map_or("", |key| key.0.as_str()).as_bytes(),
        changes.as_str().as_bytes(),
    ];
    Digest::of(parts.into_iter().chain(external_code.modules.iter().map(|digest| digest.as_str().as_bytes())))
}

/// A plan that a worker has just made.
#[derive(Clone, Debug, PartialEq)]
pub struct NewPlan {
    /// The root, with the state that the engine reported for it.
    pub root: Root,
    pub plan: Plan,
    pub changes: Vec<Change>,
    pub outline: Outline,
    pub hints: PlanHints,
    /// The state that the root has without the pull request's change, if that is known.
    pub base_state: Option<StateKey>,
    /// What the inventory says is owed to the root.
    pub owed: Vec<MergedChange>,
}
