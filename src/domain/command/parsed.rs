//! A parsed command, with its arguments.

use serde::{Deserialize, Serialize};

use super::{CommandName, Invocation, Selector};
use crate::domain::{
    base::{Login, checked_name, is_segment},
    pull::AutomergeChoice,
    terraform::PlanArgs,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Command {
    /// `plan`, and also `import` and `state`, which are planned and applied in the same way.
    Plan(PlanScope),
    Apply(Selector, ApplyOptions),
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

    /// What the command plans, or `None` if it makes no plans.
    pub fn plan_scope(&self) -> Option<&PlanScope> {
        match self {
            Self::Plan(scope) => Some(scope),
            Self::Apply(..)
            | Self::Approve(_)
            | Self::ApprovePolicies(..)
            | Self::Queue
            | Self::Cancel(_)
            | Self::Unlock(_)
            | Self::Skip(_)
            | Self::Resume
            | Self::ForceUnlock(..)
            | Self::Version(_)
            | Self::Help => None,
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

/// The flags of `/apply` that select no roots.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ApplyOptions {
    pub automerge: AutomergeChoice,
    pub mode: ApplyMode,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApplyMode {
    /// The gate is asked now, and its refusal is final.
    #[default]
    Once,
    WhenReady,
    /// The text is the reason that the commenter has given.
    Emergency(String),
}

impl ApplyMode {
    pub fn is_once(&self) -> bool {
        *self == Self::Once
    }

    pub fn emergency(&self) -> Option<&str> {
        if let Self::Emergency(reason) = self { Some(reason) } else { None }
    }
}

/// Which roots to plan, and with which arguments. A push plans with the default scope.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PlanScope {
    pub roots: Selector,
    pub args: PlanArgs,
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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CancelScope {
    Waiting,
    RunningToo,
}

/// The flags of `approve_policies`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WaiverRequest {
    pub set: Option<String>,
    pub clears: bool,
}

checked_name!(
    /// A state lock's id as the engine prints it. Some backends use the workspace's name, as in `acme/app`.
    LockId,
    "a lock's id",
    |text| (is_segment(text, "/:") && !text.starts_with('-')).then(|| text.to_owned())
);
