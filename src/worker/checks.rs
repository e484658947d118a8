//! The turn of a root's checks: those of its code, or those of its plan.

use tokio_util::sync::CancellationToken;

use super::{
    badge::Badge,
    plan::{seen, set_up_without_the_stack},
    reading,
    reading::in_time,
    restore::{Unrestored, restore},
};
use crate::{
    app::App,
    domain::{
        checks::{Check, CheckResult, Outcome},
        docket::Entry,
        plan::Plan,
        queue::Claim,
        status::Stage,
    },
    engine::{Bench, PolicyRun, StepError, Workdir},
    fault::Fault,
    git::Reuse,
    handlers::survey::Fetched,
};

pub async fn take_turn(app: &App, claim: &Claim, plan: Option<&Plan>, stop: &CancellationToken) -> Result<(), Fault> {
    // A check of code can be slow, so it has a folder of its own and holds up no plan or apply.
    let workdir = plan.map_or_else(|| app.workdirs.temporary(), |plan| Ok(app.workdirs.of_plan(plan)))?;
    let Some(folder) = reading::reserve(app, claim, workdir, stop).await? else { return Ok(()) };
    let run = &claim.run;
    let badge = Badge::new(app, run, &run.root, Stage::Plan, &folder.workdir);
    let mut checks = app.policy.checks(&run.pull().repo, &run.root);
    checks.retain(|check| Some(check.subject()) == run.job.subject());
    let work = badge.during(Box::pin(judge(app, claim, plan, &checks, &badge)));
    let recorded =
        reading::take_turn(app, claim, &badge, stop, work, |desk, results| desk.finish_checks(claim, results)).await;
    folder.release().await;
    recorded
}

/// The error is an outage. Whatever else goes wrong is a broken check.
async fn judge(
    app: &App,
    claim: &Claim,
    plan: Option<&Plan>,
    checks: &[Check],
    badge: &Badge<'_>,
) -> Result<Vec<CheckResult>, Fault> {
    let mut bench = match in_time(app, "check", Box::pin(set_up_bench(app, claim, plan, checks, badge))).await? {
        Ok(bench) => bench,
        Err(text) => return Ok(checks.iter().map(|check| check.judge(Outcome::Broken(text.clone()))).collect()),
    };
    let (policies, tools): (Vec<_>, Vec<_>) = checks.iter().partition(|check| check.policy_set().is_some());
    let mut results = Vec::new();
    for check in tools {
        let outcome = in_time(app, "check", bench.run(check)).await?;
        results.push(check.judge(outcome.unwrap_or_else(|text| bench.broken(&text))));
    }
    if !policies.is_empty() {
        let run = PolicyRun {
            sets: policies.iter().filter_map(|check| check.policy_set()).collect(),
            is_custom: app.policy.of(&claim.run.pull().repo).has_custom_policies(&claim.run.root.recipe.policing),
            conftest_version: app.policy.policies.conftest_version.as_ref(),
        };
        let outcomes = in_time(app, "check", bench.run_policies(&run)).await?;
        let outcomes = outcomes.unwrap_or_else(|text| vec![bench.broken(&text); policies.len()]);
        results.extend(policies.iter().zip(outcomes).map(|(check, outcome)| check.judge(outcome)));
    }
    Ok(results)
}

async fn set_up_bench<'a>(
    app: &'a App,
    claim: &'a Claim,
    plan: Option<&Plan>,
    checks: &[Check],
    badge: &Badge<'a>,
) -> Result<Bench<'a>, StepError> {
    let (checkout, session) = match plan {
        None => set_up_without_the_stack(app, claim, &claim.run.root, badge).await?,
        Some(plan) => restore(app, claim, plan, badge).await.map_err(|error| match error {
            Unrestored::Artifact(cause) => on_an_unusable_plan(&cause),
            Unrestored::Step(error) => error,
        })?,
    };
    let (pull, base) = (seen(app, claim).await?, badge.workdir.scratch("base"));
    let source = Fetched::new(app, &pull).await?.base();
    let changed =
        checkout.differences(&app.check_out(&pull, &source, badge.workdir, &base, Reuse::Allowed).await?).await?;
    let mut bench = Bench::new(session, base, changed).await?;
    if plan.is_some() {
        bench.read_plan().await?;
    } else if checks.iter().any(Check::needs_values) {
        prepare_code(app, claim, checks, &mut bench, badge.workdir).await?;
    }
    Ok(bench)
}

/// Gives the checks the values and the code that the root's plan had.
async fn prepare_code(
    app: &App,
    claim: &Claim,
    checks: &[Check],
    bench: &mut Bench<'_>,
    workdir: &Workdir,
) -> Result<(), StepError> {
    let (root, docket) = (&claim.run.root, app.store.docket(claim.run.pull()).await?);
    let Some(plan) = docket.entries.get(&root.id).and_then(Entry::plan_with_the_values) else {
        return bench.prepare_without_a_plan(checks).await;
    };
    let artifact = workdir.scratch("artifact");
    match app.vault.restore(plan, workdir.fence().clone(), artifact.clone()).await {
        Ok(()) => bench.adopt_values(&artifact).await?,
        Err(Fault::Broken(cause)) => return Err(on_an_unusable_plan(&cause)),
        Err(outage) => return Err(outage.into()),
    }
    if checks.iter().any(Check::is_a_scanner) {
        let checkout = workdir.scratch("planned");
        app.check_out(&seen(app, claim).await?, &root.source, workdir, &checkout, Reuse::Allowed).await?;
        bench.adopt_code(&artifact, checkout, checks)?;
    }
    Ok(())
}

fn on_an_unusable_plan(cause: &str) -> StepError {
    StepError::Failed(format!("The stored plan cannot be used: {cause}. Comment /plan."))
}
