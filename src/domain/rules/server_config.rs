//! The server config: the flags and `repos.yaml`, resolved. A pull request can override only what this config allows.

use std::{collections::BTreeMap, sync::Arc};

use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Check, CheckMode, Environment, Policies, PolicySet, Subscription};
use crate::domain::{
    base::{Repo, RepoPath},
    command::{CommandName, CommandSettings},
    pull::{Allowlist, BranchAfterMerge, MergeMethod, PullOrigin, PullRequest, PullState},
    terraform::{Autodiscover, Hook, HookTime, PolicyCheckSettings, Preferences, Requirement, Requirements, Workflow},
};

#[derive(Debug)]
pub struct ServerConfig {
    pub allowlist: Allowlist,
    /// The entries of `repos.yaml`, in file order. For each setting, the last entry that matches and sets it wins.
    pub repos: Vec<RepoEntry>,
    pub workflows: BTreeMap<String, Arc<Workflow>>,
    pub planning: PlanningSettings,
    pub commands: CommandSettings,
    pub automerge: AutomergeSettings,
    pub statuses: StatusSettings,
    pub subscriptions: Vec<Subscription>,
    pub policies: Policies,
}

#[derive(Clone, Debug)]
pub struct PlanningSettings {
    pub autoplan: bool,
    pub drafts: bool,
    pub forks: bool,
    pub checkout: CheckoutStrategy,
    pub max_roots: usize,
    pub discovery: Autodiscover,
    pub hooks_must_pass: bool,
    pub no_autoplan_label: Option<String>,
    pub follows_modules: bool,
    /// The default for unprotected environments that do not set `approval_covers`.
    pub covers: ApprovalCovers,
    /// The defaults for repositories whose `atlantis.yaml` does not set them.
    pub preferences: Preferences,
}

impl Default for PlanningSettings {
    fn default() -> Self {
        Self {
            autoplan: true,
            drafts: false,
            forks: false,
            checkout: CheckoutStrategy::Merge,
            max_roots: 1000,
            discovery: Autodiscover::default(),
            hooks_must_pass: true,
            no_autoplan_label: None,
            follows_modules: false,
            covers: ApprovalCovers::Changes,
            preferences: Preferences::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckoutStrategy {
    /// The head merged into the base's tip.
    Merge,
    /// The head alone.
    Branch,
}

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

/// What an approval is bound to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalCovers {
    /// The approval covers one plan file.
    Plan,
    /// The approval covers that plan, and later plans with the same changes.
    Changes,
}

/// The merged settings of the `repos.yaml` entries that match one repository.
#[derive(Clone, Copy)]
pub struct RepoSettings<'a> {
    pub config: &'a ServerConfig,
    /// `None` makes every entry match.
    repo: Option<&'a Repo>,
}

impl RepoPattern {
    fn matches(&self, repo: &Repo) -> bool {
        match self {
            Self::Exact(id) => id.eq_ignore_ascii_case(repo.as_str()),
            Self::Regex(regex) => regex.is_match(repo.as_str()),
        }
    }
}

impl ServerConfig {
    pub fn for_repo<'a>(&'a self, repo: &'a Repo) -> RepoSettings<'a> {
        RepoSettings { config: self, repo: Some(repo) }
    }

    pub fn for_every_repo(&self) -> RepoSettings<'_> {
        RepoSettings { config: self, repo: None }
    }

    /// Every environment that `repos.yaml` lists, for any repository.
    pub fn environments(&self) -> impl Iterator<Item = &Arc<Environment>> {
        self.repos.iter().flat_map(|entry| entry.environments.iter().flatten())
    }

    /// The repositories that `repos.yaml` names exactly, and not with a regex.
    pub fn named_repos(&self) -> impl Iterator<Item = Repo> {
        self.repos
            .iter()
            .filter_map(|entry| if let RepoPattern::Exact(id) = &entry.id { id.parse().ok() } else { None })
    }

    pub fn workflow(&self, name: &str) -> Option<Arc<Workflow>> {
        self.workflows.get(name).cloned().or_else(|| (name == "default").then(Arc::default))
    }

    pub fn trusts_origin(&self, pull: &PullRequest) -> bool {
        pull.origin == PullOrigin::SameRepo || pull.is_merged() || self.planning.forks
    }

    pub fn plans_automatically(&self, pull: &PullRequest) -> bool {
        let ready = pull.state == PullState::Open || (pull.state == PullState::Draft && self.planning.drafts);
        ready && self.autoplans(pull) && self.trusts_origin(pull)
    }

    pub fn autoplans(&self, pull: &PullRequest) -> bool {
        self.planning.autoplan && !pull.has_label(self.planning.no_autoplan_label.as_deref())
    }

    pub fn applies_into_base(&self, pull: &PullRequest) -> bool {
        let named = self.for_repo(&pull.id.repo).setting(|entry| entry.branch.as_ref());
        named.map_or(pull.base == pull.default_branch, |branches| branches.is_match(pull.base.as_str()))
    }
}

impl<'a> RepoSettings<'a> {
    fn entries(self) -> impl DoubleEndedIterator<Item = &'a RepoEntry> {
        self.config.repos.iter().filter(move |entry| self.repo.is_none_or(|repo| entry.id.matches(repo)))
    }

    fn setting<T>(self, read: impl Fn(&'a RepoEntry) -> Option<T>) -> Option<T> {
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
        let own = project.is_on.filter(|_| self.allows(Override::PolicyCheck));
        match *enabled && own.or(self.setting(|entry| entry.policy_check.is_on)).unwrap_or(true) {
            true if sets.is_empty() && self.has_custom_policies(project) => fallback_set.iter().cloned().collect(),
            true => sets.clone(),
            false => Vec::new(),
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
        let is_for = |hook: &Hook, verb: &CommandName| hook.commands.iter().any(|name| name == verb.word());
        let is_due = |hook: &&Hook| {
            hook.time == time && (hook.commands.is_empty() || commands.iter().any(|verb| is_for(hook, verb)))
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

/// The server's automerge flags. Whether to merge at all is in a repository's `Preferences`.
#[derive(Clone, Debug, Default)]
pub struct AutomergeSettings {
    /// `None` means the first method that the forge allows.
    pub method: Option<MergeMethod>,
    pub no_merge_label: Option<String>,
}

/// The server's flags for commit statuses.
#[derive(Clone, Debug, Default)]
pub struct StatusSettings {
    /// The prefix of each status's name, such as `plangate` in `plangate/plan`.
    pub name: String,
    pub per_root: bool,
    /// If true, a pull request that affects no root gets no status, so that another server with the same name can set
    /// it.
    pub silent_without_roots: bool,
    /// The status names of other servers. The `mergeable` requirement does not wait for their statuses.
    pub ignored: Vec<String>,
}
