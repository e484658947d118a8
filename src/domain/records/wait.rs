//! What a queued run waits for.

use serde::{Deserialize, Serialize};

use crate::domain::{
    base::{Login, SubjectRef},
    rules::{ClosedPeriod, Group},
    terraform::RootId,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    /// The run waits for other applies of its group. `place` is 1 for the run that starts next.
    #[serde(rename = "turn")]
    InLine {
        group: Group,
        place: usize,
        behind: SubjectRef,
    },
    /// A plan waits for an apply.
    Apply {
        group: Group,
        of: SubjectRef,
    },
    Hold {
        holder: SubjectRef,
        root: RootId,
    },
    #[serde(rename = "layer")]
    EarlierApply(RootId),
    Calendar(ClosedPeriod),
    Stopped(Login),
    Paused {
        group: Group,
        by: SubjectRef,
    },
}

impl Wait {
    /// The subject that the run waits for, if it is another.
    pub fn other_subject(&self) -> Option<&SubjectRef> {
        match self {
            Self::InLine { behind: other, .. }
            | Self::Apply { of: other, .. }
            | Self::Hold { holder: other, .. }
            | Self::Paused { by: other, .. } => Some(other),
            Self::EarlierApply(_) | Self::Calendar(_) | Self::Stopped(_) => None,
        }
    }
}
