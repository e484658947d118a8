//! The entries of `repos.yaml`, and the settings that they give one repository.

use std::sync::Arc;

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Check, CheckMode, Environment, Policies, PolicySet, ServerConfig};
use crate::domain::{
    base::{Repo, RepoPath},
    command::CommandName,
    pull::BranchAfterMerge,
    terraform::{Autodiscover, Hook, HookTime, PolicyCheckSettings, Preferences, Requirement, Requirements, Workflow},
};

#[derive(Debug)]
pub struct RepoEntry {
    pub id: RepoPattern,
    /// The base branches that allow applies. Without this regex, only the default branch does.
    pub branch: Option<Regex>,
    pub requirements: Requirements,
    pub environments: Option<Vec<Arc<Environment>>>,
    pub workflow: Option<String>,
    pub discovery: Option<Autodiscover>,
    pub hooks: Vec<Hook>,
    pub merged_branch: Option<BranchAfterMerge>,
    pub file: AtlantisYamlRules,
    pub checks: Option<Vec<Check>>,
    pub policy_check: PolicyCheckSettings,
}

/// Where a repository's `atlantis.yaml` is, and what that file may set.
#[derive(Debug)]
pub struct AtlantisYamlRules {
    pub path: Option<RepoPath>,
    pub overrides: Option<Vec<Override>>,
    pub workflows: Option<Vec<String>>,
    pub custom_workflows: Option<bool>,
}

#[derive(Clone, Debug)]
pub enum RepoPattern {
    Exact(String),
    Regex(Regex),
}

impl RepoPattern {
    fn matches(&self, repo: &Repo) -> bool {
        match self {
            Self::Exact(id) => id.eq_ignore_ascii_case(repo.as_str()),
            Self::Regex(regex) => regex.is_match(repo.as_str()),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, strum::Display, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Override {
    Workflow,
    PlanRequirements,
    ApplyRequirements,
    ImportRequirements,
    DeleteSourceBranchOnMerge,
    RepoLocking,
    RepoLocks,
    PolicyCheck,
    CustomPolicyCheck,
    SilencePrComments,
}

/// The merged settings of the `repos.yaml` entries that match one repository.
#[derive(Clone, Copy)]
pub struct RepoSettings<'a> {
    pub config: &'a ServerConfig,
    /// `None` makes every entry match.
    pub(super) repo: Option<&'a Repo>,
}

impl<'a> RepoSettings<'a> {
    /// An entry with a repository's stored name keeps matching, so that a rename takes no protection away.
    fn entries(self) -> impl DoubleEndedIterator<Item = &'a RepoEntry> {
        let renamed = self.repo.map(|repo| self.config.repo_names.current(repo)).filter(|name| Some(name) != self.repo);
        self.config.repos.iter().filter(move |entry| {
            self.repo.is_none_or(|repo| entry.id.matches(repo))
                || renamed.as_ref().is_some_and(|name| entry.id.matches(name))
        })
    }

    pub(super) fn setting<T>(self, read: impl Fn(&'a RepoEntry) -> Option<T>) -> Option<T> {
        self.entries().rev().find_map(read)
    }

    pub fn plan_requirements(self) -> &'a [Requirement] {
        self.setting(|entry| entry.requirements.plan.as_deref()).unwrap_or_default()
    }

    pub fn apply_requirements(self) -> &'a [Requirement] {
        self.setting(|entry| entry.requirements.apply.as_deref()).unwrap_or(&[Requirement::Approved])
    }

    pub fn import_requirements(self) -> &'a [Requirement] {
        self.setting(|entry| entry.requirements.import.as_deref()).unwrap_or_default()
    }

    pub fn preferences(self) -> Preferences {
        Preferences {
            merged_branch: self.setting(|entry| entry.merged_branch).unwrap_or_default(),
            ..self.config.planning.preferences.clone()
        }
    }

    pub fn environments(self) -> &'a [Arc<Environment>] {
        self.setting(|entry| entry.environments.as_deref()).unwrap_or_default()
    }

    pub(super) fn checks(self) -> &'a [Check] {
        self.setting(|entry| entry.checks.as_deref()).unwrap_or_default()
    }

    pub fn has_checks(self) -> bool {
        let listed = self.checks().iter().chain(self.environments().iter().flat_map(|environment| &environment.checks));
        listed.into_iter().any(|check| check.mode != CheckMode::Off)
    }

    pub fn has_custom_policies(self, project: &PolicyCheckSettings) -> bool {
        project.is_custom.or(self.setting(|entry| entry.policy_check.is_custom)).unwrap_or_default()
    }

    pub(super) fn policy_sets(self, project: &PolicyCheckSettings) -> Vec<Arc<PolicySet>> {
        let Policies { enabled, sets, fallback_set, .. } = &self.config.policies;
        let own = if self.allows(Override::PolicyCheck) { project.is_on } else { None };
        let is_on = *enabled && own.or(self.setting(|entry| entry.policy_check.is_on)).unwrap_or(true);
        if !is_on {
            Vec::new()
        } else if sets.is_empty() && self.has_custom_policies(project) {
            fallback_set.iter().cloned().collect()
        } else {
            sets.clone()
        }
    }

    pub fn default_workflow(self) -> Arc<Workflow> {
        self.config.workflow(self.setting(|entry| entry.workflow.as_deref()).unwrap_or("default")).unwrap_or_default()
    }

    pub fn discovery(self) -> Option<&'a Autodiscover> {
        self.setting(|entry| entry.discovery.as_ref())
    }

    /// Whether any pre-workflow or post-workflow hook runs for `plan`.
    pub fn has_hooks(self) -> bool {
        [HookTime::Before, HookTime::After].into_iter().any(|time| !self.hooks(time, &[CommandName::Plan]).is_empty())
    }

    pub fn hooks(self, time: HookTime, commands: &[CommandName]) -> Vec<&'a Hook> {
        let is_for = |hook: &Hook, command: &CommandName| hook.commands.iter().any(|name| name == command.word());
        let is_due = |hook: &&Hook| {
            hook.time == time && (hook.commands.is_empty() || commands.iter().any(|command| is_for(hook, command)))
        };
        self.entries().flat_map(|entry| &entry.hooks).filter(is_due).collect()
    }

    pub fn file(self) -> RepoPath {
        self.setting(|entry| entry.file.path.clone())
            .or(RepoPath::top().join("atlantis.yaml"))
            .unwrap_or_else(RepoPath::top)
    }

    pub fn allows(self, key: Override) -> bool {
        self.setting(|entry| entry.file.overrides.as_ref()).is_some_and(|keys| keys.contains(&key))
    }

    pub fn allows_workflow(self, name: &str) -> bool {
        let listed = self.setting(|entry| entry.file.workflows.as_ref()).filter(|names| !names.is_empty());
        listed.is_none_or(|names| names.iter().any(|allowed| allowed == name))
    }

    pub fn allows_custom_workflows(self) -> bool {
        self.setting(|entry| entry.file.custom_workflows).unwrap_or_default()
    }
}
