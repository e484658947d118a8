//! `plangate server`: start, serve, and stop without losing anything.

use std::{io::IsTerminal, sync::Arc, time::Duration};

use anyhow::Context;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinHandle,
};
use tokio_util::sync::CancellationToken;
use tracing::Level;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    app::{App, reload_rules},
    config::{LogFormat, ServerFlags},
    domain::terraform::EngineRequirement,
    handlers, http, worker,
};

/// How long shutdown waits for the outbox to be sent. Anything left is sent after the next start.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(15);
/// How long shutdown waits for runs that are no applies.
const REQUEUE_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn serve(flags: &ServerFlags) -> anyhow::Result<()> {
    start_logging(flags);
    make_undumpable()?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let hangup = signal(SignalKind::hangup())?;
    let app = Arc::new(App::start(flags).await?);
    let engine = app.engine_tools.engines.get(&EngineRequirement::default()).await.map_err(anyhow::Error::msg)?;
    app.workdirs.startup_warning().inspect(|warning| tracing::warn!("{warning}"));
    let listener = http::Listener::bind(&flags.http).await?;
    let metrics_listener = http::Listener::bind_for_metrics(&flags.http).await?;
    let metrics_address = metrics_listener.as_ref().map(http::Listener::address).transpose()?;
    app.store.check_audit_trail().await?;
    app.leases.register().await?;
    if app.store.record_rules().await? {
        app.store.resync_open_subjects(|_| true).await?;
    }
    worker::recover_folders(&app.workdirs, &app.reservations).await?;
    if app.server.profile.role.handles_events() && !app.web.has_admins() && app.store.queue().await?.stop.is_some() {
        tracing::warn!(
            "all applies are stopped, and nobody can resume them: give --web-basic-auth, or sign-in with --web-admins"
        );
    }
    let webhook_url = flags.http.webhook_url();
    let metrics_address = metrics_address.map(tracing::field::display);
    tracing::info!(address = %listener.address()?, metrics_address, webhook_url, engine = %engine.version, pool_size = app.server.pool_size, "listening");

    let stop_workers = app.server.shutdown.clone();
    let stop_syncs = CancellationToken::new();
    tokio::spawn(listener.serve(http::router(app.clone(), flags.http.api_secret())));
    if let Some(listener) = metrics_listener {
        tokio::spawn(listener.serve(http::metrics_router(app.clone())));
    }
    worker::skip_used_ids(app.store.clone(), app.artifacts.clone()).await;
    let timers = tokio::spawn(worker::run_timers(app.clone()));

    let mut workers = tokio::spawn(worker::run_workers(app.clone()));
    let mut syncs = tokio::spawn(handle_events(app.clone(), stop_syncs.clone()));
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        never = reload_rules(&app, flags, hangup) => match never {},
        failed = &mut workers => return failed.context("the workers have stopped"),
        failed = &mut syncs => return failed.context("the handlers have stopped"),
    }

    // The listener keeps storing webhooks until the process exits, because the forge does not send them again.
    tracing::info!("stopping once the running applies have finished");
    stop_workers.cancel();
    finish_runs(&app, workers).await?;
    stop_syncs.cancel();
    let flush = async {
        syncs.await?;
        timers.abort();
        anyhow::Ok(app.store.sign_off(&app.server.id).await?)
    };
    if !matches!(tokio::time::timeout(FLUSH_TIMEOUT, flush).await, Ok(Ok(()))) {
        tracing::warn!("some comments may be unsent, and will go out from another server or after the next start");
    }
    _ = tokio::time::timeout(FLUSH_TIMEOUT, app.reservations.finish_cleanups()).await;
    Ok(())
}

/// Waits until each apply has ended and its result is stored. The other runs only have to be put back into the queue,
/// which the next server does too, so they do not wait for a database that is away.
async fn finish_runs(app: &App, mut workers: JoinHandle<()>) -> anyhow::Result<()> {
    loop {
        match tokio::time::timeout(REQUEUE_TIMEOUT, &mut workers).await {
            Ok(ended) => return Ok(ended?),
            Err(_) if app.reservations.has_applies() => {}
            Err(_) => {
                workers.abort();
                return Ok(());
            }
        }
    }
}

async fn handle_events(app: Arc<App>, shutdown: CancellationToken) {
    if !app.server.profile.role.handles_events() {
        return shutdown.cancelled().await;
    }
    tokio::spawn(worker::run_background_jobs(app.clone()));
    handlers::sync_subjects(app, shutdown).await;
}

fn start_logging(flags: &ServerFlags) {
    // Libraries are limited to warnings, because at lower levels they log requests and queries.
    let filter = Targets::new().with_default(flags.log_level.min(Level::WARN)).with_target("plangate", flags.log_level);
    let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    let layer = match flags.log_format {
        LogFormat::Json => layer.json().flatten_event(true).with_span_list(false).boxed(),
        LogFormat::Text => layer.with_ansi(std::io::stderr().is_terminal()).boxed(),
    };
    tracing_subscriber::registry().with(layer).with(filter).init();
}

/// Child processes run as the same user, and could otherwise read the server's environment from `/proc`.
fn make_undumpable() -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable)?;
    Ok(())
}
