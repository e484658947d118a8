//! The rules for one root. They are resolved from the server config, and never stored in the database.

use std::{fmt, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    ApplyTrigger, ApprovalCovers, Check, ClosedPeriod, Credentials, EmergencySettings, Environment, Guard, GuardAction,
    Override, QueueSettings, ServerConfig, rules_cache::RulesKey, suggested_environments,
};
use crate::domain::{
    base::{Approver, EnvName, Login, Repo, RepoPath, Stage},
    pull::{DeployFreeze, ReviewFacts},
    terraform::{Requirement, Requirements, Root, RootChange, RootId, RulesRoot},
};

#[derive(Clone, Debug)]
pub struct Rules {
    environment: Option<Arc<Environment>>,
    pub group: Group,
    pub approvals: usize,
    pub covers: ApprovalCovers,
    pub needs_mergeable: bool,
    /// The requirements that must be met before the root is planned.
    pub to_plan: Vec<Requirement>,
    /// The requirements that a state edit adds to those of an apply.
    to_edit: Vec<Requirement>,
    /// True for an emergency apply, which passes windows, freezes and `after`.
    is_emergency: bool,
}

/// Identifies a queue. The applies of one group run in order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    Named(String),
    Environment(Repo, String),
    Root(Repo, RootId),
}

impl fmt::Display for Group {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(name) | Self::Environment(_, name) => name.fmt(f),
            Self::Root(_, root) => root.fmt(f),
        }
    }
}

/// The `listed` environment that contains the root, or else the environment that the root's names suggest. Among
/// several candidates, a protected one wins.
pub fn environment_of(root: &RulesRoot, listed: &[Arc<Environment>]) -> Option<Arc<Environment>> {
    let mut candidates: Vec<_> =
        listed.iter().filter(|environment| environment.members.include(root)).cloned().collect();
    if candidates.is_empty() {
        let named = |name: EnvName| {
            listed
                .iter()
                .find(|environment| environment.name.is(&name))
                .cloned()
                .unwrap_or_else(|| Environment::by_default(name).into())
        };
        candidates = suggested_environments(root).into_iter().map(named).collect();
    }
    candidates.iter().find(|environment| environment.protected).or(candidates.first()).cloned()
}

impl ServerConfig {
    pub fn rules(&self, repo: &Repo, root: &Root) -> Rules {
        let key = RulesKey {
            stored_name: repo.clone(),
            current_name: self.repo_names.current(repo),
            root: root.rules_root(),
            own: root.requirements.clone(),
        };
        self.rules_cache.get_or_resolve(key, |key| self.resolve(repo, &key.root, &key.own))
    }

    pub fn rules_of(&self, repo: &Repo, rules_root: &RulesRoot) -> Rules {
        self.resolve(repo, rules_root, &Requirements::default())
    }

    /// An unclaimed file has the rules that a root at its path would have.
    pub fn rules_of_file(&self, repo: &Repo, file: &RepoPath) -> Rules {
        self.rules_of(repo, &RootId::at(file.clone()).into())
    }

    /// The rules of each environment whose `after` names the environment of `root`.
    pub fn rules_after(&self, repo: &Repo, root: &Root) -> Vec<Rules> {
        let earlier = self.rules(repo, root);
        let rules = |environment: &Arc<Environment>| {
            self.resolve_in(Some(environment.clone()), repo, &root.id, &Requirements::default())
        };
        self.for_repo(repo).environments().iter().map(rules).filter(|later| later.comes_after(&earlier)).collect()
    }

    /// Whether a pull request must not be able to hide its change to this root: the root is protected, or another
    /// environment waits for it.
    pub fn guards_against_unlisting(&self, repo: &Repo, root: &RulesRoot) -> bool {
        let rules = self.rules_of(repo, root);
        let waits = |later: &Arc<Environment>| later.after.iter().any(|name| rules.is_in(name));
        rules.is_protected() || self.for_repo(repo).environments().iter().any(waits)
    }

    fn resolve(&self, repo: &Repo, rules_root: &RulesRoot, own: &Requirements) -> Rules {
        self.resolve_in(environment_of(rules_root, self.for_repo(repo).environments()), repo, &rules_root.id, own)
    }

    fn resolve_in(
        &self,
        environment: Option<Arc<Environment>>,
        repo: &Repo,
        root: &RootId,
        own: &Requirements,
    ) -> Rules {
        let server = self.for_repo(repo);
        let protected = environment.as_ref().is_some_and(|found| found.protected);
        let approval = environment.as_ref().map(|found| &found.approval);
        // A project's own list replaces the server's list. In a protected environment it can only add to that list.
        let merge = |own: &Option<Vec<Requirement>>, key, servers: &[Requirement]| match own {
            Some(own) if server.allows(key) && protected => [servers, own].concat(),
            Some(own) if server.allows(key) => own.clone(),
            _ => servers.to_vec(),
        };
        let to_apply = merge(&own.apply, Override::ApplyRequirements, server.apply_requirements());
        let needs_approval = protected
            || approval.is_some_and(|approval| !approval.approvers.is_empty())
            || to_apply.contains(&Requirement::Approved);
        let group = match &environment {
            Some(found) => match &found.queueing.group {
                Some(name) => Group::Named(name.clone()),
                None => Group::Environment(repo.in_lower_case(), found.name.key().to_owned()),
            },
            None => Group::Root(repo.in_lower_case(), root.clone()),
        };
        Rules {
            is_emergency: false,
            group,
            needs_mergeable: to_apply.contains(&Requirement::Mergeable),
            to_plan: merge(&own.plan, Override::PlanRequirements, server.plan_requirements()),
            to_edit: merge(&own.import, Override::ImportRequirements, server.import_requirements()),
            approvals: approval.and_then(|approval| approval.count).unwrap_or(needs_approval.into()),
            covers: approval.and_then(|approval| approval.covers).unwrap_or(if protected {
                ApprovalCovers::Plan
            } else {
                self.planning.covers
            }),
            environment,
        }
    }
}

impl Rules {
    pub fn for_state_edit(self) -> Self {
        Self {
            approvals: self.approvals.max(self.to_edit.contains(&Requirement::Approved).into()),
            needs_mergeable: self.needs_mergeable || self.to_edit.contains(&Requirement::Mergeable),
            ..self
        }
    }

    /// The rules of an emergency apply. They stay as they are in an environment that allows none.
    pub fn in_emergency(self) -> Self {
        match self.emergency().map(|emergency| emergency.approvals) {
            Some(approvals) => Self { approvals, is_emergency: true, ..self },
            None => self,
        }
    }

    pub fn emergency(&self) -> Option<&EmergencySettings> {
        self.environment.as_ref()?.emergency.as_ref()
    }

    /// Everyone whom the rules name, as an approver or for emergencies.
    pub fn named_people(&self) -> impl Iterator<Item = &Approver> {
        self.approvers().iter().chain(self.emergency().into_iter().flat_map(|emergency| &emergency.by))
    }

    pub fn environment(&self) -> Option<&EnvName> {
        self.environment.as_ref().map(|environment| &environment.name)
    }

    pub fn is_in(&self, name: &EnvName) -> bool {
        self.environment().is_some_and(|own| own.is(name))
    }

    pub fn is_protected(&self) -> bool {
        self.environment.as_ref().is_some_and(|environment| environment.protected)
    }

    /// An empty list means that anyone with write access may approve.
    pub fn approvers(&self) -> &[Approver] {
        self.environment.as_ref().map_or(&[], |environment| &environment.approval.approvers)
    }

    /// Whether `login` may approve. If the rules name no approvers, everyone may.
    pub fn has_approver(&self, login: &Login, facts: &ReviewFacts) -> bool {
        self.approvers().is_empty() || facts.is_listed_in(login, self.approvers())
    }

    pub fn trigger(&self) -> ApplyTrigger {
        self.environment.as_ref().map(|environment| environment.trigger).unwrap_or_default()
    }

    pub fn queueing(&self) -> QueueSettings {
        self.environment.as_ref().map(|environment| environment.queueing.clone()).unwrap_or_default()
    }

    pub fn credentials(&self, stage: Stage) -> Credentials {
        self.environment.as_ref().map(|environment| environment.credentials.of(stage).clone()).unwrap_or_default()
    }

    pub(super) fn own_checks(&self) -> &[Check] {
        self.environment.as_ref().map_or(&[], |environment| &environment.checks)
    }

    pub fn guards(&self) -> &[Guard] {
        self.environment.as_ref().map_or(&[], |environment| &environment.guards)
    }

    /// Whether a plan could need an approval outside an emergency.
    pub fn may_need_approval(&self) -> bool {
        self.approvals > 0 || self.guards().iter().any(|guard| guard.action != GuardAction::Refuse)
    }

    /// Whether anything could depend on the reviews.
    pub fn asks_for_reviews(&self) -> bool {
        self.may_need_approval() || self.to_plan.contains(&Requirement::Approved) || self.emergency().is_some()
    }

    /// The root's environment, if that environment has a `drift` setting.
    pub fn drift_environment(&self) -> Option<&EnvName> {
        self.environment.as_ref().filter(|environment| environment.drift.is_some()).map(|environment| &environment.name)
    }

    pub fn closed_period(&self, now: Timestamp, deploy_freezes: &[DeployFreeze]) -> Option<ClosedPeriod> {
        self.environment.as_ref().filter(|_| !self.is_emergency)?.closed_period(now, deploy_freezes)
    }

    /// The environments that must be applied before this root's environment.
    pub fn after(&self) -> &[EnvName] {
        self.environment.as_ref().filter(|_| !self.is_emergency).map_or(&[], |environment| &environment.after)
    }

    pub fn comes_after(&self, other: &Self) -> bool {
        self.after().iter().any(|name| other.is_in(name))
    }
}

/// Whether `later` must wait for `earlier` to be applied, when both are roots of one pull request.
pub fn must_follow((later, later_rules): (&Root, &Rules), (earlier, earlier_rules): (&Root, &Rules)) -> bool {
    let is_built_on = |upper: &Root, lower: &Root| match (upper.change, lower.change) {
        // Removed roots are destroyed in reverse order, from the top layer down.
        (RootChange::Removed, RootChange::Removed) => lower.below.contains(&upper.id),
        (RootChange::Removed, _) | (_, RootChange::Removed) => false,
        _ => upper.below.contains(&lower.id) || (upper.order > lower.order && !lower.below.contains(&upper.id)),
    };
    // If the layers and an environment's `after` disagree, the layers win: a root cannot work without the root that it
    // is built on.
    is_built_on(later, earlier) || (later_rules.comes_after(earlier_rules) && !is_built_on(earlier, later))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::samples;

    /// Parses `root` as `"NAME: DIR < VALUES @WORKSPACE"`, where only the directory is required.
    fn rules(config: &ServerConfig, root: &str) -> Rules {
        let (dir, workspace) = root.split_once(" @").unwrap_or((root, "default"));
        let (dir, values) = dir.split_once(" < ").map_or((dir, None), |(dir, values)| (dir, Some(values.to_owned())));
        let (name, dir) = dir.split_once(": ").map_or((None, dir), |(name, dir)| (Some(name.to_owned()), dir));
        let id = RootId { workspace: workspace.parse().unwrap(), name, ..samples::root_id(dir) };
        config
            .rules_of(&samples::pull_id(1).repo, &RulesRoot { values_files: values.into_iter().collect(), ..id.into() })
    }

    fn summary(rules: &Rules) -> String {
        let name = rules.environment().map_or("none", EnvName::as_str);
        format!("{name}{}, {}", if rules.is_protected() { " protected" } else { "" }, rules.approvals)
    }

    #[test]
    fn with_no_configuration_names_decide() {
        let config = samples::config_of("repos: [{id: /.*/, apply_requirements: []}]");
        for (root, expected) in [
            ("live/dev/app", "dev, 0"),
            ("aws/Staging/app", "stage, 0"),
            ("app @PRD", "prod protected, 1"),
            ("accounts/acme-production", "prod protected, 1"),
            ("live/dev/app @prod", "prod protected, 1"),
            ("live/prod/dev-tools", "prod protected, 1"),
            ("dev-tools/stage", "stage, 0"),
            ("live/non-prod/app", "non-prod, 0"),
            ("live/non-pci-prod/app", "prod protected, 1"),
            ("pre-prod: site", "none, 0"),
            ("prod: site", "prod protected, 1"),
            ("web_Staging: site", "stage, 0"),
            ("eu: site < ../envs/prod.tfvars", "prod protected, 1"),
            ("envs/QA/app", "qa, 0"),
            ("product/app", "none, 0"),
        ] {
            assert_eq!(summary(&rules(&config, root)), expected, "{root}");
        }
    }

    #[test]
    fn listed_environments_come_before_names() {
        let config = samples::config_of(
            "
repos:
- id: /.*/
  environments:
  - {name: wide, dirs: ['team/**'], approvals: 0}
  - {name: vault, dirs: ['team/vault/**'], workspaces: [secure], protected: true, approvals: 2}
  - {name: payments, projects: ['pay-*'], approvals: 4}
  - {name: production, dirs: ['eu/*'], approvals: 3}
",
        );
        for (root, expected) in [
            ("team/prod", "wide, 0"),
            ("team/vault", "vault protected, 2"),
            ("team/app @secure", "vault protected, 2"),
            ("Pay-EU: site", "payments, 4"),
            ("eu/app", "production protected, 3"),
            ("eu/app/nested", "none, 1"),
            ("us/prd/app", "production protected, 3"),
        ] {
            assert_eq!(summary(&rules(&config, root)), expected, "{root}");
        }
    }

    #[test]
    fn prod_can_be_configured_otherwise() {
        let config = samples::config_of(
            "repos: [{id: /.*/, apply_requirements: [], environments: [{name: prod, protected: false}]}]",
        );
        assert_eq!(summary(&rules(&config, "live/prod/app")), "prod, 0");
    }
}
