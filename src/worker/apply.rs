//! An apply's turn.

use tokio::process::Child;
use tokio_util::sync::CancellationToken;

use super::{
    plan::session,
    prepare::{Ready, prepare},
    record,
};
use crate::{
    app::App,
    domain::{
        board::Retry,
        desk::{ApplyOutcome, Ending, Halt, Start},
        plan::{Digest, Plan},
        queue::Claim,
        root::Root,
    },
    engine::{StepError, await_apply},
    fault::{Fault, persist},
    worker::Receipt,
};

pub async fn take_turn(app: &App, claim: &Claim, named: &Plan, stop: &CancellationToken) -> Result<(), Fault> {
    let prepared = stop.run_until_cancelled(prepare(app, claim, named)).await.unwrap_or(Err(Halt::Again(Retry::Now)));
    let recorded = match &prepared {
        Ok(Ready { pull, evidence, renewal }) => {
            match record(app, claim, |desk| desk.begin_apply(claim, pull, evidence, renewal.as_ref())).await {
                Ok(Start::Go) => {
                    let (root, plan) = renewal
                        .as_ref()
                        .map_or((&claim.run.root, named), |renewal| (&renewal.made.root, &renewal.made.plan));
                    return start(app, claim, root, plan).await;
                }
                refused => refused.map(drop),
            }
        }
        Err(halt) => record(app, claim, |desk| desk.halt_apply(claim, halt)).await,
    };
    for plan in [named.id, claim.turn.plan()] {
        app.workdirs.of(plan).remove().await;
    }
    recorded
}

async fn start(app: &App, claim: &Claim, root: &Root, plan: &Plan) -> Result<(), Fault> {
    tracing::info!(plan = %plan.id, digest = plan.digest.as_ref().map(Digest::as_str), "applying");
    if let Some(linked) = claim.run.request.holder.as_ref().filter(|_| claim.run.pull().is_a_call()) {
        persist(|| app.store.with_desk(linked, Receipt::None, |desk| desk.note_apply_by_call(root))).await?;
    }
    let workdir = app.workdirs.of(plan.id);
    let started = persist(|| async {
        match session(app, claim, &workdir, root).await.and_then(|session| session.start_apply(&plan.args)) {
            Ok(supervisor) => Ok(supervisor),
            Err(StepError::Failed(cause)) => Err(Fault::Broken(cause)),
            Err(StepError::Fault(fault)) => Err(fault),
        }
    });
    match started.await {
        Ok(supervisor) => see_through(app, claim, plan, Some(supervisor)).await,
        Err(error) => {
            let outcome = ApplyOutcome {
                ending: Ending::Failed,
                text: format!("The engine could not be started: {error}"),
                rescued: None,
            };
            finish(app, claim, plan, &outcome).await
        }
    }
}

/// Waits for an apply that has begun. After a restart its supervisor is no longer our child.
pub async fn see_through(app: &App, claim: &Claim, plan: &Plan, supervisor: Option<Child>) -> Result<(), Fault> {
    let workdir = app.workdirs.of(plan.id);
    let mut outcome = await_apply(&workdir, supervisor).await;
    let unsaved = workdir.unsaved_state(&claim.run.root.id);
    if outcome.ending != Ending::Succeeded && unsaved.symlink_metadata().is_ok_and(|found| found.is_file()) {
        app.vault.rescue_state(plan.id, unsaved).await?;
        outcome.rescued = Some(plan.id);
    }
    finish(app, claim, plan, &outcome).await
}

async fn finish(app: &App, claim: &Claim, plan: &Plan, outcome: &ApplyOutcome) -> Result<(), Fault> {
    tracing::info!(ending = ?outcome.ending, "an apply has ended");
    // Until the result is stored, the work directory is its only record.
    record(app, claim, |desk| desk.finish_apply(claim, plan, outcome)).await?;
    app.workdirs.of(plan.id).remove().await;
    Ok(())
}
