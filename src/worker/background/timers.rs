//! The loops that run for as long as the server does, such as making up for lost webhooks and removing expired data.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use jiff::Timestamp;

use super::drift_schedules::request_scheduled_scans;
use crate::{
    app::App,
    domain::{base::Repo, pull::StatusKind, records::Interest},
    fault::{Fault, blocking},
    store::Store,
};

const RESYNC_INTERVAL: Duration = Duration::from_secs(60);
const PIPELINE_INTERVAL: Duration = Duration::from_secs(15 * 60);
const RENAME_INTERVAL: Duration = Duration::from_secs(1);
const CLEANUP_INTERVAL: Duration = Duration::from_secs(3600);

pub async fn run_timers(app: Arc<App>) {
    let event_timers = async {
        if app.server.profile.role.handles_events() {
            warn_on_error("have older pull requests follow their bases", app.store.record_missing_interests().await);

            warn_on_error("give the inventory the environments of repos.yaml", app.store.update_environments().await);
            tokio::join!(
                app.poller.clone().run(),
                resync_waiting_requests(&app.store),
                follow_pipelines(&app),
                request_scheduled_scans(&app.config, &app.forges, &app.store)
            );
        }
    };
    tokio::join!(
        app.store.listen(),
        app.leases.renew_and_reclaim(),
        follow_renames(&app.store),
        event_timers,
        remove_expired_data(&app)
    );
}

/// Another replica may have learned of a rename. An outage of the database is for the heartbeat to report.
async fn follow_renames(store: &Store) {
    loop {
        tokio::time::sleep(RENAME_INTERVAL).await;
        _ = store.load_repo_names().await;
    }
}

async fn resync_waiting_requests(store: &Store) {
    let request_all = async || {
        for id in store.queue().await?.waiting_api_requests() {
            store.request_resync(id).await?;
        }
        store.announce(&Interest::Minute).await
    };
    loop {
        warn_on_error("look at the API requests and the standing requests that wait", request_all().await);
        tokio::time::sleep(RESYNC_INTERVAL).await;
    }
}

/// A new pipeline lacks the statuses until they follow it, and no poll shows one whose webhook was lost.
async fn follow_pipelines(app: &App) {
    let has_pipelines = |repo: &Repo| app.config.current().forge_of(repo).statuses == StatusKind::PipelineJob;
    loop {
        warn_on_error("look for new pipelines", app.store.resync_open_subjects(has_pipelines).await);
        tokio::time::sleep(PIPELINE_INTERVAL).await;
    }
}

async fn remove_expired_data(app: &App) {
    let App { checkouts, artifacts, store, engine_tools, .. } = app;
    loop {
        checkouts.tree_cache.forget_trees();
        warn_on_error("remove unused checkouts", checkouts.pool.clone().remove_unused(Instant::now()).await);
        warn_on_error("clean up the mirrors", checkouts.mirrors.tidy(SystemTime::now()).await);
        warn_on_error("remove expired artifacts", artifacts.remove_expired(Timestamp::now()).await);
        warn_on_error("move rescued states to the current key", artifacts.reencrypt_states().await);
        warn_on_error("check the end of the audit trail", store.check_audit_trail().await);
        warn_on_error("remove old records", store.remove_old_records(Timestamp::now()).await);
        if let Some(providers) = engine_tools.providers.clone() {
            let removed = blocking(move || Ok(providers.remove_unused(SystemTime::now())?)).await;
            warn_on_error("remove unused providers", removed);
        }
        tokio::time::sleep(CLEANUP_INTERVAL).await;
    }
}

fn warn_on_error(action: &str, result: Result<(), Fault>) {
    if let Err(fault) = result {
        tracing::warn!(%fault, "cannot {action}");
    }
}
