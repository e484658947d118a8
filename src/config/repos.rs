//! The server's `repos.yaml`.

use std::{collections::BTreeMap, sync::Arc};

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    checks::{self, CheckEntries},
    environments::{self, EnvironmentEntry, Groups},
    policies::PoliciesEntry,
    quotable::Quotable,
    shared::{DiscoveryEntry, RepoLocks, Silenced, SlashedRegex},
    workflows::{self, HookEntry, WorkflowEntries},
    yaml::{self, LineError, Spanned},
};
use crate::domain::{
    base::{Digest, RepoPath},
    pull::{Allowlist, BranchAfterMerge},
    rules::{AtlantisYamlRules, Override, Policies, RepoEntry, RepoPattern, ServerConfig},
    terraform::{HookTime, PolicyCheckSettings, Requirement, Requirements, Workflow},
};

/// Unknown keys are refused: a rule that was silently ignored would be worse than a server that does not start.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    /// The rules. For each key, the last entry that matches a repository and sets it wins.
    repos: Option<Vec<Entry>>,
    /// Workflows by name. One named `default` replaces the built-in one.
    workflows: Option<WorkflowEntries>,
    /// Conftest policies, which need `--enable-policy-checks`.
    policies: Option<PoliciesEntry>,
    /// A script that decides who may give a command.
    team_authz: Option<TeamAuthz>,
    /// No effect.
    metrics: Option<Value>,
    /// No effect.
    external_stores: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "atlantis-compat.md says why each of these keys is checked and then has no effect")]
struct Entry {
    /// The repository as `host/owner/name`, or a `/regex/`.
    id: Id,
    /// A `/regex/` of the base branches that allow applies. Default: the default branch.
    branch: Option<Spanned<SlashedRegex>>,
    /// The path of the repository's `atlantis.yaml`.
    repo_config_file: Option<RepoPath>,
    /// What a pull request needs before a plan.
    plan_requirements: Option<Vec<Requirement>>,
    /// What it needs before an apply. Default: `[approved]`.
    apply_requirements: Option<Vec<Requirement>>,
    /// What `import` and `state` need besides.
    import_requirements: Option<Vec<Requirement>>,
    /// Sets of roots, each with its own rules.
    environments: Option<Vec<EnvironmentEntry>>,
    /// Checks of every root, such as `fmt`, `validate`, `tflint` or `trivy`. Each is a mode, or a map.
    checks: Option<CheckEntries>,
    /// The workflow of roots that name none.
    workflow: Option<Spanned<String>>,
    /// The server's workflows that a project may name. Default: all.
    allowed_workflows: Option<Vec<Spanned<String>>>,
    /// The keys that `atlantis.yaml` may set.
    allowed_overrides: Option<Vec<Override>>,
    /// Lets `atlantis.yaml` define workflows.
    allow_custom_workflows: Option<Quotable<bool>>,
    /// How unlisted roots are found. This overrides `atlantis.yaml`.
    autodiscover: Option<Spanned<DiscoveryEntry>>,
    /// Scripts that run before a command.
    pre_workflow_hooks: Option<Vec<HookEntry>>,
    /// Scripts that run after a command.
    post_workflow_hooks: Option<Vec<HookEntry>>,
    /// Deletes the branch after an automerge.
    delete_source_branch_on_merge: Option<Quotable<bool>>,
    /// `false` turns the policies off.
    policy_check: Option<Quotable<bool>>,
    /// Reads a policy step's output as text from any tool.
    custom_policy_check: Option<Quotable<bool>>,
    /// No effect.
    repo_locks: Option<RepoLocks>,
    /// No effect.
    repo_locking: Option<Quotable<bool>>,
    /// No effect.
    silence_pr_comments: Option<Vec<Silenced>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TeamAuthz {
    /// The script. It prints `pass` to allow the command.
    command: String,
    /// Its first arguments.
    args: Option<Vec<String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
struct Id(RepoPattern);

#[derive(Debug)]
pub struct ParsedRepos {
    pub digest: Digest,
    /// True if the file has no key with a value, as while an editor is still writing it.
    pub is_blank: bool,
    pub repos: Vec<RepoEntry>,
    pub workflows: BTreeMap<String, Arc<Workflow>>,
    pub team_script: Option<String>,
    /// The keys in the file that plangate accepts but does not act on.
    pub ignored_keys: Vec<&'static str>,
    pub policies: Policies,
}

impl Default for ParsedRepos {
    fn default() -> Self {
        Self {
            digest: Digest::of_file(b""),
            is_blank: true,
            repos: Vec::new(),
            workflows: BTreeMap::new(),
            team_script: None,
            ignored_keys: Vec::new(),
            policies: Policies::default(),
        }
    }
}

impl ParsedRepos {
    /// A server config with default flags, for validating files when no server is running.
    pub fn into_offline_config(self) -> ServerConfig {
        ServerConfig {
            forges: Default::default(),
            repo_names: Default::default(),
            rules_cache: Default::default(),
            allowlist: Allowlist::empty(),
            repos: self.repos,
            workflows: self.workflows,
            planning: Default::default(),
            commands: Default::default(),
            automerge: Default::default(),
            statuses: Default::default(),
            subscriptions: Vec::new(),
            policies: self.policies,
            rules_digest: self.digest,
        }
    }
}

impl TryFrom<String> for Id {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
            Some(pattern) => Regex::new(pattern).map(RepoPattern::Regex).map(Self).map_err(|error| error.to_string()),
            None if text.split('/').count() >= 3 && !text.contains(['*', ':']) => Ok(Self(RepoPattern::Exact(text))),
            None => Err(format!("the id {text:?} would match no repository: write host/owner/name, or a /regex/")),
        }
    }
}

pub fn parse(name: &str, bytes: &[u8]) -> anyhow::Result<ParsedRepos> {
    yaml::parse::<Option<File>>(name, bytes)?
        .unwrap_or_default()
        .resolve(Digest::of_file(bytes))
        .map_err(|error| error.in_file(name))
}

impl File {
    fn resolve(self, digest: Digest) -> Result<ParsedRepos, LineError> {
        let is_blank =
            self.repos.is_none() && self.workflows.is_none() && self.policies.is_none() && self.team_authz.is_none();
        let ignored_keys = self.ignored_keys();
        let policies = self.policies.unwrap_or_default().resolve()?;
        let workflows = self.workflows.as_ref().map(workflows::resolve).transpose()?.unwrap_or_default();
        let line = |TeamAuthz { command, args }| [vec![command], args.unwrap_or_default()].concat().join(" ");
        let team_script = self.team_authz.map(line);
        let mut groups = Groups::default();
        let repos = self.repos.into_iter().flatten().map(|entry| entry.resolve(&workflows, &mut groups));
        Ok(ParsedRepos {
            digest,
            is_blank,
            repos: repos.collect::<Result<_, _>>()?,
            workflows,
            team_script,
            ignored_keys,
            policies,
        })
    }

    fn ignored_keys(&self) -> Vec<&'static str> {
        let any = |is_set: fn(&Entry) -> bool| self.repos.iter().flatten().any(is_set);
        let found = [
            (self.metrics.as_ref().is_some_and(|given| given["prometheus"]["endpoint"] != "/metrics"), "metrics"),
            (self.external_stores.is_some(), "external_stores"),
            (any(|entry| entry.silence_pr_comments.is_some()), "silence_pr_comments"),
        ];
        found.into_iter().filter_map(|(is_set, key)| is_set.then_some(key)).collect()
    }
}

impl Entry {
    fn resolve(self, workflows: &BTreeMap<String, Arc<Workflow>>, groups: &mut Groups) -> Result<RepoEntry, LineError> {
        let defined = |name: &Spanned<String>| {
            if name.value != "default" && !workflows.contains_key(&name.value) {
                let cause = format!("the workflow {} is not defined: add it under workflows", name.value);
                return Err(LineError::at(name, cause));
            }
            Ok(name.value.clone())
        };
        let hooks = |listed: Option<Vec<HookEntry>>, time| {
            listed.iter().flatten().map(|hook| hook.resolve(time)).collect::<Vec<_>>()
        };
        Ok(RepoEntry {
            id: self.id.0,
            branch: LineError::check_optional(&self.branch, SlashedRegex::compile)?,
            requirements: Requirements {
                plan: self.plan_requirements,
                apply: self.apply_requirements,
                import: self.import_requirements,
            },
            environments: self.environments.map(|listed| environments::resolve(&listed, groups)).transpose()?,
            workflow: self.workflow.as_ref().map(defined).transpose()?,
            discovery: LineError::check_optional(&self.autodiscover, DiscoveryEntry::resolve)?,
            hooks: [hooks(self.pre_workflow_hooks, HookTime::Before), hooks(self.post_workflow_hooks, HookTime::After)]
                .concat(),
            checks: self.checks.as_ref().map(checks::resolve).transpose()?,
            policy_check: PolicyCheckSettings {
                is_on: self.policy_check.map(Quotable::get),
                is_custom: self.custom_policy_check.map(Quotable::get),
            },
            merged_branch: self.delete_source_branch_on_merge.map(Quotable::get).map(BranchAfterMerge::deleted_if),
            file: AtlantisYamlRules {
                path: self.repo_config_file,
                overrides: self.allowed_overrides,
                workflows: self.allowed_workflows.map(|names| names.iter().map(defined).collect()).transpose()?,
                custom_workflows: self.allow_custom_workflows.map(Quotable::get),
            },
        })
    }
}
