//! A workflow's `policy_check` stage, which works as in Atlantis.

use std::{path::Path, sync::LazyLock};

use regex::Regex;
use serde_json::json;
use tokio::process::Command;

use super::{
    CheckRunner,
    formats::{self, RawFinding, ToolReport},
};
use crate::{
    domain::{
        base::pattern,
        rules::{CheckOutcome, Finding, PolicySet, Severity},
        terraform::{CustomStep, EngineStep, Step},
    },
    engine::session::encrypted_step_failure,
    fault::Failure,
};

/// Whether a script's output is conftest's report of a failure, as text or as JSON.
fn reports_a_failure(output: &str) -> bool {
    static FAILURE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"\AFAIL|[1-9][0-9]* failure|failures": \[\s*[^\s\]]"#));
    FAILURE.is_match(output)
}

pub struct PolicyRun<'a> {
    pub sets: Vec<&'a PolicySet>,
    /// With `custom_policy_check`, the nth script that prints anything gives the verdict for the nth set.
    pub is_custom: bool,
    pub conftest_version: Option<&'a semver::Version>,
}

impl CheckRunner<'_> {
    /// Returns one outcome for each policy set.
    pub async fn run_policies(&mut self, run: &PolicyRun<'_>) -> Result<Vec<CheckOutcome>, Failure> {
        let root = self.session.root;
        let results = self.session.workdir.scratch("policies.json");
        let own = [("POLICYCHECKFILE", &results), ("BASE_DIR", &self.base)];
        self.session.variables.extend(own.map(|(name, path)| (name.to_owned(), path.display().to_string())));
        let workdir = self.session.workdir;
        workdir
            .sandbox()
            .inside(|| super::settings::revert_policies(&self.changed, &self.base, &workdir.checkout()))?;
        let mut outcomes = Vec::new();
        for step in &root.setup.workflow.policy_check {
            match step {
                Step::Engine(EngineStep::PolicyCheck, extra) => {
                    let set_outcomes = self.run_conftest(run, extra).await?;
                    let summary = run.sets.iter().zip(&set_outcomes).map(|(set, outcome)| summary(set, outcome));
                    self.session.workdir.write(&results, json!(summary.collect::<Vec<_>>()).to_string().as_bytes())?;
                    outcomes.extend(set_outcomes);
                }
                Step::Encrypted(_) => return Err(encrypted_step_failure()),
                // `init` and `show` have nothing to do, because the plan is restored and its JSON is written.
                Step::Engine(..) => {}
                Step::Custom(step @ CustomStep::Run(..)) if run.is_custom => {
                    outcomes.extend(self.run_verdict(step).await?)
                }
                Step::Custom(step) => _ = self.session.custom(step).await?,
            }
        }
        let missing = "The workflow's policy_check stage has given no verdict for this set. Add the policy_check \
                       step, or with custom_policy_check a script that prints a verdict.";
        let surplus = outcomes.split_off(outcomes.len().min(run.sets.len()));
        outcomes.resize(run.sets.len(), CheckOutcome::Broken(missing.to_owned()));
        // Surplus verdicts are merged into the last set's outcome, so that no failure gets lost.
        if let Some(last) = outcomes.last_mut() {
            *last = surplus.into_iter().fold(last.clone(), worse);
        }
        Ok(outcomes)
    }

    async fn run_conftest(&self, run: &PolicyRun<'_>, extra: &[String]) -> Result<Vec<CheckOutcome>, Failure> {
        let versioned = run.conftest_version.map(|version| format!("conftest{version}"));
        let name = versioned.filter(|name| self.tool(name, &[]).is_ok()).unwrap_or_else(|| "conftest".to_owned());
        // conftest runs in the base branch's checkout, so that relative paths and a conftest.toml come from there.
        let dir = self.base.join(self.session.root.id.dir.as_str());
        self.session.workdir.sandbox().inside(|| std::fs::create_dir_all(&dir))?;
        let mut outcomes = Vec::new();
        for set in &run.sets {
            let command = self.tool(&name, &["test", "--policy", &set.path])?;
            outcomes.push(match self.conftest(command, &dir, &self.session.expand(extra)).await {
                Err(Failure::User(text)) => self.broken_outcome(&text),
                report => self.outcome(report?),
            });
        }
        Ok(outcomes)
    }

    /// Runs `command`, a `conftest test`, on the plan's JSON.
    pub(super) async fn conftest(
        &self,
        mut command: Command,
        dir: &Path,
        args: &[String],
    ) -> Result<ToolReport, Failure> {
        // `--quiet` and `--trace` would leave out the report or bury it. Old versions lack `--quiet`, so it is dropped
        // and not set to false. The variables override a conftest.toml.
        let args = args.iter().filter(|arg| !matches!(arg.split('=').next(), Some("--quiet" | "--trace")));
        command.envs([("CONFTEST_QUIET", "false"), ("CONFTEST_TRACE", "false")]);
        command.arg(self.session.workdir.show_file()).args(args).arg("--output=json").current_dir(dir).env("PWD", dir);
        let printed = self.run_tool(command).await?;
        printed.as_report(formats::conftest(&printed.output, printed.code), &[0, 1, 2])
    }

    async fn run_verdict(&mut self, step: &CustomStep) -> Result<Option<CheckOutcome>, Failure> {
        let (in_full, text) = match self.session.custom(step).await {
            Ok((output, _)) if output.trim().is_empty() => return Ok(None),
            Ok((output, _)) if !reports_a_failure(output.trim_start()) => {
                return Ok(Some(CheckOutcome::Found(Vec::new())));
            }
            Ok(both) => both,
            Err(Failure::User(text)) if reports_a_failure(&text) => (text.clone(), text),
            Err(error) => return Err(error),
        };
        let finding = RawFinding {
            finding: Finding { full_message: in_full, ..Finding::new(Severity::Error, "", text.trim()) },
            file: None,
        };
        Ok(Some(self.outcome(ToolReport::Findings(vec![finding]))))
    }
}

fn worse(one: CheckOutcome, other: CheckOutcome) -> CheckOutcome {
    match (one, other) {
        (CheckOutcome::Found(one), CheckOutcome::Found(other)) => CheckOutcome::Found([one, other].concat()),
        (CheckOutcome::Found(_), other) | (other, _) => other,
    }
}

fn summary(set: &PolicySet, outcome: &CheckOutcome) -> serde_json::Value {
    let (has_passed, output) = match outcome {
        CheckOutcome::Found(found) => {
            let messages: Vec<_> = found.iter().map(|finding| finding.message.as_str()).collect();
            (found.iter().all(|finding| finding.severity < Severity::Error), messages.join("\n"))
        }
        CheckOutcome::Broken(output) => (false, output.clone()),
        CheckOutcome::Priced(_) => (true, String::new()),
    };
    json!({ "PolicySetName": set.name, "PolicyOutput": output, "Passed": has_passed, "ReqApprovals": set.waivers_needed })
}
