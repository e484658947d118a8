//! Keeps this server's tasks in line with the queue: one task for each run that it holds.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use tokio::task::{self, JoinSet};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::{
    app::App,
    domain::{
        base::Serial,
        decide::{Capacity, QueueTx},
        records::{Claim, Job, Queue, Run, RunState},
    },
    engine::interrupt_apply,
    fault::Fault,
    store::{Acknowledgement, Work},
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);

struct Dispatcher {
    app: Arc<App>,
    tasks: JoinSet<()>,
    attempts: HashMap<task::Id, (Claim, CancellationToken)>,
    /// What the scheduler was last asked about, and when. Asking looks at every run, so it is not repeated at once.
    last_look: Option<(Arc<Queue>, Capacity, Instant)>,
}

/// Claims and carries out runs. A shutdown stops the claiming, and every attempt that has not begun to apply. This
/// returns once the applies have ended.
pub async fn run_workers(app: Arc<App>) {
    let shutdown = &app.server.shutdown;
    let mut dispatcher =
        Dispatcher { app: app.clone(), tasks: JoinSet::new(), attempts: HashMap::new(), last_look: None };
    for claim in app.workdirs.journaled_applies().unwrap_or_default() {
        dispatcher.spawn(claim);
    }
    while !(shutdown.is_cancelled() && dispatcher.attempts.is_empty()) {
        if let Err(fault) = dispatcher.dispatch().await {
            tracing::warn!(%fault, "cannot read the queue");
        }
        tokio::select! {
            () = app.store.wait_for(Work::Runs) => {}
            () = tokio::time::sleep(POLL_INTERVAL) => {}
            () = shutdown.cancelled(), if dispatcher.attempts.is_empty() => {}
            Some(ended) = dispatcher.tasks.join_next_with_id() => {
                dispatcher.attempts.remove(&ended.as_ref().map_or_else(task::JoinError::id, |(id, ())| *id));
                if ended.is_err() {
                    tokio::time::sleep(POLL_INTERVAL).await;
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
        let capacity = self.capacity();
        let is_as_before = |(known, had, at): &(Arc<Queue>, Capacity, Instant)| {
            Arc::ptr_eq(known, &queue) && *had == capacity && at.elapsed() < POLL_INTERVAL
        };
        if self.last_look.as_ref().is_some_and(is_as_before) {
            return Ok(());
        }
        self.last_look = Some((queue.clone(), capacity, Instant::now()));
        let dry_run = QueueTx::new(app.config.current(), Timestamp::now(), Queue::clone(&queue), Serial::default());
        if dry_run.has_work_to_claim(&app.server.profile.role, capacity) {
            for claim in app
                .store
                .with_queue(|queue_tx| queue_tx.claim(&app.server.id, &app.server.profile.role, capacity))
                .await?
            {
                let Run { request, root, job, .. } = &claim.run;
                app.metrics.count_wait(
                    &app.config.current().rules(&request.subject.repo, root),
                    job.stage(),
                    request.at,
                );
                self.spawn(claim);
            }
        }
        Ok(())
    }

    fn capacity(&self) -> Capacity {
        let size = if self.app.server.shutdown.is_cancelled() { 0 } else { self.app.server.pool_size };
        let applies = self.attempts.values().filter(|(claim, _)| claim.run.writes()).count();
        Capacity { plans: size.saturating_sub(self.attempts.len() - applies), applies: size.saturating_sub(applies) }
    }

    /// Stops the attempts that the queue no longer wants, and interrupts the applies that were cancelled.
    fn stop_unwanted(&self, queue: &Queue) {
        for (claim, stop) in self.attempts.values() {
            match queue.claimed_run(claim).map(|run| &run.run_state) {
                None | Some(RunState::Stopping(_)) => stop.cancel(),
                Some(RunState::Applying { plan, interrupt: true, .. }) => {
                    if let Some(Err(error)) = self.app.reservations.apply_folder(plan.id).as_ref().map(interrupt_apply)
                    {
                        tracing::warn!(%error, run = %claim.run.id, "cannot interrupt the apply");
                    }
                }
                Some(_) => {}
            }
        }
    }

    /// Resumes or requeues the runs that this server holds without a task for them, as after a restart.
    async fn adopt_orphans(&mut self, queue: &Queue) -> Result<(), Fault> {
        let app = self.app.clone();
        let ours = queue.runs.values().filter(|run| run.lease().is_some_and(|lease| lease.server == app.server.id));
        for claim in ours.filter_map(Run::claim) {
            if self.attempts.values().any(|(running, _)| running.attempt == claim.attempt) {
                continue;
            }
            if claim.run.has_started_applying() {
                self.spawn(claim);
            } else {
                app.store.with_subject(claim.run.subject(), Acknowledgement::None, |tx| tx.reclaim(&claim)).await?;
            }
        }
        Ok(())
    }

    fn spawn(&mut self, claim: Claim) {
        let stop = self.app.server.shutdown.child_token();
        let span =
            tracing::info_span!("run", id = %claim.run.id, pull = %claim.run.subject(), root = %claim.run.root.id);
        let task = self.tasks.spawn(execute(self.app.clone(), claim.clone(), stop.clone()).instrument(span));
        self.attempts.insert(task.id(), (claim, stop));
    }
}

async fn execute(app: Arc<App>, claim: Claim, stop: CancellationToken) {
    let App { runner, applier, .. } = &*app;
    let recorded = match (&claim.run.run_state, &claim.run.job) {
        (RunState::Applying { plan, .. }, _) => applier.await_result(&claim, plan, None).await,
        (_, Job::Apply(plan)) => applier.apply(&claim, plan, &stop).await,
        (_, Job::ForceUnlock(lock, _)) => runner.force_unlock(&claim, lock, &stop).await,
        (_, Job::CheckCode) => runner.check(&claim, None, &stop).await,
        (_, Job::CheckPlan(plan)) => runner.check(&claim, Some(plan), &stop).await,
        (_, Job::Scan) => runner.scan(&claim, &stop).await,
        (_, Job::Plan(args)) => runner.plan(&claim, args, &stop).await,
    };
    if let Err(fault) = recorded {
        tracing::error!(%fault, "cannot record the result; the run will be taken up again");
        stop.run_until_cancelled(tokio::time::sleep(30 * POLL_INTERVAL)).await;
    }
}
