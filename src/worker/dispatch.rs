//! Keeps this server's tasks in line with the queue: one task for each run that it holds.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::task::{self, JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{apply, checks, plan, scan, unlock};
use crate::{
    app::App,
    domain::{
        base::Serial,
        decide::{Capacity, QueueTx, Retry},
        records::{Claim, Job, Queue, Run, RunState},
    },
    engine::interrupt_apply,
    fault::Fault,
    store::Work,
};

const POLL: Duration = Duration::from_secs(1);

struct Dispatcher {
    app: Arc<App>,
    tasks: JoinSet<()>,
    turns: HashMap<task::Id, (Claim, CancellationToken)>,
}

/// The shutdown stops the claiming, and every turn that has not begun to apply. This returns once the others have ended.
pub async fn run_workers(app: Arc<App>) {
    let shutdown = &app.server.shutdown;
    let mut dispatcher = Dispatcher { app: app.clone(), tasks: JoinSet::new(), turns: HashMap::new() };
    app.workdirs.journaled_applies().unwrap_or_default().into_iter().for_each(|claim| dispatcher.spawn(claim));
    while !(shutdown.is_cancelled() && dispatcher.turns.is_empty()) {
        if let Err(fault) = dispatcher.dispatch().await {
            tracing::warn!(%fault, "cannot read the queue");
        }
        tokio::select! {
            () = app.store.wait_for(Work::Runs) => {}
            () = tokio::time::sleep(POLL) => {}
            () = shutdown.cancelled(), if dispatcher.turns.is_empty() => {}
            Some(ended) = dispatcher.tasks.join_next_with_id() => {
                dispatcher.turns.remove(&ended.as_ref().map_or_else(task::JoinError::id, |(id, ())| *id));
                if ended.is_err() {
                    tokio::time::sleep(POLL).await;
                }
            }
        }
    }
}

impl Dispatcher {
    async fn dispatch(&mut self) -> Result<(), Fault> {
        let app = self.app.clone();
        let queue = app.store.queue().await?;
        self.stop_unwanted(&queue);
        self.adopt_orphans(&queue).await?;
        let room = self.room();
        // A rehearsal spares the database a write on every poll while runs wait.
        let mut rehearsal = QueueTx::new(app.config.clone(), Timestamp::now(), Queue::clone(&queue), Serial::default());
        rehearsal.claim(&app.server.id, &app.server.profile.role, room);
        if rehearsal.finish().queue != *queue {
            for claim in
                app.store.with_queue(|queue_tx| queue_tx.claim(&app.server.id, &app.server.profile.role, room)).await?
            {
                let Run { request, root, job, .. } = &claim.run;
                app.metrics.count_wait(&app.config.rules(&request.subject.repo, root), job.stage(), request.at);
                self.spawn(claim);
            }
        }
        Ok(())
    }

    fn room(&self) -> Capacity {
        let size = if self.app.server.shutdown.is_cancelled() { 0 } else { self.app.server.pool_size };
        let applies = self.turns.values().filter(|(claim, _)| claim.run.writes()).count();
        Capacity { plans: size.saturating_sub(self.turns.len() - applies), applies: size.saturating_sub(applies) }
    }

    fn stop_unwanted(&self, queue: &Queue) {
        for (claim, stop) in self.turns.values() {
            match queue.claimed_run(claim).map(|run| &run.run_state) {
                None | Some(RunState::Stopping(_)) => stop.cancel(),
                Some(RunState::Applying { plan, interrupt: true, .. }) => {
                    if let Some(Err(error)) = self.app.reservations.of_apply(plan.id).as_ref().map(interrupt_apply) {
                        tracing::warn!(%error, run = %claim.run.id, "cannot interrupt the apply");
                    }
                }
                Some(_) => {}
            }
        }
    }

    /// Runs that this server holds with no task for them, as after a restart.
    async fn adopt_orphans(&mut self, queue: &Queue) -> Result<(), Fault> {
        let app = self.app.clone();
        let ours = queue.runs.values().filter(|run| run.lease().is_some_and(|lease| lease.server == app.server.id));
        for claim in ours.filter_map(|run| run.claim()) {
            if self.turns.values().any(|(running, _)| running.attempt == claim.attempt) {
                continue;
            }
            if claim.run.has_started_applying() {
                self.spawn(claim);
            } else {
                app.store.with_queue(|queue_tx| queue_tx.requeue(&claim, Retry::Now)).await?;
            }
        }
        Ok(())
    }

    fn spawn(&mut self, claim: Claim) {
        let stop = self.app.server.shutdown.child_token();
        let span =
            tracing::info_span!("run", id = %claim.run.id, pull = %claim.run.subject(), root = %claim.run.root.id);
        let task = self.tasks.spawn(execute(self.app.clone(), claim.clone(), stop.clone()).instrument(span));
        self.turns.insert(task.id(), (claim, stop));
    }
}

async fn execute(app: Arc<App>, claim: Claim, stop: CancellationToken) {
    let recorded = match (&claim.run.run_state, &claim.run.job) {
        (RunState::Applying { plan, .. }, _) => apply::await_apply_result(&app, &claim, plan, None).await,
        (_, Job::Apply(named)) => apply::execute(&app, &claim, named, &stop).await,
        (_, Job::ForceUnlock(lock, _)) => unlock::execute(&app, &claim, lock, &stop).await,
        (_, Job::CheckCode) => checks::execute(&app, &claim, None, &stop).await,
        (_, Job::CheckPlan(plan)) => checks::execute(&app, &claim, Some(plan), &stop).await,
        (_, Job::Scan) => scan::execute(&app, &claim, &stop).await,
        (_, Job::Plan(args)) => plan::execute(&app, &claim, args, &stop).await,
    };
    if let Err(fault) = recorded {
        tracing::error!(%fault, "cannot record the result; the run will be taken up again");
        stop.run_until_cancelled(tokio::time::sleep(30 * POLL)).await;
    }
}
