//! The turn of a root's checks: those of its code, or those of its plan.

use tokio_util::sync::CancellationToken;

use super::{
    credentials::RunCredentials,
    plan::{seen, set_up_without_the_stack},
    reading::{self, in_time},
    restore::{Unrestored, restore},
};
use crate::{
    app::App,
    domain::{
        base::Stage,
        records::{Claim, RootEntry},
        rules::{Check, CheckOutcome, CheckResult},
        terraform::Plan,
    },
    engine::{CheckRunner, PolicyRun, Workdir},
    fault::{Failure, Fault},
    git::Reuse,
    handlers::survey::Fetched,
};

pub async fn execute(app: &App, claim: &Claim, plan: Option<&Plan>, stop: &CancellationToken) -> Result<(), Fault> {
    // A check of code can be slow, so it has a folder of its own and holds up no plan or apply.
    let workdir = plan.map_or_else(|| app.workdirs.temporary(), |plan| Ok(app.workdirs.of_plan(plan)))?;
    let Some(folder) = reading::reserve(app, claim, workdir, stop).await? else { return Ok(()) };
    let run = &claim.run;
    let credentials = RunCredentials::new(app, run, &run.root, Stage::Plan, &folder.workdir);
    let mut checks = app.config.checks(&run.subject().repo, &run.root);
    checks.retain(|check| Some(check.target()) == run.job.check_target());
    let work = credentials.during(Box::pin(judge(app, claim, plan, &checks, &credentials)));
    let recorded =
        reading::execute(app, claim, &credentials, stop, work, |tx, results| tx.finish_checks(claim, results)).await;
    folder.release().await;
    recorded
}

/// The error is an outage. Whatever else goes wrong is a broken check.
async fn judge(
    app: &App,
    claim: &Claim,
    plan: Option<&Plan>,
    checks: &[Check],
    credentials: &RunCredentials<'_>,
) -> Result<Vec<CheckResult>, Fault> {
    let mut runner = match in_time(app, "check", Box::pin(set_up_runner(app, claim, plan, checks, credentials))).await?
    {
        Ok(runner) => runner,
        Err(text) => {
            return Ok(checks.iter().map(|check| check.result_of(CheckOutcome::Broken(text.clone()))).collect());
        }
    };
    let (policies, tools): (Vec<_>, Vec<_>) = checks.iter().partition(|check| check.policy_set().is_some());
    let mut results = Vec::new();
    for check in tools {
        let outcome = in_time(app, "check", runner.run(check)).await?;
        results.push(check.result_of(outcome.unwrap_or_else(|text| runner.broken_outcome(&text))));
    }
    if !policies.is_empty() {
        let run = PolicyRun {
            sets: policies.iter().filter_map(|check| check.policy_set()).collect(),
            is_custom: app
                .config
                .for_repo(&claim.run.subject().repo)
                .has_custom_policies(&claim.run.root.setup.policy_check),
            conftest_version: app.config.policies.conftest_version.as_ref(),
        };
        let outcomes = in_time(app, "check", runner.run_policies(&run)).await?;
        let outcomes = outcomes.unwrap_or_else(|text| vec![runner.broken_outcome(&text); policies.len()]);
        results.extend(policies.iter().zip(outcomes).map(|(check, outcome)| check.result_of(outcome)));
    }
    Ok(results)
}

async fn set_up_runner<'a>(
    app: &'a App,
    claim: &'a Claim,
    plan: Option<&Plan>,
    checks: &[Check],
    credentials: &RunCredentials<'a>,
) -> Result<CheckRunner<'a>, Failure> {
    let (checkout, session) = match plan {
        None => set_up_without_the_stack(app, claim, &claim.run.root, credentials).await?,
        Some(plan) => restore(app, claim, plan, credentials).await.map_err(|error| match error {
            Unrestored::Artifact(cause) => on_an_unusable_plan(&cause),
            Unrestored::Step(error) => error,
        })?,
    };
    let (pull, base) = (seen(app, claim).await?, credentials.workdir.scratch("base"));
    let source = Fetched::new(app, &pull).await?.base();
    let changed =
        checkout.differences(&app.check_out(&pull, &source, credentials.workdir, &base, Reuse::Allowed).await?).await?;
    let mut runner = CheckRunner::new(session, base, changed).await?;
    if plan.is_some() {
        runner.read_plan().await?;
    } else if checks.iter().any(Check::needs_values) {
        prepare_code(app, claim, checks, &mut runner, credentials.workdir).await?;
    }
    Ok(runner)
}

/// Gives the checks the values and the code that the root's plan had.
async fn prepare_code(
    app: &App,
    claim: &Claim,
    checks: &[Check],
    runner: &mut CheckRunner<'_>,
    workdir: &Workdir,
) -> Result<(), Failure> {
    let (root, subject) = (&claim.run.root, app.store.subject(claim.run.subject()).await?);
    let Some(plan) = subject.entries.get(&root.id).and_then(RootEntry::plan_for_code_checks) else {
        return runner.prepare_without_a_plan(checks).await;
    };
    let artifact = workdir.scratch("artifact");
    match app.artifacts.restore(plan, workdir.sandbox().clone(), artifact.clone()).await {
        Ok(()) => runner.adopt_values(&artifact).await?,
        Err(Fault::Broken(cause)) => return Err(on_an_unusable_plan(&cause)),
        Err(outage) => return Err(outage.into()),
    }
    if checks.iter().any(Check::is_scanner) {
        let checkout = workdir.scratch("planned");
        app.check_out(&seen(app, claim).await?, &root.source, workdir, &checkout, Reuse::Allowed).await?;
        runner.adopt_code(&artifact, checkout, checks)?;
    }
    Ok(())
}

fn on_an_unusable_plan(cause: &str) -> Failure {
    Failure::User(format!("The stored plan cannot be used: {cause}. Comment /plan."))
}
