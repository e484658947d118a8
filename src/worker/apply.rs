//! An apply's turn.

use std::time::Instant;

use tokio::process::Child;
use tokio_util::sync::CancellationToken;

use super::{
    credentials::RunCredentials,
    leases, log,
    plan::session,
    prepare::{Ready, prepare},
    record,
};
use crate::{
    app::App,
    artifacts::LogPart,
    domain::{
        base::{Digest, Stage},
        decide::{ApplyEnding, ApplyOutcome, Halt, Retry, StartDecision},
        records::Claim,
        terraform::{Plan, Root},
    },
    engine::{Workdir, await_apply},
    fault::{Failure, Fault, persist},
    store::Acknowledgement,
};

pub async fn execute(app: &App, claim: &Claim, named: &Plan, stop: &CancellationToken) -> Result<(), Fault> {
    let prepared =
        stop.run_until_cancelled(Box::pin(prepare(app, claim, named))).await.unwrap_or(Err(Halt::Retry(Retry::Now)));
    let Ready { pull, review_facts, replan, folder } = match prepared {
        Ok(ready) => ready,
        Err(halt) => {
            if let Halt::Retry(Retry::AfterOutage(cause)) = &halt {
                tracing::warn!(cause, "the apply will get another turn");
            }
            return record(app, claim, |tx| tx.halt_apply(claim, &halt)).await;
        }
    };
    let StartDecision::Go =
        record(app, claim, |tx| tx.begin_apply(claim, &pull, &review_facts, replan.as_ref())).await?
    else {
        return Ok(());
    };
    let (root, plan) =
        replan.as_ref().map_or((&claim.run.root, named), |replan| (&replan.made.root, &replan.made.plan));
    let workdir = app.reservations.keep_for_apply(plan.id, folder);
    start(app, claim, root, plan, &workdir).await
}

async fn start(app: &App, claim: &Claim, root: &Root, plan: &Plan, workdir: &Workdir) -> Result<(), Fault> {
    tracing::info!(plan = %plan.id, digest = plan.file.digest().map(Digest::as_str), "applying");
    if let Some(linked) = claim.run.request.holder.as_ref().filter(|holder| *holder != claim.run.subject()) {
        persist(|| app.store.with_subject(linked, Acknowledgement::None, |tx| tx.record_api_apply(root))).await?;
    }
    let credentials = RunCredentials::new(app, &claim.run, root, Stage::Apply, workdir);
    let started = persist(|| async {
        let launch = async {
            let mut session = session(app, claim, &credentials, root).await?;
            let (applying, start_by) = leases::secure(app, claim).await?;
            app.workdirs.add_to_apply_journal(plan.id, &applying)?;
            session.start_apply(&plan.args, start_by).await
        };
        launch.await.map_err(|error| match error {
            Failure::User(cause) => Fault::Broken(cause),
            Failure::Fault(fault) => fault,
        })
    });
    match started.await {
        Ok(supervisor) => await_apply_result(app, claim, plan, Some(supervisor)).await,
        Err(error) => {
            let outcome = ApplyOutcome {
                ending: ApplyEnding::Failed,
                text: format!("The engine could not be started: {error}"),
                rescued: None,
            };
            finish(app, claim, plan, &outcome).await?;
            clean_up(app, plan).await;
            Ok(())
        }
    }
}

/// Waits for an apply that has begun. After a restart its supervisor is no longer our child.
pub async fn await_apply_result(app: &App, claim: &Claim, plan: &Plan, supervisor: Option<Child>) -> Result<(), Fault> {
    let workdir = match app.reservations.of_apply(plan.id) {
        Some(workdir) => workdir,
        // No note says that the engine was started. An empty folder gives the apply's result as interrupted.
        None => app.reservations.keep_for_apply(plan.id, app.temporary_folder().await?),
    };
    let (run, started) = (&claim.run, Instant::now());
    let credentials = RunCredentials::new(app, run, &run.root, Stage::Apply, &workdir);
    if supervisor.is_none() {
        // Its tokens have aged meanwhile. If its folder is gone, so is the apply.
        _ = credentials.write_files();
    }
    let turn = async {
        let mut outcome = credentials.during(await_apply(&workdir, supervisor, credentials.secrets(), run.id)).await;
        let rules = app.config.rules(&run.subject().repo, &run.root);
        app.metrics.count_run(&rules, Stage::Apply, outcome.ending.into(), started.elapsed());
        if outcome.ending != ApplyEnding::Succeeded
            && let Some(unsaved) = workdir.unsaved_state(&run.root.id)
        {
            let state = workdir.open(&unsaved)?;
            persist(|| app.artifacts.rescue_state(plan.id, &state)).await?;
            outcome.rescued = Some(plan.id);
        }
        finish(app, claim, plan, &outcome).await
    };
    // Until the result is stored, the work directory is its only record.
    log::following(app, claim, LogPart::Apply, &workdir, turn).await?;
    clean_up(app, plan).await;
    Ok(())
}

/// To be called once the apply's result is stored.
async fn clean_up(app: &App, plan: &Plan) {
    app.workdirs.remove_from_apply_journal(plan.id);
    app.reservations.release_apply(plan.id).await;
}

async fn finish(app: &App, claim: &Claim, plan: &Plan, outcome: &ApplyOutcome) -> Result<(), Fault> {
    tracing::info!(ending = ?outcome.ending, "an apply has ended");
    record(app, claim, |tx| tx.finish_apply(claim, plan, outcome)).await
}
