//! Applies a plan at most once. `prepare.rs` does everything that can be repeated. Then the gate's decision is stored,
//! which uses the plan up, and only after that does the engine start.

mod format_1;
mod halt;
mod preflight;
mod prepare;
mod replan;

use std::{sync::Arc, time::Instant};

use tokio::process::Child;
use tokio_util::sync::CancellationToken;

pub use self::preflight::Preflight;
use self::prepare::PreparedApply;
use super::{Runner, log};
use crate::{
    artifacts::LogPart,
    domain::{
        base::{Digest, Stage},
        decide::{ApplyEnding, ApplyOutcome, Halt, Retry, StartDecision},
        records::Claim,
        terraform::{Plan, Root},
    },
    engine::{Workdir, await_apply},
    fault::{Failure, Fault, retry_outages},
    store::Acknowledgement,
    worker::Leases,
};

pub struct Applier {
    pub runner: Arc<Runner>,
    pub leases: Arc<Leases>,
    pub preflight: Preflight,
}

impl Applier {
    /// `requested` is the plan that the apply was asked for. If it is stale, an equal new plan may take its place.
    pub async fn apply(&self, claim: &Claim, requested: &Plan, stop: &CancellationToken) -> Result<(), Fault> {
        let runner = &self.runner;
        let prepared = stop.run_until_cancelled(Box::pin(self.prepare(claim, requested))).await;
        let PreparedApply { facts, folder } = match prepared.unwrap_or(Err(Halt::Retry(Retry::Now))) {
            Ok(prepared) => prepared,
            Err(halt) => {
                if let Halt::Retry(Retry::AfterOutage(cause)) = &halt {
                    tracing::warn!(cause, "the apply has not begun, and will be tried again");
                }
                return runner.record(claim, |tx| tx.halt_apply(claim, &halt)).await;
            }
        };
        let decision = runner.record(claim, |tx| tx.begin_apply(claim, &facts)).await?;
        let StartDecision::Go = decision else { return Ok(()) };
        let (root, plan) = match &facts.replan {
            Some(replan) => (&replan.made.root, &replan.made.plan),
            None => (&claim.run.root, requested),
        };
        let workdir = runner.reservations.keep_for_apply(plan.id, folder);
        self.start_engine(claim, root, plan, &workdir).await
    }

    async fn start_engine(&self, claim: &Claim, root: &Root, plan: &Plan, workdir: &Workdir) -> Result<(), Fault> {
        let Runner { store, sessions, workdirs, .. } = &*self.runner;
        tracing::info!(plan = %plan.id, digest = plan.file.digest().map(Digest::as_str), "applying");
        // An API request that names a pull request applies on its behalf.
        if let Some(linked) = &claim.run.request.holder
            && linked != claim.run.subject()
        {
            retry_outages(|| store.with_subject(linked, Acknowledgement::None, |tx| tx.record_api_apply(root))).await?;
        }
        let context = sessions.context(claim, root, Stage::Apply, workdir);
        let started = retry_outages(|| async {
            let launch = async {
                let mut session = context.session().await?;
                let (applying, start_by) = self.leases.confirm_claim(claim).await?;
                workdirs.add_to_apply_journal(plan.id, &applying)?;
                session.start_apply(&plan.args, start_by).await
            };
            launch.await.map_err(Failure::into_fault)
        });
        match started.await {
            Ok(supervisor) => self.await_result(claim, plan, Some(supervisor)).await,
            Err(error) => {
                let text = format!("The engine could not be started: {error}");
                let outcome = ApplyOutcome { ending: ApplyEnding::Failed, text, rescued: None };
                self.record_outcome(claim, plan, &outcome).await?;
                self.clean_up(plan).await;
                Ok(())
            }
        }
    }

    /// Waits for an apply that has begun, and records its result. `supervisor` is `None` after a restart, when that
    /// process is no longer this server's child.
    pub async fn await_result(&self, claim: &Claim, plan: &Plan, supervisor: Option<Child>) -> Result<(), Fault> {
        let Runner { config, artifacts, metrics, reservations, sessions, .. } = &*self.runner;
        let workdir = match reservations.apply_folder(plan.id) {
            Some(workdir) => workdir,
            // There is no record that the engine was started. With an empty folder, the apply is reported as
            // interrupted.
            None => reservations.keep_for_apply(plan.id, reservations.reserve_temporary().await?),
        };
        let run = &claim.run;
        let started = Instant::now();
        let context = sessions.context(claim, &run.root, Stage::Apply, &workdir);
        let credentials = &context.credentials;
        if supervisor.is_none() {
            // The tokens have aged during the restart. An error means that the folder is gone, and so is the apply.
            _ = credentials.write_files();
        }
        let wait_and_record = async {
            let mut outcome =
                credentials.renew_during(await_apply(&workdir, supervisor, credentials.secrets(), run.id)).await;
            let rules = config.current().rules(&run.subject().repo, &run.root);
            metrics.count_run(&rules, Stage::Apply, outcome.ending.into(), started.elapsed());
            if outcome.ending != ApplyEnding::Succeeded
                && let Some(unsaved) = workdir.unsaved_state(&run.root.id)
            {
                let state = workdir.open(&unsaved)?;
                retry_outages(|| artifacts.rescue_state(plan.id, &state)).await?;
                outcome.rescued = Some(plan.id);
            }
            self.record_outcome(claim, plan, &outcome).await
        };
        // An error here keeps the folder, which is the only record of the result until that is stored.
        log::store_during(artifacts, &context, LogPart::Apply, wait_and_record).await?;
        self.clean_up(plan).await;
        Ok(())
    }

    async fn record_outcome(&self, claim: &Claim, plan: &Plan, outcome: &ApplyOutcome) -> Result<(), Fault> {
        tracing::info!(ending = ?outcome.ending, "an apply has ended");
        retry_outages(|| self.runner.store.end_apply(claim, plan.id, |tx| tx.finish_apply(claim, plan, outcome))).await
    }

    /// Call this only once the apply's result is stored.
    async fn clean_up(&self, plan: &Plan) {
        self.runner.workdirs.remove_from_apply_journal(plan.id);
        self.runner.reservations.release_apply(plan.id).await;
    }
}
