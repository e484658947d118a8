//! Runs a root's checks, either those of its code or those of its plan.

use tokio_util::sync::CancellationToken;

use super::{Runner, context::RunContext, restore::RestoreError};
use crate::{
    domain::{
        base::Stage,
        records::{Claim, RootEntry},
        rules::{Check, CheckOutcome, CheckResult},
        terraform::Plan,
    },
    engine::{CheckRunner, PolicyRun},
    fault::{Failure, Fault, split},
    git::Reuse,
};

impl Runner {
    /// Checks `plan`, or without one the root's code.
    pub async fn check(&self, claim: &Claim, plan: Option<&Plan>, stop: &CancellationToken) -> Result<(), Fault> {
        let workdir = match plan {
            Some(plan) => self.workdirs.of_plan(plan),
            // A check of code can be slow, so it has a folder of its own, where it delays no plan or apply.
            None => self.workdirs.temporary()?,
        };
        let Some(folder) = self.reserve_or_requeue(claim, workdir, stop).await? else { return Ok(()) };
        let run = &claim.run;
        let context = self.sessions.context(claim, &run.root, Stage::Plan, &folder.workdir);
        let mut checks = self.config.current().checks(&run.subject().repo, &run.root);
        checks.retain(|check| Some(check.target()) == run.job.check_target());
        let work = context.credentials.renew_during(Box::pin(self.run_checks(&context, plan, &checks)));
        let recorded = self.run_and_record(&context, stop, work, |tx, results| tx.finish_checks(claim, results)).await;
        folder.release().await;
        recorded
    }

    /// The error is an outage. Whatever else goes wrong becomes the result of a broken check.
    async fn run_checks(
        &self,
        context: &RunContext<'_>,
        plan: Option<&Plan>,
        checks: &[Check],
    ) -> Result<Vec<CheckResult>, Fault> {
        let set_up =
            self.with_timeout(context.workdir, "check", Box::pin(self.set_up_checks(context, plan, checks))).await;
        let mut check_runner = match split(set_up)? {
            Ok(check_runner) => check_runner,
            Err(text) => {
                return Ok(checks.iter().map(|check| check.result_of(CheckOutcome::Broken(text.clone()))).collect());
            }
        };
        let (policies, tools): (Vec<_>, Vec<_>) = checks.iter().partition(|check| check.policy_set().is_some());
        let mut results = Vec::new();
        for check in tools {
            let outcome = split(self.with_timeout(context.workdir, "check", check_runner.run(check)).await)?;
            results.push(check.result_of(outcome.unwrap_or_else(|text| check_runner.broken_outcome(&text))));
        }
        if !policies.is_empty() {
            let config = self.config.current();
            let settings = config.for_repo(&context.claim.run.subject().repo);
            let run = PolicyRun {
                sets: policies.iter().filter_map(|check| check.policy_set()).collect(),
                is_custom: settings.has_custom_policies(&context.root.setup.policy_check),
                conftest_version: config.policies.conftest_version.as_ref(),
            };
            let outcomes = split(self.with_timeout(context.workdir, "check", check_runner.run_policies(&run)).await)?;
            let outcomes = outcomes.unwrap_or_else(|text| vec![check_runner.broken_outcome(&text); policies.len()]);
            results.extend(policies.iter().zip(outcomes).map(|(check, outcome)| check.result_of(outcome)));
        }
        Ok(results)
    }

    /// Checks out the root, and beside it the base branch to compare with.
    async fn set_up_checks<'a>(
        &self,
        context: &RunContext<'a>,
        plan: Option<&Plan>,
        checks: &[Check],
    ) -> Result<CheckRunner<'a>, Failure> {
        let describe = |error| match error {
            RestoreError::Artifact(cause) => unusable_plan_message(&cause),
            RestoreError::Setup(text) => text,
        };
        let (checkout, session) = match plan {
            None => context.set_up_without_stack().await?,
            Some(plan) => self.restore(context, plan).await.map_err(|failure| failure.map_user(describe))?,
        };
        let pull = context.pull().await?;
        let base_dir = context.workdir.scratch("base");
        let base = self.fetcher.fetch(&pull).await?.base();
        let checkouts = &self.sessions.checkouts;
        let changed = checkout
            .differences(&checkouts.check_out(&pull, &base, context.workdir, &base_dir, Reuse::Any).await?)
            .await?;
        let mut check_runner = CheckRunner::new(session, base_dir, changed).await?;
        if plan.is_some() {
            check_runner.read_plan().await?;
        } else if checks.iter().any(Check::needs_values) {
            self.provide_planned_code(context, checks, &mut check_runner).await?;
        }
        Ok(check_runner)
    }

    /// Gives the checks the values and the code that the root's plan had.
    async fn provide_planned_code(
        &self,
        context: &RunContext<'_>,
        checks: &[Check],
        check_runner: &mut CheckRunner<'_>,
    ) -> Result<(), Failure> {
        let RunContext { claim, root, workdir, .. } = *context;
        let subject = self.store.subject(claim.run.subject()).await?;
        let Some(plan) = subject.entries.get(&root.id).and_then(RootEntry::plan_for_code_checks) else {
            return check_runner.prepare_without_a_plan(checks).await;
        };
        let artifact = workdir.scratch("artifact");
        match self.artifacts.restore(plan, workdir.sandbox().clone(), artifact.clone()).await {
            Ok(()) => check_runner.adopt_values(&artifact).await?,
            Err(Fault::Broken(cause)) => return Err(Failure::User(unusable_plan_message(&cause))),
            Err(outage) => return Err(outage.into()),
        }
        if checks.iter().any(Check::is_scanner) {
            let dir = workdir.scratch("planned");
            let pull = context.pull().await?;
            self.sessions.checkouts.check_out(&pull, &root.source, workdir, &dir, Reuse::Any).await?;
            check_runner.adopt_code(&artifact, dir, checks)?;
        }
        Ok(())
    }
}

fn unusable_plan_message(cause: &str) -> String {
    format!("The stored plan cannot be used: {cause}. Comment /plan.")
}
