//! Runs background jobs: notifications, post-workflow hooks, and work for the inventory.
//! Each runs at least once, and delays no other work.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::task::{self, JoinSet};

use crate::{
    app::App,
    domain::{base::Repo, decide::TaskLimits, records::BackgroundJob},
    fault::{Failure, Fault, retry_outages},
    forge::Forges,
    lookup::{Hooks, TreeFetcher},
    notify::Notifier,
    render,
    store::{ClaimedJob, Store, Work},
};

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const LIMITS: TaskLimits = TaskLimits { per_repo: 4, total: 8 };
/// With the pauses between them, this many attempts take about five hours.
const MAX_ATTEMPTS: i64 = 20;

pub struct JobRunner {
    pub store: Arc<Store>,
    pub forges: Arc<Forges>,
    pub hooks: Arc<Hooks>,
    pub fetcher: Arc<TreeFetcher>,
    pub notifier: Notifier,
}

/// Claims and runs the jobs that are due, until the server shuts down.
pub async fn run_background_jobs(app: Arc<App>) {
    let App { store, server, jobs, .. } = &*app;
    let mut tasks = JoinSet::new();
    let mut running = HashMap::<task::Id, (String, Option<Repo>)>::new();
    while !server.shutdown.is_cancelled() {
        // An error is not logged here, because the heartbeat reports an outage of the database.
        let due = store.due_background_jobs(&server.id, Timestamp::now()).await;
        for (id, repo) in due.unwrap_or_default() {
            if LIMITS.admit(repo.as_ref(), running.values().map(|(_, repo)| repo.as_ref()))
                && !running.values().any(|(running, _)| *running == id)
                && let Ok(Some(claimed)) = store.claim_background_job(id.clone(), &server.id).await
            {
                running.insert(tasks.spawn(jobs.clone().attempt(claimed)).id(), (id, repo));
            }
        }
        tokio::select! {
            () = store.wait_for(Work::BackgroundJobs) => {}
            () = tokio::time::sleep(POLL_INTERVAL) => {}
            Some(ended) = tasks.join_next_with_id() => {
                running.remove(&ended.as_ref().map_or_else(task::JoinError::id, |(id, ())| *id));
            }
        }
    }
    tasks.join_all().await;
}

impl JobRunner {
    /// Runs the job once, and then removes it or schedules its next attempt.
    async fn attempt(self: Arc<Self>, ClaimedJob { id, job, attempts }: ClaimedJob) {
        let kind = job.as_ref().map_or("unreadable", <&str>::from);
        let result = match job {
            _ if attempts > MAX_ATTEMPTS => Err(Fault::broken("every attempt has failed")),
            Ok(job) => self.run(job).await,
            Err(fault) => Err(fault),
        };
        let retry_at = match result {
            Ok(()) => None,
            Err(Fault::Broken(cause)) => {
                tracing::error!(cause, kind, "a background job is given up");
                None
            }
            Err(Fault::Outage { cause, retry_after }) => {
                let pause = retry_after.unwrap_or(Duration::from_secs(1 << attempts.clamp(1, 11)));
                tracing::warn!(cause, ?pause, kind, "a background job will be tried again");
                Timestamp::now().checked_add(pause).ok()
            }
        };
        if let Err(fault) = retry_outages(|| self.store.finish_background_job(&id, retry_at)).await {
            tracing::error!(%fault, "cannot record the end of a background job");
        }
    }

    async fn run(&self, job: BackgroundJob) -> Result<(), Fault> {
        match job {
            BackgroundJob::Notify { target, mut notice } => {
                let account = self.forges.of(&notice.pull.id.repo)?.account();
                notice.pull = self.forges.repo_names.in_current_repo(&notice.pull);
                self.notifier.notify(&target, render::apply_notification(&notice, account)).await
            }
            BackgroundJob::NotifyOfDrift { target, pull, monitor } => {
                let pull = self.forges.repo_names.in_current_repo(&pull);
                self.notifier.notify(&target, render::drift_notification(&pull, &monitor)).await
            }
            BackgroundJob::FollowBranch(push) => Box::pin(self.fetcher.follow_push(&push)).await,
            BackgroundJob::FillInventory => Box::pin(self.fetcher.fill_inventory()).await,
            BackgroundJob::PostHooks(input) => self.hooks.run_post_hooks(&input).await.map_err(Failure::into_fault),
        }
    }
}
