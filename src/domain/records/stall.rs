//! Stalls: work that does not go on, and that an operator should look at.

use crate::domain::base::{Repo, SubjectId, SubjectNumber};

#[derive(Clone, Debug, PartialEq)]
pub struct Stall {
    pub kind: StallKind,
    pub repo: Repo,
    /// `None` if the whole repository is stalled.
    pub number: Option<SubjectNumber>,
    pub cause: Option<String>,
}

/// The variants' names are public, as the values of a metric's label.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum StallKind {
    /// A subject's events or comments keep failing, or have waited for long.
    Sync,
    /// An event was given up lately.
    Event,
    /// A run waits for an outage to end.
    Run,
    Pause,
    Poll,
}

impl Stall {
    pub fn of(kind: StallKind, subject: &SubjectId, cause: Option<String>) -> Self {
        Self { kind, repo: subject.repo.clone(), number: Some(subject.number), cause }
    }
}
