//! Comment commands.

mod parse;

use serde::{Deserialize, Serialize};
use strum::VariantArray;

pub use self::parse::command_line;
use super::{
    args::{ArgError, PlanArgs},
    automerge::MergeWish,
    edit::StateEdit,
    names::{Login, checked_name, is_segment},
    permission::Permission,
    selector::Selector,
    waivers::Plea,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// `import` and `state rm` too.
    Plan(Scope),
    Apply(Selector, MergeWish),
    Approve(Selector),
    Waive(Selector, Plea),
    Queue,
    Cancel(Cancel),
    Unlock(Selector),
    Skip(Selector),
    Resume,
    ForceUnlock(Selector, LockId),
    Version(Selector),
    Help,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cancel {
    Waiting,
    RunningToo,
}

checked_name!(
    /// As the engine prints it. Some backends use the workspace's name, as in `acme/app`.
    LockId,
    "a lock's id",
    |text| (is_segment(text, "/:") && !text.starts_with('-')).then(|| text.to_owned())
);

/// What to plan, and how. The default is what a push asks for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Scope {
    pub roots: Selector,
    pub args: PlanArgs,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::IntoStaticStr, strum::VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "kebab-case")]
pub enum Verb {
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
pub enum Flag {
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
    UnknownVerb(String),
    Unexpected { verb: Verb, word: String },
    Repeated { flag: String },
    MissingValue { flag: String },
    Incomplete(Verb),
    NotAllowed(Verb),
    ApplyNeedsAName,
    BadValue { flag: String, value: String, expected: String },
    Args(ArgError),
}

impl Scope {
    pub fn invoked_by(&self, by: Option<&Login>) -> Invocation {
        let project = self.roots.project.as_ref().map(|name| name.typed.clone());
        Invocation { verb: Verb::of_plan(&self.args), by: by.cloned(), args: self.args.clone(), project }
    }

    /// Whether it does all that a push would.
    pub fn is_a_whole_round(&self) -> bool {
        self.roots.is_everything() && self.args.edit().is_none()
    }
}

/// What scripts are told of the command that they run for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Invocation {
    pub verb: Verb,
    /// `None` when a push is what asks.
    pub by: Option<Login>,
    pub args: PlanArgs,
    pub project: Option<String>,
}

impl Verb {
    pub fn word(self) -> &'static str {
        self.into()
    }

    pub fn flags(self) -> &'static [Flag] {
        match self {
            Self::Plan | Self::Apply | Self::ApprovePolicies | Self::Unlock | Self::Version => {
                &[Flag::Dir, Flag::Project, Flag::Workspace, Flag::Environment]
            }
            Self::Skip | Self::ForceUnlock | Self::Import | Self::State => &[Flag::Dir, Flag::Project, Flag::Workspace],
            Self::Approve => &[Flag::Environment],
            Self::Queue | Self::Cancel | Self::Resume | Self::Help => &[],
        }
    }

    /// Our own commands count as the one of Atlantis's that they are nearest to. With `None`, any writer may give it.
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

    /// Of the command that asks for a plan with `args`.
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

impl Flag {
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
    pub fn verb(&self) -> Verb {
        match self {
            Self::Plan(scope) => Verb::of_plan(&scope.args),
            Self::Apply(..) => Verb::Apply,
            Self::Approve(_) => Verb::Approve,
            Self::Waive(..) => Verb::ApprovePolicies,
            Self::Queue => Verb::Queue,
            Self::Cancel(_) => Verb::Cancel,
            Self::Unlock(_) => Verb::Unlock,
            Self::Skip(_) => Verb::Skip,
            Self::Resume => Verb::Resume,
            Self::ForceUnlock(..) => Verb::ForceUnlock,
            Self::Version(_) => Verb::Version,
            Self::Help => Verb::Help,
        }
    }

    /// `None` for a command that takes no roots.
    pub fn roots(&self) -> Option<&Selector> {
        match self {
            Self::Plan(Scope { roots, .. })
            | Self::Apply(roots, _)
            | Self::ForceUnlock(roots, _)
            | Self::Waive(roots, _) => Some(roots),
            Self::Approve(roots) | Self::Unlock(roots) | Self::Skip(roots) | Self::Version(roots) => Some(roots),
            Self::Queue | Self::Cancel(_) | Self::Resume | Self::Help => None,
        }
    }
}
