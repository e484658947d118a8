//! The server config: the flags and `repos.yaml`, resolved. A pull request can override only what this config allows.

use std::{collections::BTreeMap, sync::Arc};

use super::{ApprovalCovers, Environment, Policies, RepoEntry, RepoPattern, RepoSettings, RulesCache, Subscription};
use crate::domain::{
    base::{Digest, Repo},
    command::CommandSettings,
    pull::{Allowlist, ForgeKind, MergeMethod, PullOrigin, PullRequest, PullState, RepoNames},
    terraform::{Autodiscover, Preferences, Workflow},
};

#[derive(Debug)]
pub struct ServerConfig {
    pub allowlist: Allowlist,
    /// The forges that the server has an account on, by their hosts.
    pub forges: BTreeMap<String, ForgeKind>,
    pub repo_names: Arc<RepoNames>,
    /// The entries of `repos.yaml`, in file order. For each setting, the last entry that matches and sets it wins.
    pub repos: Vec<RepoEntry>,
    pub workflows: BTreeMap<String, Arc<Workflow>>,
    pub planning: PlanningSettings,
    pub commands: CommandSettings,
    pub automerge: AutomergeSettings,
    pub statuses: StatusSettings,
    pub subscriptions: Vec<Subscription>,
    pub policies: Policies,
    /// The SHA-256 of `repos.yaml`.
    pub rules_digest: Digest,
    pub rules_cache: RulesCache,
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

impl ServerConfig {
    pub fn for_repo<'a>(&'a self, repo: &'a Repo) -> RepoSettings<'a> {
        RepoSettings { config: self, repo: Some(repo) }
    }

    /// Whether `--repo-allowlist` has the current name of the repository.
    pub fn serves(&self, stored: &Repo) -> bool {
        self.allowlist.allows(&self.repo_names.current(stored))
    }

    pub fn forge_of(&self, repo: &Repo) -> ForgeKind {
        self.forges.get(repo.host()).copied().unwrap_or(ForgeKind::UNKNOWN)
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
