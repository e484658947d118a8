//! Parses a repository's `atlantis.yaml`, and validates it against the server's rules for that repository.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
};

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    quotable::Quotable,
    shared::{DiscoveryEntry, RepoLocks, Silenced, SlashedRegex, Version, glob},
    workflows::{self, WorkflowEntries},
    yaml::{self, LineError, Spanned},
};
use crate::domain::{
    base::{Branch, RepoPath},
    pull::BranchAfterMerge,
    rules::{Override, RepoSettings},
    terraform::{
        AtlantisYaml, Concurrency, Distribution, EngineRequirement, PathPattern, PolicyCheckSettings, Preferences,
        Project, Requirement, Requirements, RootId, RootSetup, Workflow, Workspace,
    },
};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[expect(dead_code, reason = "atlantis-compat.md says why each of these keys is checked and then has no effect")]
pub(super) struct File {
    /// The version of this format.
    #[schemars(extend("enum" = [2, 3, "2", "3"]))]
    version: Spanned<String>,
    /// The roots. Without this list, plangate finds them in the code.
    projects: Option<Vec<Spanned<ProjectEntry>>>,
    /// Workflows by name, if the server has `allow_custom_workflows`.
    workflows: Option<WorkflowEntries>,
    /// Merges a pull request once everything is applied.
    automerge: Option<Quotable<bool>>,
    /// How unlisted roots are found.
    autodiscover: Option<Spanned<DiscoveryEntry>>,
    /// Plans a command's roots side by side. Default: `true`.
    parallel_plan: Option<Quotable<bool>>,
    /// Applies a command's roots side by side.
    parallel_apply: Option<Quotable<bool>>,
    /// No effect: a failed apply always stops later groups.
    abort_on_execution_order_fail: Option<Quotable<bool>>,
    /// What a regex after `-p` must start with.
    allowed_regexp_prefixes: Option<Vec<String>>,
    /// Deletes the branch after an automerge.
    delete_source_branch_on_merge: Option<Quotable<bool>>,
    /// No effect.
    repo_locks: Option<RepoLocks>,
    /// No effect.
    silence_pr_comments: Option<Vec<Silenced>>,
    /// No effect.
    emoji_reaction: Option<String>,
    /// No effect.
    policies: Option<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ProjectEntry {
    /// The root's directory, or a glob.
    dir: Spanned<String>,
    /// The name for `-p` and `depends_on`.
    name: Option<Spanned<String>>,
    /// The Terraform workspace. Default: `default`.
    workspace: Option<Workspace>,
    /// A `/regex/` of the base branches that have this project.
    branch: Option<Spanned<SlashedRegex>>,
    /// The name of its workflow.
    workflow: Option<Spanned<String>>,
    /// An exact version of Terraform or OpenTofu.
    terraform_version: Option<Version>,
    /// The program that runs it.
    terraform_distribution: Option<Distribution>,
    /// When a push plans it.
    autoplan: Option<Autoplan>,
    /// Replaces the server's list, or in a protected environment adds to it.
    plan_requirements: Option<Spanned<Vec<Requirement>>>,
    /// Replaces the server's list, or in a protected environment adds to it.
    apply_requirements: Option<Spanned<Vec<Requirement>>>,
    /// Replaces the server's list, or in a protected environment adds to it.
    import_requirements: Option<Spanned<Vec<Requirement>>>,
    /// Lower numbers are applied first. Default: 0.
    execution_order_group: Option<Quotable<i64>>,
    /// The projects that are applied before it.
    depends_on: Option<Vec<Spanned<String>>>,
    /// No effect.
    repo_locks: Option<Spanned<RepoLocks>>,
    /// No effect.
    repo_locking: Option<Spanned<Quotable<bool>>>,
    /// Deletes the branch after an automerge.
    delete_source_branch_on_merge: Option<Spanned<Quotable<bool>>>,
    /// Reads a policy step's output as text from any tool.
    custom_policy_check: Option<Spanned<Quotable<bool>>>,
    /// `false` turns the policies off.
    policy_check: Option<Quotable<bool>>,
    /// No effect.
    silence_pr_comments: Option<Spanned<Vec<Silenced>>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Autoplan {
    /// With `false`, only a comment plans it.
    enabled: Option<Quotable<bool>>,
    /// Globs relative to `dir`, where `!` excludes. Default: every file that the root reads.
    when_modified: Option<Vec<Spanned<String>>>,
}

/// What an `atlantis.yaml` is validated against.
#[derive(Clone, Copy)]
pub enum Validation<'a> {
    /// Only the errors that every server would report.
    FileOnly,
    /// This server's rules too. If a base branch is given, the projects for other branches are left out.
    Server(RepoSettings<'a>, Option<&'a Branch>),
}

/// What `repos.yaml` must allow for the server to accept an `atlantis.yaml`.
#[derive(Default)]
pub struct Permissions {
    pub overrides: BTreeSet<Override>,
    pub custom_workflows: bool,
}

impl Permissions {
    pub fn needed_by(name: &str, bytes: &[u8]) -> anyhow::Result<Self> {
        let Some(file) = yaml::parse::<Option<File>>(name, bytes)? else { return Ok(Self::default()) };
        let overrides = file.projects.iter().flatten().flat_map(|entry| entry.value.overrides());
        Ok(Self {
            overrides: overrides.map(|(key, _)| key).collect(),
            custom_workflows: file.workflows.as_ref().is_some_and(|workflows| !workflows.is_empty()),
        })
    }
}

struct Resolver<'a> {
    validation: Validation<'a>,
    atlantis_yaml: AtlantisYaml,
    branches: HashMap<&'a str, Regex>,
    /// The projects so far, each with its `branch` pattern.
    used_names: HashSet<(Option<&'a str>, ProjectKey<'a>)>,
}

/// What must be unique among projects: the name, or for an unnamed project its directory and workspace.
#[derive(PartialEq, Eq, Hash)]
enum ProjectKey<'a> {
    Name(&'a str),
    Unnamed(RootId),
}

/// The settings of a repository that has no `atlantis.yaml`.
pub fn default_for(rules: RepoSettings<'_>) -> AtlantisYaml {
    let setup = RootSetup { workflow: rules.default_workflow(), ..RootSetup::default() };
    let discovery = rules.discovery().cloned().unwrap_or_else(|| rules.config.planning.discovery.clone());
    let preferences = rules.preferences();
    let follows_modules = rules.config.planning.follows_modules;
    AtlantisYaml { setup, discovery, preferences, follows_modules, ..AtlantisYaml::default() }
}

pub fn parse(name: &str, bytes: &[u8], validation: Validation<'_>) -> anyhow::Result<AtlantisYaml> {
    let file: Option<File> = yaml::parse(name, bytes)?;
    let file = file.ok_or_else(|| anyhow::anyhow!("{name}:1: the file is empty: write `version: 3`, or delete it"))?;
    resolve(&file, validation).map_err(|error| error.in_file(name))
}

fn resolve(file: &File, validation: Validation<'_>) -> Result<AtlantisYaml, LineError> {
    if !matches!(file.version.value.as_str(), "2" | "3") {
        return Err(LineError::at(&file.version, "the version must be 2 or 3".to_owned()));
    }
    let rules = match validation {
        Validation::FileOnly => None,
        Validation::Server(rules, _) => Some(rules),
    };
    let mut atlantis_yaml = rules.map(default_for).unwrap_or_default();
    if rules.is_some_and(|rules| !rules.allows_custom_workflows())
        && let Some((name, workflow)) = file.workflows.iter().flatten().next()
    {
        let cause = format!(
            "the workflow {name} is defined here, which needs `allow_custom_workflows: true` in the server's \
             repos.yaml"
        );
        return Err(LineError::at(workflow, cause));
    }
    atlantis_yaml.workflows = file.workflows.as_ref().map(workflows::resolve).transpose()?.unwrap_or_default();
    if file.version.value == "2" {
        for workflow in atlantis_yaml.workflows.values_mut() {
            workflows::as_in_version_2(Arc::make_mut(workflow));
        }
    }
    atlantis_yaml.preferences = file.preferences(atlantis_yaml.preferences, rules);
    let discovery = LineError::check_optional(&file.autodiscover, DiscoveryEntry::resolve)?;
    if let Some(discovery) = discovery
        && rules.is_none_or(|rules| rules.discovery().is_none())
    {
        atlantis_yaml.discovery = discovery;
    }

    let entries = file.projects.as_deref().unwrap_or_default();
    let names: HashSet<_> = entries.iter().filter_map(|entry| Some(&entry.value.name.as_ref()?.value)).collect();
    if let Some(typo) = entries
        .iter()
        .flat_map(|entry| entry.value.depends_on.iter().flatten())
        .find(|name| !names.contains(&name.value))
    {
        return Err(LineError::at(typo, format!("depends_on names {}, and no project has that name", typo.value)));
    }
    let mut resolver = Resolver { validation, atlantis_yaml, branches: HashMap::new(), used_names: HashSet::new() };
    for entry in entries {
        resolver.add(&entry.value)?;
    }
    Ok(resolver.atlantis_yaml)
}

impl File {
    fn preferences(&self, defaults: Preferences, rules: Option<RepoSettings<'_>>) -> Preferences {
        // A pull request has only one branch, so the first project that sets this key decides for all projects.
        let of_a_project =
            self.projects.iter().flatten().find_map(|entry| entry.value.delete_source_branch_on_merge.as_ref());
        let may_override = rules.is_none_or(|rules| rules.allows(Override::DeleteSourceBranchOnMerge));
        let deletes = if may_override {
            of_a_project.map(|given| given.value).or(self.delete_source_branch_on_merge).map(Quotable::get)
        } else {
            None
        };
        Preferences {
            automerge: self.automerge.map_or(defaults.automerge, Quotable::get),
            merged_branch: deletes.map_or(defaults.merged_branch, BranchAfterMerge::deleted_if),
            plans: self.parallel_plan.map(Quotable::get).map_or(defaults.plans, Concurrency::parallel_if),
            applies: self.parallel_apply.map(Quotable::get).map_or(defaults.applies, Concurrency::parallel_if),
            regexp_prefixes: self.allowed_regexp_prefixes.clone().unwrap_or_default(),
        }
    }
}

impl<'a> Resolver<'a> {
    fn add(&mut self, entry: &'a ProjectEntry) -> Result<(), LineError> {
        if let Validation::Server(rules, _) = self.validation {
            entry.check_overrides(rules)?;
        }
        let id = entry.id()?;
        let patterns = entry.autoplan.as_ref().and_then(|autoplan| autoplan.when_modified.as_ref());
        let pattern = |text: &String| {
            let (includes, text) = text.trim().strip_prefix('!').map_or((true, text.as_str()), |rest| (false, rest));
            glob(&id.dir, text).map(|glob| PathPattern { glob, includes })
        };
        let inside = |text: &&Spanned<String>| id.dir.join(text.value.trim().trim_start_matches(['!', '/'])).is_some();
        let listed = |given: &Option<Spanned<Vec<Requirement>>>| given.as_ref().map(|list| list.value.clone());
        let project = Project {
            setup: self.setup(entry)?,
            autoplan: entry.autoplan.as_ref().and_then(|autoplan| autoplan.enabled).is_none_or(Quotable::get),
            when_modified: patterns
                .map(|list| list.iter().filter(inside).map(|text| LineError::check(text, pattern)).collect())
                .transpose()?,
            requirements: Requirements {
                plan: listed(&entry.plan_requirements),
                apply: listed(&entry.apply_requirements),
                import: listed(&entry.import_requirements),
            },
            order: entry.execution_order_group.map_or(0, Quotable::get),
            depends_on: entry.depends_on.iter().flatten().map(|name| name.value.clone()).collect(),
            id,
        };
        if self.is_for_this_branch(entry)? {
            self.check_unique(entry, &project.id)?;
            self.atlantis_yaml.projects.push(project);
        }
        Ok(())
    }

    fn is_for_this_branch(&mut self, entry: &'a ProjectEntry) -> Result<bool, LineError> {
        let Some(branch) = &entry.branch else { return Ok(true) };
        if !self.branches.contains_key(branch.value.0.as_str()) {
            self.branches.insert(&branch.value.0, LineError::check(branch, SlashedRegex::compile)?);
        }
        Ok(match self.validation {
            Validation::Server(_, Some(base)) => self.branches[branch.value.0.as_str()].is_match(base.as_str()),
            _ => true,
        })
    }

    fn check_unique(&mut self, entry: &'a ProjectEntry, id: &RootId) -> Result<(), LineError> {
        // If the base branch is unknown, projects for different branches may share a name, because they may never be
        // used together.
        let branch = match self.validation {
            Validation::Server(_, Some(_)) => None,
            _ => entry.branch.as_ref().map(|branch| branch.value.0.as_str()),
        };
        let key = match &entry.name {
            Some(name) => ProjectKey::Name(&name.value),
            None => ProjectKey::Unnamed(id.clone()),
        };
        let is_new = self.used_names.insert((branch, key));
        match &entry.name {
            _ if is_new => Ok(()),
            Some(name) => {
                Err(LineError::at(name, format!("the project name {} is used twice: rename one", name.value)))
            }
            None => Err(LineError::at(&entry.dir, format!("the project {id} is listed twice: give each a name"))),
        }
    }

    fn setup(&self, entry: &ProjectEntry) -> Result<RootSetup, LineError> {
        let engine =
            EngineRequirement::new(entry.terraform_distribution, entry.terraform_version.clone().map(|given| given.0));
        let policy_check = PolicyCheckSettings {
            is_on: entry.policy_check.map(Quotable::get),
            is_custom: entry.custom_policy_check.as_ref().map(|given| given.value.get()),
        };
        let Some(name) = &entry.workflow else {
            return Ok(RootSetup { engine, policy_check, ..self.atlantis_yaml.setup.clone() });
        };
        let own = self.atlantis_yaml.workflows.get(&name.value).cloned();
        let own_workflow = own.as_ref().map(|_| name.value.clone());
        let workflow = own.map_or_else(|| LineError::check(name, |name| self.server_workflow(name)), Ok)?;
        Ok(RootSetup { workflow, own_workflow, engine, policy_check, ..RootSetup::default() })
    }

    fn server_workflow(&self, name: &str) -> Result<Arc<Workflow>, String> {
        let Validation::Server(rules, _) = self.validation else { return Ok(Arc::default()) };
        match rules.config.workflow(name) {
            None => Err(format!("the workflow {name} is defined neither here nor in the server's repos.yaml")),
            Some(_) if !rules.allows_workflow(name) => {
                Err(format!("the workflow {name} is not among the server's allowed_workflows"))
            }
            Some(workflow) => Ok(workflow),
        }
    }
}

impl ProjectEntry {
    fn id(&self) -> Result<RootId, LineError> {
        let dir = LineError::check(&self.dir, |dir| {
            let path = match dir.parse::<RepoPath>() {
                Ok(path) if !dir.is_empty() && !dir.split('/').any(|part| part == "..") => path,
                _ => return Err(format!("the dir {dir:?} must be a path inside the repository, with no `..`")),
            };
            match (path.is_glob(), &self.name) {
                (true, Some(_)) => {
                    Err(format!("the dir {dir} is a glob, so its projects cannot share a name: remove the name"))
                }
                (true, None) => glob(&RepoPath::top(), dir).map(|_| path),
                (false, _) => Ok(path),
            }
        })?;
        let name = |name: &String| {
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.~/".contains(c)) {
                return Err(format!("the name {name:?} may have only letters, digits and - _ . ~ /"));
            }
            Ok(name.clone())
        };
        let name = LineError::check_optional(&self.name, name)?;
        Ok(RootId { dir, workspace: self.workspace.clone().unwrap_or_default(), name, former_state: None })
    }

    /// The keys of this project that need `allowed_overrides`, each with its line.
    fn overrides(&self) -> impl Iterator<Item = (Override, u64)> {
        fn line<T>(given: &Option<Spanned<T>>) -> Option<u64> {
            given.as_ref().map(|given| given.line)
        }
        let given = BTreeMap::from([
            (Override::Workflow, line(&self.workflow)),
            (Override::PlanRequirements, line(&self.plan_requirements)),
            (Override::ApplyRequirements, line(&self.apply_requirements)),
            (Override::ImportRequirements, line(&self.import_requirements)),
            (Override::RepoLocks, line(&self.repo_locks)),
            (Override::RepoLocking, line(&self.repo_locking)),
            (Override::DeleteSourceBranchOnMerge, line(&self.delete_source_branch_on_merge)),
            (Override::CustomPolicyCheck, line(&self.custom_policy_check)),
            (Override::SilencePrComments, line(&self.silence_pr_comments)),
        ]);
        given.into_iter().filter_map(|(key, line)| Some((key, line?)))
    }

    fn check_overrides(&self, rules: RepoSettings<'_>) -> Result<(), LineError> {
        self.overrides().find(|(key, _)| !rules.allows(*key)).map_or(Ok(()), |(key, line)| {
            let cause = format!("a project may set {key} only if the server's repos.yaml has it in allowed_overrides");
            Err(LineError { line, cause })
        })
    }
}

#[cfg(test)]
mod tests;
