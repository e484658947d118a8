//! Running errands: notifications and post-workflow hooks. Each runs at least once, and holds nothing else up.

use std::{collections::HashMap, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::task::{self, JoinSet};

use crate::{
    app::App,
    domain::records::{BackgroundJob, PostHookInput},
    fault::{Fault, persist},
    git::Reuse,
    handlers::hooks,
    render,
    store::{ClaimedJob, Work},
};

const POLL: Duration = Duration::from_secs(1);
const AT_ONCE: usize = 4;
/// With the pauses between them, about five hours.
const ATTEMPTS: i64 = 20;

pub async fn run_background_jobs(app: Arc<App>) {
    let (mut tasks, mut busy) = (JoinSet::new(), HashMap::<task::Id, String>::new());
    while !app.server.shutdown.is_cancelled() {
        // The heartbeat reports an outage of the database.
        for id in app.store.due_background_jobs(&app.server.id, Timestamp::now(), 2 * AT_ONCE).await.unwrap_or_default()
        {
            if busy.len() < AT_ONCE
                && !busy.values().any(|busy| *busy == id)
                && let Ok(Some(assignment)) = app.store.claim_background_job(id.clone(), &app.server.id).await
            {
                busy.insert(tasks.spawn(attempt(app.clone(), assignment)).id(), id);
            }
        }
        tokio::select! {
                () = app.store.wait_for(Work::BackgroundJobs) => {}
                () = tokio::time::sleep(POLL) => {}
                Some(ended) = tasks.join_next_with_id() => {
         busy.remove(&ended.as_ref().map_or_else(task::JoinError::id, |(id, ())| *id));
        }
                }
    }
    tasks.join_all().await;
}

async fn attempt(app: Arc<App>, ClaimedJob { id, job, attempts }: ClaimedJob) {
    let result = match job {
        _ if attempts > ATTEMPTS => Err(Fault::broken("every attempt has failed")),
        Ok(BackgroundJob::Notify { target, notice }) => match app.forges.of(&notice.pull.id.repo) {
            Ok(forge) => app.notifier.notify(&target, render::apply_notification(&notice, forge.account())).await,
            Err(fault) => Err(fault),
        },
        Ok(BackgroundJob::NotifyOfDrift { target, pull, monitor }) => {
            app.notifier.notify(&target, render::drift_notification(&pull, &monitor)).await
        }
        Ok(BackgroundJob::PostHooks(input)) => run_post_hooks(&app, &input).await,
        Err(fault) => Err(fault),
    };
    let again_at = match result {
        Ok(()) => None,
        Err(Fault::Broken(cause)) => {
            tracing::error!(cause, "a notification or post-workflow hook is given up");
            None
        }
        Err(Fault::Outage { cause, retry_after }) => {
            let pause = retry_after.unwrap_or(Duration::from_secs(1 << attempts.clamp(1, 11)));
            tracing::warn!(cause, ?pause, "a notification or post-workflow hook will be tried again");
            Timestamp::now().checked_add(pause).ok()
        }
    };
    if let Err(fault) = persist(|| app.store.finish_background_job(&id, again_at)).await {
        tracing::error!(%fault, "cannot record the end of an errand");
    }
}

async fn run_post_hooks(app: &App, input: &PostHookInput) -> Result<(), Fault> {
    let folder = app.temporary_folder().await?;
    let workdir = &folder.workdir;
    app.check_out(&input.pull, &input.source, workdir, &workdir.checkout(), Reuse::Allowed).await?;
    let ran = hooks::run_after(app, input, workdir).await;
    folder.release().await;
    ran?.map_err(Fault::Broken)
}
