//! The commands' names, and the flags and the permission that each command has.

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{Permission, SelectorFlag};
use crate::domain::terraform::{PlanArgs, StateEdit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "kebab-case")]
pub enum CommandName {
    Plan,
    Apply,
    Approve,
    #[strum(serialize = "approve_policies")]
    ApprovePolicies,
    Queue,
    Cancel,
    Unlock,
    Skip,
    Resume,
    ForceUnlock,
    Import,
    State,
    Version,
    Help,
}

impl CommandName {
    pub fn word(self) -> &'static str {
        self.into()
    }

    pub fn flags(self) -> &'static [SelectorFlag] {
        match self {
            Self::Plan | Self::Apply | Self::ApprovePolicies | Self::Unlock | Self::Version => {
                &[SelectorFlag::Dir, SelectorFlag::Project, SelectorFlag::Workspace, SelectorFlag::Environment]
            }
            Self::Skip | Self::ForceUnlock | Self::Import | Self::State => {
                &[SelectorFlag::Dir, SelectorFlag::Project, SelectorFlag::Workspace]
            }
            Self::Approve => &[SelectorFlag::Environment],
            Self::Queue | Self::Cancel | Self::Resume | Self::Help => &[],
        }
    }

    /// The permission that the command needs, or `None` if anyone with write access may use it. A command that Atlantis
    /// lacks needs the permission of the most similar Atlantis command.
    pub fn permission(self) -> Option<Permission> {
        match self {
            Self::Plan => Some(Permission::Plan),
            Self::Apply | Self::Skip | Self::Resume => Some(Permission::Apply),
            Self::Unlock | Self::ForceUnlock => Some(Permission::Unlock),
            Self::Cancel => Some(Permission::Cancel),
            Self::ApprovePolicies => Some(Permission::ApprovePolicies),
            Self::Import => Some(Permission::Import),
            Self::State => Some(Permission::State),
            Self::Version => Some(Permission::Version),
            Self::Approve | Self::Queue | Self::Help => None,
        }
    }

    /// The command that asks for a plan with `args`.
    pub fn of_plan(args: &PlanArgs) -> Self {
        match args.edit() {
            None => Self::Plan,
            Some(StateEdit::Import { .. }) => Self::Import,
            Some(StateEdit::Remove(_) | StateEdit::Move { .. }) => Self::State,
        }
    }

    pub(super) fn named(word: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|command| command.word().eq_ignore_ascii_case(word))
    }
}
