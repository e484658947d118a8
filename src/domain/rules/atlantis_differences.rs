//! What changes for one Atlantis installation when plangate takes its place. `atlantis-compat.md` has every difference,
//! and this file picks those that the installation's people would notice.

use std::collections::{BTreeMap, BTreeSet};

use super::RepoSettings;
use crate::domain::{
    command::CommandName,
    terraform::{AtlantisYaml, HookTime, Requirement},
};

/// The flags that an installation sets, by their names without dashes.
#[derive(Default)]
pub struct AtlantisFlags(pub BTreeMap<String, FlagValue>);

pub enum FlagValue {
    Switch(bool),
    Text(String),
    /// A secret's text is left out, so that no report can show it.
    Secret,
}

/// A reason why `plangate server` would not start with an installation's settings.
#[derive(Debug, PartialEq)]
pub enum FlagProblem {
    Unknown(String),
    Refused { flag: &'static str, reason: &'static str },
    Missing { flag: &'static str, needed_by: &'static str },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Difference {
    ApprovalIsRequired,
    ApprovalIsForAPlan,
    ProtectedNeedsApproval,
    PlansTakeNoLock,
    BaseIsMergedIn,
    BranchMustHaveBase,
    OnlyDefaultBranchApplies,
    InputsArePlanned,
    PlansAreParallel,
    OrderIsForApplies,
    PlansAreAlwaysShown,
    FailedHookStops,
    HooksRunRepeatedly,
    ScriptsAreSandboxed,
    StateEditsNeedApproval,
    ApiSkipsProtected,
    HcpMustRunLocally,
    ConftestIsNotDownloaded,
    PagesNeedSignIn,
    StatusesAreRenamed,
}

impl AtlantisFlags {
    /// Whether the flag has an effect. As in Atlantis, 0 means that a number is not given.
    pub fn is_on(&self, flag: &str) -> bool {
        self.0.get(flag).is_some_and(|value| match value {
            FlagValue::Switch(is_on) => *is_on,
            FlagValue::Text(text) => text != "0",
            FlagValue::Secret => true,
        })
    }

    pub fn text(&self, flag: &str) -> Option<&str> {
        if let FlagValue::Text(text) = self.0.get(flag)? { Some(text) } else { None }
    }

    fn is(&self, flag: &str, word: &str) -> bool {
        self.text(flag).is_some_and(|text| text.eq_ignore_ascii_case(word))
    }

    /// The flags that Atlantis can do without, and plangate cannot.
    pub fn missing(&self) -> impl Iterator<Item = FlagProblem> {
        let needs = [
            ("gh-user", "gh-webhook-secret"),
            ("gh-app-id", "gh-webhook-secret"),
            ("gitlab-user", "gitlab-webhook-secret"),
            ("gitea-user", "gitea-webhook-secret"),
            ("web-basic-auth", "web-password"),
        ];
        let redis = self.is("locking-db-type", "redis").then_some(("locking-db-type=redis", "database-url"));
        let needs = needs.into_iter().filter(|(needed_by, _)| self.is_on(needed_by)).chain(redis);
        needs.filter(|(_, flag)| !self.is_on(flag)).map(|(needed_by, flag)| FlagProblem::Missing { flag, needed_by })
    }
}

/// `keys` are all the keys that the installation's `repos.yaml` and the repository's `atlantis.yaml` use, at any depth.
pub fn atlantis_differences(
    flags: &AtlantisFlags,
    keys: &BTreeSet<String>,
    rules: RepoSettings<'_>,
    atlantis_yaml: &AtlantisYaml,
) -> Vec<Difference> {
    use Difference::*;
    let needs_approval =
        rules.setting(|entry| entry.requirements.apply.as_ref()).map(|listed| listed.contains(&Requirement::Approved));
    let has_protected = rules.environments().iter().any(|environment| environment.protected);
    let has_pre_hooks = !rules.hooks(HookTime::Before, &[CommandName::Plan, CommandName::Apply]).is_empty();
    let projects = &atlantis_yaml.projects;
    let plans_branch = flags.is("checkout-strategy", "branch");
    let mut commands = flags.text("allow-commands").into_iter().flat_map(|list| list.split(',')).map(str::trim);
    let uses = |key: &str| keys.contains(key);
    let is_given = |flag: &str| flags.0.contains_key(flag);
    [
        (ApprovalIsRequired, needs_approval.is_none()),
        (ApprovalIsForAPlan, needs_approval == Some(true)),
        (ProtectedNeedsApproval, needs_approval == Some(false) && has_protected),
        (PlansTakeNoLock, true),
        (BaseIsMergedIn, !is_given("checkout-strategy")),
        (BranchMustHaveBase, plans_branch),
        (OnlyDefaultBranchApplies, rules.setting(|entry| entry.branch.as_ref()).is_none()),
        (InputsArePlanned, projects.is_empty() || projects.iter().any(|project| project.when_modified.is_none())),
        (PlansAreParallel, !is_given("parallel-plan") && !uses("parallel_plan")),
        (OrderIsForApplies, uses("execution_order_group")),
        (PlansAreAlwaysShown, uses("silence_pr_comments")),
        (FailedHookStops, has_pre_hooks && !is_given("fail-on-pre-workflow-hook-error")),
        (HooksRunRepeatedly, has_pre_hooks),
        (ScriptsAreSandboxed, ["run", "multienv", "command"].into_iter().any(uses)),
        (StateEditsNeedApproval, commands.any(|command| ["all", "import", "state"].contains(&command))),
        (ApiSkipsProtected, flags.is_on("api-secret") && has_protected),
        (HcpMustRunLocally, flags.is_on("tfe-token") && !flags.is_on("tfe-local-execution-mode")),
        (ConftestIsNotDownloaded, flags.is_on("enable-policy-checks")),
        (PagesNeedSignIn, !flags.is_on("web-basic-auth")),
        (StatusesAreRenamed, !is_given("vcs-status-name")),
    ]
    .into_iter()
    .filter_map(|(difference, holds)| holds.then_some(difference))
    .collect()
}
