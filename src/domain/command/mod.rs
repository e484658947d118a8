//! Comment commands: their types, their parser, and who may use them.
//!
//! A new command needs a variant of `Command` and of `CommandName`, and an arm in `parse.rs`. What the command does is
//! decided in `decide/commands/`.

mod parse;
mod permission;
mod selector;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{
    base::{Login, checked_name, is_segment},
    pull::AutomergeChoice,
    terraform::{ArgError, PlanArgs, StateEdit},
};

pub use self::{parse::command_line, permission::*, selector::*};

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// `plan`, and also `import` and `state rm`, which are planned and applied in the same way.
    Plan(PlanScope),
    Apply(Selector, AutomergeChoice),
    Approve(Selector),
    ApprovePolicies(Selector, WaiverRequest),
    Queue,
    Cancel(CancelScope),
    Unlock(Selector),
    Skip(Selector),
    Resume,
    ForceUnlock(Selector, LockId),
    Version(Selector),
    Help,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CancelScope {
    Waiting,
    RunningToo,
}

checked_name!(
    /// A state lock's id as the engine prints it. Some backends use the workspace's name, as in `acme/app`.
    LockId,
    "a lock's id",
    |text| (is_segment(text, "/:") && !text.starts_with('-')).then(|| text.to_owned())
);

/// Which roots to plan, and with which arguments. A push plans with the default scope.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlanScope {
    pub roots: Selector,
    pub args: PlanArgs,
}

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SelectorFlag {
    Dir,
    Project,
    Workspace,
    Environment,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommandError {
    TooLong,
    UnclosedQuote,
    #[serde(rename = "unknown_verb")]
    UnknownCommand(String),
    Unexpected {
        #[serde(rename = "verb")]
        command: CommandName,
        word: String,
    },
    Repeated {
        flag: String,
    },
    MissingValue {
        flag: String,
    },
    Incomplete(CommandName),
    NotAllowed(CommandName),
    ApplyNeedsAName,
    BadValue {
        flag: String,
        value: String,
        expected: String,
    },
    Args(ArgError),
}

impl PlanScope {
    pub fn invoked_by(&self, by: Option<&Login>) -> Invocation {
        let project = self.roots.project.as_ref().map(|name| name.typed.clone());
        Invocation { command: CommandName::of_plan(&self.args), by: by.cloned(), args: self.args.clone(), project }
    }

    /// Whether this scope plans every root that a push would plan.
    pub fn is_full_round(&self) -> bool {
        self.roots.is_everything() && self.args.edit().is_none()
    }
}

/// The details of a command that hooks and custom steps get as environment variables.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    #[serde(rename = "verb")]
    pub command: CommandName,
    /// The commenter, or `None` if a push started the run.
    pub by: Option<Login>,
    pub args: PlanArgs,
    pub project: Option<String>,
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
            Some(StateEdit::Remove(_)) => Self::State,
        }
    }

    fn named(word: &str) -> Option<Self> {
        Self::VARIANTS.iter().copied().find(|verb| verb.word().eq_ignore_ascii_case(word))
    }
}

impl SelectorFlag {
    pub fn spellings(self) -> [&'static str; 2] {
        match self {
            Self::Dir => ["-d", "--dir"],
            Self::Project => ["-p", "--project"],
            Self::Workspace => ["-w", "--workspace"],
            Self::Environment => ["-e", "--environment"],
        }
    }
}

impl Command {
    pub fn name(&self) -> CommandName {
        match self {
            Self::Plan(scope) => CommandName::of_plan(&scope.args),
            Self::Apply(..) => CommandName::Apply,
            Self::Approve(_) => CommandName::Approve,
            Self::ApprovePolicies(..) => CommandName::ApprovePolicies,
            Self::Queue => CommandName::Queue,
            Self::Cancel(_) => CommandName::Cancel,
            Self::Unlock(_) => CommandName::Unlock,
            Self::Skip(_) => CommandName::Skip,
            Self::Resume => CommandName::Resume,
            Self::ForceUnlock(..) => CommandName::ForceUnlock,
            Self::Version(_) => CommandName::Version,
            Self::Help => CommandName::Help,
        }
    }

    /// The command's selector, or `None` if the command takes no roots.
    pub fn roots(&self) -> Option<&Selector> {
        match self {
            Self::Plan(PlanScope { roots, .. })
            | Self::Apply(roots, _)
            | Self::ForceUnlock(roots, _)
            | Self::ApprovePolicies(roots, _) => Some(roots),
            Self::Approve(roots) | Self::Unlock(roots) | Self::Skip(roots) | Self::Version(roots) => Some(roots),
            Self::Queue | Self::Cancel(_) | Self::Resume | Self::Help => None,
        }
    }
}

/// The flags of `approve_policies`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WaiverRequest {
    pub set: Option<String>,
    pub clears: bool,
}
