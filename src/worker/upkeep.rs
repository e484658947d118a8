//! What a server does on a timer: prove that it lives, take over from those that do not, make up for lost
//! webhooks, and let artifacts and providers expire.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use jiff::Timestamp;

use crate::{
    app::App,
    domain::queue::Phase,
    fault::{Fault, blocking},
    store::Receipt,
};

const HEARTBEAT: Duration = Duration::from_secs(10);
const LEASE: Duration = Duration::from_secs(60);
const REPAIR: Duration = Duration::from_secs(60);
const SWEEP: Duration = Duration::from_secs(3600);

/// To be done before any work is claimed.
pub async fn report_for_duty(app: &App) -> Result<(), Fault> {
    app.store.beat(&app.server.id, Timestamp::now()).await?;
    let applying = app.store.queue().await?.runs.into_values().filter_map(|run| match run.phase {
        Phase::Applying { plan, .. } => Some(plan.id),
        _ => None,
    });
    Ok(app.workdirs.clear_except(&applying.collect()).await?)
}

pub async fn keep_up(app: Arc<App>) {
    tokio::join!(watch_servers(&app), repair(&app), sweep(&app));
}

async fn watch_servers(app: &App) {
    // After an outage of the database every server looks dead, so each judges only once it has been heard for a lease.
    let mut heard_since = Instant::now();
    loop {
        tokio::time::sleep(HEARTBEAT).await;
        let started = Instant::now();
        let beat = app.store.beat(&app.server.id, Timestamp::now()).await;
        if beat.is_err() || started.elapsed() > HEARTBEAT {
            heard_since = Instant::now();
        }
        let judged = if heard_since.elapsed() >= LEASE { reclaim_from_the_dead(app).await } else { beat };
        if let Err(fault) = judged {
            tracing::warn!(%fault, "cannot renew or check leases");
        }
    }
}

async fn reclaim_from_the_dead(app: &App) -> Result<(), Fault> {
    let queue = app.store.queue().await?;
    let alive = app.store.forget_servers(Timestamp::now().checked_sub(LEASE).map_err(Fault::broken)?).await?;
    let abandoned = queue.runs.values().filter(|run| run.lease().is_some_and(|lease| !alive.contains(&lease.server)));
    for claim in abandoned.filter_map(|run| run.claim()) {
        tracing::warn!(run = %claim.run.id, "taking over from a server that is gone");
        app.store.with_desk(claim.run.pull(), Receipt::None, |desk| desk.reclaim(&claim)).await?;
    }
    Ok(())
}

async fn repair(app: &App) {
    let pass = async || {
        for pull in app.store.queue().await?.pulls_to_watch() {
            app.store.revisit(pull).await?;
        }
        Ok::<_, Fault>(())
    };
    loop {
        if let Err(fault) = pass().await {
            tracing::warn!(%fault, "cannot look for lost webhooks");
        }
        tokio::time::sleep(REPAIR).await;
    }
}

async fn sweep(app: &App) {
    loop {
        if let Err(error) = app.vault.remove_expired(SystemTime::now()).await {
            tracing::warn!(%error, "cannot remove expired artifacts");
        }
        if let Some(store) = app.toolbox.providers.clone()
            && let Err(error) = blocking(move || store.remove_unused(SystemTime::now())).await
        {
            tracing::warn!(%error, "cannot remove unused providers");
        }
        tokio::time::sleep(SWEEP).await;
    }
}
