//! An apply's turn.

use std::time::Instant;

use tokio::process::Child;
use tokio_util::sync::CancellationToken;

use super::{
    badge::Badge,
    leases, log,
    plan::session,
    prepare::{Ready, prepare},
    record,
};
use crate::{
    app::App,
    artifacts::LogPart,
    domain::{
        board::Retry,
        desk::{ApplyOutcome, Ending, Halt, Start},
        plan::{Digest, Plan},
        queue::Claim,
        root::Root,
        status::Stage,
    },
    engine::{StepError, Workdir, await_apply},
    fault::{Fault, persist},
    store::Receipt,
};

pub async fn take_turn(app: &App, claim: &Claim, named: &Plan, stop: &CancellationToken) -> Result<(), Fault> {
    let prepared =
        stop.run_until_cancelled(Box::pin(prepare(app, claim, named))).await.unwrap_or(Err(Halt::Again(Retry::Now)));
    let Ready { pull, evidence, renewal, folder } = match prepared {
        Ok(ready) => ready,
        Err(halt) => {
            if let Halt::Again(Retry::AfterOutage(cause)) = &halt {
                tracing::warn!(cause, "the apply will get another turn");
            }
            return record(app, claim, |desk| desk.halt_apply(claim, &halt)).await;
        }
    };
    let Start::Go = record(app, claim, |desk| desk.begin_apply(claim, &pull, &evidence, renewal.as_ref())).await?
    else {
        return Ok(());
    };
    let (root, plan) =
        renewal.as_ref().map_or((&claim.run.root, named), |renewal| (&renewal.made.root, &renewal.made.plan));
    let workdir = app.reservations.keep_for_apply(plan.id, folder);
    start(app, claim, root, plan, &workdir).await
}

async fn start(app: &App, claim: &Claim, root: &Root, plan: &Plan, workdir: &Workdir) -> Result<(), Fault> {
    tracing::info!(plan = %plan.id, digest = plan.digest.as_ref().map(Digest::as_str), "applying");
    if let Some(linked) = claim.run.request.holder.as_ref().filter(|_| claim.run.pull().is_a_call()) {
        persist(|| app.store.with_desk(linked, Receipt::None, |desk| desk.note_apply_by_call(root))).await?;
    }
    let badge = Badge::new(app, &claim.run, root, Stage::Apply, workdir);
    let started = persist(|| async {
        let launch = async {
            let mut session = session(app, claim, &badge, root).await?;
            let (applying, start_by) = leases::secure(app, claim).await?;
            app.workdirs.note_beginning(plan.id, &applying)?;
            session.start_apply(&plan.args, start_by).await
        };
        launch.await.map_err(|error| match error {
            StepError::Failed(cause) => Fault::Broken(cause),
            StepError::Fault(fault) => fault,
        })
    });
    match started.await {
        Ok(supervisor) => see_through(app, claim, plan, Some(supervisor)).await,
        Err(error) => {
            let outcome = ApplyOutcome {
                ending: Ending::Failed,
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
pub async fn see_through(app: &App, claim: &Claim, plan: &Plan, supervisor: Option<Child>) -> Result<(), Fault> {
    let workdir = match app.reservations.of_apply(plan.id) {
        Some(workdir) => workdir,
        // No note says that the engine was started. An empty folder gives the apply's result as interrupted.
        None => app.reservations.keep_for_apply(plan.id, app.temporary_folder().await?),
    };
    let (run, started) = (&claim.run, Instant::now());
    let badge = Badge::new(app, run, &run.root, Stage::Apply, &workdir);
    if supervisor.is_none() {
        // Its tokens have aged meanwhile. If its folder is gone, so is the apply.
        _ = badge.write_files();
    }
    let turn = async {
        let mut outcome = badge.during(await_apply(&workdir, supervisor, badge.secrets(), run.id)).await;
        let rules = app.policy.rules(&run.pull().repo, &run.root);
        app.metrics.count_run(&rules, Stage::Apply, outcome.ending.into(), started.elapsed());
        if outcome.ending != Ending::Succeeded
            && let Some(unsaved) = workdir.unsaved_state(&run.root.id)
        {
            let state = workdir.open(&unsaved)?;
            persist(|| app.vault.rescue_state(plan.id, &state)).await?;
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
    app.workdirs.remove_note(plan.id);
    app.reservations.release_apply(plan.id).await;
}

async fn finish(app: &App, claim: &Claim, plan: &Plan, outcome: &ApplyOutcome) -> Result<(), Fault> {
    tracing::info!(ending = ?outcome.ending, "an apply has ended");
    record(app, claim, |desk| desk.finish_apply(claim, plan, outcome)).await
}
