//! Checks: the tools that inspect a root's code or its plan, and which of them run for a root.

use std::{fmt, sync::Arc};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CheckOutcome, CheckResult, CheckSummary, CheckVerdict, PolicySet, ServerConfig, Severity};
use crate::domain::{
    base::Repo,
    terraform::{Plan, Root, RootChange, Script},
};

/// The limit for one check on one root. The most severe findings are kept, and the rest are only counted.
const MAX_FINDINGS: usize = 100;

#[derive(Clone, Debug)]
pub struct Check {
    pub name: CheckName,
    pub tool: CheckTool,
    pub mode: CheckMode,
    /// The lowest severity that fails the check.
    pub threshold: Severity,
    pub args: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckName {
    Tool(String),
    PolicySet(String),
}

#[derive(Clone, Debug)]
pub enum CheckTool {
    BuiltIn(BuiltInTool),
    Sarif(Script),
    PolicySet(Arc<PolicySet>),
}

/// The variants are in the order in which the tools run. Tools that run the pull request's code come last, so that this
/// code cannot influence the other tools.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::Display, strum::VariantArray,
)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum BuiltInTool {
    Fmt,
    Tflint,
    Trivy,
    Checkov,
    Conftest,
    Infracost,
    Validate,
    Test,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(ascii_case_insensitive)]
pub enum CheckMode {
    Off,
    Warn,
    Block,
}

/// What a check inspects. A root's checks with the same target share one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CheckTarget {
    Code,
    Plan,
}

impl fmt::Display for CheckName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tool(name) => name.fmt(f),
            Self::PolicySet(name) => write!(f, "policy {name}"),
        }
    }
}

impl BuiltInTool {
    pub fn in_mode(self, mode: CheckMode) -> Check {
        // These tools treat their own warnings as advice, so only their errors fail the check.
        let warnings_are_advice = matches!(self, Self::Validate | Self::Test | Self::Conftest);
        let threshold = if warnings_are_advice { Severity::Error } else { Severity::Warning };
        Check {
            name: CheckName::Tool(self.to_string()),
            tool: CheckTool::BuiltIn(self),
            mode,
            threshold,
            args: Vec::new(),
        }
    }
}

impl Check {
    pub fn target(&self) -> CheckTarget {
        match self.tool {
            CheckTool::BuiltIn(BuiltInTool::Conftest | BuiltInTool::Infracost) | CheckTool::PolicySet(_) => {
                CheckTarget::Plan
            }
            CheckTool::BuiltIn(_) | CheckTool::Sarif(_) => CheckTarget::Code,
        }
    }

    /// Whether the check evaluates the code, and so needs the root's variable values. A plan's JSON already has them.
    pub fn needs_values(&self) -> bool {
        self.target() == CheckTarget::Code && !matches!(self.tool, CheckTool::BuiltIn(BuiltInTool::Fmt))
    }

    /// Whether the tool reads the root's code itself, without the engine.
    pub fn is_scanner(&self) -> bool {
        matches!(
            self.tool,
            CheckTool::BuiltIn(BuiltInTool::Tflint | BuiltInTool::Trivy | BuiltInTool::Checkov) | CheckTool::Sarif(_)
        )
    }

    pub fn policy_set(&self) -> Option<&PolicySet> {
        if let CheckTool::PolicySet(set) = &self.tool { Some(set) } else { None }
    }

    /// A removed root's code is not checked, because it is being deleted. A plan is checked only if its file is kept,
    /// which excludes state edits and plans with no changes.
    pub fn applies_to(&self, root: &Root, plan: Option<&Plan>) -> bool {
        match self.target() {
            CheckTarget::Code => root.change != RootChange::Removed,
            CheckTarget::Plan => plan.is_some_and(|plan| plan.has_changes() && plan.args.edit().is_none()),
        }
    }

    pub fn result_of(&self, outcome: CheckOutcome) -> CheckResult {
        let (mut findings, cost, output) = match outcome {
            CheckOutcome::Found(findings) => (findings, None, None),
            CheckOutcome::Priced(cost) => (Vec::new(), Some(cost), None),
            CheckOutcome::Broken(output) => (Vec::new(), None, Some(output)),
        };
        findings.sort_by(|one, other| {
            other
                .severity
                .cmp(&one.severity)
                .then_with(|| (&one.file, one.line, one).cmp(&(&other.file, other.line, other)))
        });
        findings.dedup();
        let failing: Vec<_> = findings.iter().filter(|finding| finding.severity >= self.threshold).collect();
        let verdict = match &output {
            Some(_) => CheckVerdict::Broken,
            None if failing.is_empty() => CheckVerdict::Passed,
            None => CheckVerdict::Failed(self.policy_set().map(|set| set.items_in(&failing)).unwrap_or_default()),
        };
        let total = findings.len();
        findings.truncate(MAX_FINDINGS);
        let summary = CheckSummary { mode: self.mode, verdict, cost };
        CheckResult { name: self.name.clone(), summary, findings, total, output: output.unwrap_or_default() }
    }
}

impl ServerConfig {
    /// The enabled checks for `root`, in the order in which they run: the repository's checks, its environment's
    /// checks, and the policy sets. An environment's check replaces a repository's check of the same name.
    pub fn checks(&self, repo: &Repo, root: &Root) -> Vec<Check> {
        let server = self.for_repo(repo);
        let rules = self.rules(repo, root);
        let mut checks: Vec<Check> = Vec::new();
        for check in rules.own_checks().iter().chain(server.checks()) {
            if checks.iter().all(|earlier| earlier.name != check.name) {
                checks.push(check.clone());
            }
        }
        checks.retain(|check| check.mode != CheckMode::Off);
        let pricing = BuiltInTool::Infracost.in_mode(CheckMode::Warn);
        if rules.guards().iter().any(|guard| guard.needs_cost())
            && checks.iter().all(|check| check.name != pricing.name)
        {
            checks.push(pricing);
        }
        checks.extend(server.policy_sets(&root.setup.policy_check).into_iter().map(PolicySet::as_check));
        checks.sort_by_key(|check| match check.tool {
            CheckTool::BuiltIn(tool) if tool < BuiltInTool::Validate => (0, Some(tool)),
            CheckTool::BuiltIn(tool) => (2, Some(tool)),
            CheckTool::Sarif(_) | CheckTool::PolicySet(_) => (1, None),
        });
        checks
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{rules::Finding, samples};

    #[test]
    fn an_environment_changes_only_the_checks_that_it_names() {
        let config = samples::config_of(
            "repos: [{id: /.*/, checks: {test: warn, fmt: block, trivy: warn}, environments: [
                {name: dev, checks: {fmt: off}},
                {name: prod, checks: {trivy: block}, guards: [{max_monthly_cost: 5}]}]}]",
        );
        let checks = |dir| {
            config
                .checks(&samples::pull_id(1).repo, &samples::root(dir))
                .iter()
                .map(|check| format!("{} {:?}", check.name, check.mode))
                .collect::<Vec<_>>()
        };
        assert_eq!(checks("other"), ["fmt Block", "trivy Warn", "test Warn"]);
        assert_eq!(checks("live/dev/app"), ["trivy Warn", "test Warn"]);
        assert_eq!(checks("live/prod/app"), ["fmt Block", "trivy Block", "infracost Warn", "test Warn"]);
    }

    #[test]
    fn a_failing_finding_is_kept_among_any_number_of_notes() {
        let notes = || (0..500).map(|number| Finding::new(Severity::Note, "a", number.to_string()));
        let result_of =
            |findings| BuiltInTool::Tflint.in_mode(CheckMode::Block).result_of(CheckOutcome::Found(findings));
        assert_eq!(result_of(notes().collect()).summary.verdict, CheckVerdict::Passed);

        let result = result_of(notes().chain([Finding::new(Severity::Warning, "z", "")]).collect());
        assert_eq!(
            (result.summary.verdict, result.total, &*result.findings[0].rule),
            (CheckVerdict::Failed(Vec::new()), 501, "z")
        );
    }
}
