//! State edits: `import`, `state rm` and `state mv`. Each is shown, approved, queued and applied like a plan.

use serde::{Deserialize, Serialize};

use super::{Action, Change, EngineStep};
use crate::domain::base::Digest;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateEdit {
    Import {
        address: String,
        id: String,
    },
    Remove(Vec<String>),
    /// `instances` are those that `from` stands for, once the state has been read.
    Move {
        from: String,
        to: String,
        instances: Vec<String>,
    },
}

impl StateEdit {
    /// Workflows have no stage for a move, which runs in the place of the step `state_rm`.
    pub fn step(&self) -> EngineStep {
        match self {
            Self::Import { .. } => EngineStep::Import,
            Self::Remove(_) | Self::Move { .. } => EngineStep::StateRm,
        }
    }

    /// The engine's command.
    pub fn command(&self) -> &'static [&'static str] {
        match self {
            Self::Import { .. } => &["import"],
            Self::Remove(_) => &["state", "rm"],
            Self::Move { .. } => &["state", "mv"],
        }
    }

    pub fn operands(&self) -> Vec<String> {
        match self {
            Self::Import { address, id } => vec![address.clone(), id.clone()],
            Self::Remove(addresses) => addresses.clone(),
            Self::Move { from, to, .. } => vec![from.clone(), to.clone()],
        }
    }

    /// The flags that a comment may add.
    pub fn flags(&self) -> &'static [&'static str] {
        match self {
            Self::Import { .. } => &["-var", "-var-file", "-parallelism", "-lock-timeout"],
            Self::Remove(_) | Self::Move { .. } => &["-lock-timeout"],
        }
    }

    pub fn changes(&self) -> Vec<Change> {
        let change = |address: &String, action, detail: &str| Change {
            address: address.clone(),
            actions: vec![action],
            values: Digest::of([self.command()[0], address, detail]),
        };
        match self {
            Self::Import { address, id } => vec![change(address, Action::Import, id)],
            Self::Remove(addresses) => addresses.iter().map(|address| change(address, Action::Forget, "")).collect(),
            Self::Move { from, to, instances } => {
                instances.iter().map(|address| change(address, Action::Move, &format!("{from}\n{to}"))).collect()
            }
        }
    }
}
