//! Environments: named sets of roots, with rules for who approves, when, and in what order.

use std::sync::Arc;

use globset::GlobSet;
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Calendar, Check, ClosedPeriod, DriftSchedule, Guard, StageCredentials};
use crate::domain::{
    base::{Approver, EnvName, PROD_SPELLINGS, well_known_environment},
    pull::DeployFreeze,
    terraform::{RootId, RulesRoot, Workspace},
};

/// A folder directly below a folder with one of these names is an environment, as in `live/qa`.
const PARENTS: [&str; 3] = ["live", "envs", "environments"];

/// The environments that a root's name, workspace, path and values files suggest, best guess first.
pub fn suggested_environments(rules_root: &RulesRoot) -> Vec<EnvName> {
    let RulesRoot { id, values_files, .. } = rules_root;
    let names =
        id.name.as_deref().into_iter().chain(rules_root.workspaces().map(Workspace::as_str)).chain(id.dir.segments());
    let names: Vec<&str> = names.chain(values_files.iter().flat_map(|file| file.split('/'))).collect();
    let whole = names.iter().filter_map(|name| well_known_environment(name));
    let parts = names.iter().flat_map(|name| {
        let words = name.split(['-', '_', '.', ' ', '/']);
        // `non-prod` and `pre-prod` are not prod, and `non-pci-prod` is.
        let is_cancelled = |before: &str| ["non", "pre"].iter().any(|prefix| prefix.eq_ignore_ascii_case(before));
        let with_the_word_before = [""].into_iter().chain(words.clone()).zip(words);
        with_the_word_before
            .filter(move |(before, _)| !is_cancelled(before))
            .filter_map(|(_, word)| well_known_environment(word))
    });
    let mut below_a_parent =
        id.dir.segments().skip_while(|name| !PARENTS.iter().any(|parent| parent.eq_ignore_ascii_case(name)));
    whole.chain(parts).chain(below_a_parent.nth(1)).filter_map(|name| name.parse().ok()).collect()
}

/// The `writers` of an SSM parameter that `reader` may get it from. Environments often have an account each, with the
/// same names in all of them, so a writer in the reader's own environment rules out the others.
pub fn parameter_writers<'a>(reader: &RulesRoot, writers: Vec<(&'a RootId, RulesRoot)>) -> Vec<&'a RootId> {
    let environment = |root: &RulesRoot| suggested_environments(root).into_iter().next();
    let own = environment(reader);
    let (same, others): (Vec<_>, Vec<_>) = writers.into_iter().partition(|(_, writer)| environment(writer) == own);
    let chosen = if same.is_empty() { others } else { same };
    chosen.into_iter().map(|(writer, _)| writer).collect()
}

/// The workspace names that put a root in a protected environment, or might do so.
pub fn protected_workspaces(listed: &[Arc<Environment>]) -> impl Iterator<Item = Workspace> {
    let protected = || listed.iter().filter(|environment| environment.protected);
    let names = PROD_SPELLINGS.iter().copied().chain(protected().map(|environment| environment.name.as_str()));
    names
        .filter_map(|name| name.parse().ok())
        .chain(protected().flat_map(|environment| environment.members.workspaces.clone()))
}

#[derive(Debug)]
pub struct Environment {
    pub name: EnvName,
    pub members: EnvironmentMembers,
    pub protected: bool,
    pub approval: ApprovalSettings,
    pub trigger: ApplyTrigger,
    pub queueing: QueueSettings,
    /// A change must be applied in these environments before it is applied in this one.
    pub after: Vec<EnvName>,
    pub calendar: Calendar,
    pub credentials: StageCredentials,
    pub checks: Vec<Check>,
    pub guards: Vec<Guard>,
    pub drift: Option<DriftSchedule>,
    pub emergency: Option<EmergencySettings>,
}

/// Who may give `/apply --emergency`, and how many approvals such an apply needs.
#[derive(Debug)]
pub struct EmergencySettings {
    pub by: Vec<Approver>,
    pub approvals: usize,
}

#[derive(Debug, Default)]
pub struct EnvironmentMembers {
    pub dirs: GlobSet,
    pub workspaces: Vec<Workspace>,
    pub projects: GlobSet,
}

/// A setting that is missing here follows from `apply_requirements` and from whether the environment is protected.
#[derive(Debug, Default)]
pub struct ApprovalSettings {
    pub count: Option<usize>,
    pub approvers: Vec<Approver>,
    pub covers: Option<ApprovalCovers>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApplyTrigger {
    #[default]
    Comment,
    AfterMerge,
    OnMerge,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueSettings {
    /// The `resource_group`. Environments with the same group share one queue, even across repositories.
    pub group: Option<String>,
    pub mode: ProcessMode,
    pub exclusive: Exclusive,
    pub parallel_plans: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(extend("enum" = ["oldest_first", "newest_first", "unordered", "newest_ready_first"]))]
pub enum ProcessMode {
    #[default]
    #[serde(alias = "unordered")]
    OldestFirst,
    #[serde(alias = "newest_ready_first")]
    NewestFirst,
}

/// What an apply has exclusive use of: its whole group, or only its state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Exclusive {
    #[default]
    Group,
    State,
}

impl Environment {
    /// The forge's own `deploy_freezes` hold only in a protected environment.
    pub fn closed_period(&self, now: Timestamp, deploy_freezes: &[DeployFreeze]) -> Option<ClosedPeriod> {
        let period = self.calendar.closed_period(now, if self.protected { deploy_freezes } else { &[] })?;
        Some(ClosedPeriod {
            emergency_by: self.emergency.iter().flat_map(|emergency| emergency.by.clone()).collect(),
            ..period
        })
    }

    /// The default settings of an environment that `repos.yaml` does not list.
    pub fn by_default(name: EnvName) -> Self {
        Self {
            protected: name.is_prod(),
            name,
            members: EnvironmentMembers::default(),
            approval: ApprovalSettings::default(),
            trigger: ApplyTrigger::default(),
            queueing: QueueSettings::default(),
            after: Vec::new(),
            calendar: Calendar::default(),
            credentials: StageCredentials::default(),
            checks: Vec::new(),
            guards: Vec::new(),
            drift: None,
            emergency: None,
        }
    }
}

impl EnvironmentMembers {
    pub fn include(&self, rules_root: &RulesRoot) -> bool {
        let root = &rules_root.id;
        let is_listed =
            |own: &Workspace| self.workspaces.iter().any(|listed| listed.as_str().eq_ignore_ascii_case(own.as_str()));
        // The trailing slash lets `live/prod/**` match `live/prod` itself.
        let in_dirs = !self.dirs.is_empty()
            && (self.dirs.is_match(root.dir.as_str()) || self.dirs.is_match(format!("{}/", root.dir)));
        in_dirs
            || root.name.as_ref().is_some_and(|name| self.projects.is_match(name))
            || rules_root.workspaces().any(is_listed)
    }
}

/// What an approval is bound to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalCovers {
    /// The approval covers one plan file.
    Plan,
    /// The approval covers that plan, and later plans with the same changes.
    Changes,
    /// Like `changes`, and the follow-up plan of an upper layer too, if it destroys and replaces nothing more.
    Layers,
}
