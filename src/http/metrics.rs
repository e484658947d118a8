//! `GET /metrics`. The route needs no credentials, so on the port that the forge can reach it gives only totals.

use std::sync::Arc;

use axum::{extract::State, response::IntoResponse};
use http::{StatusCode, header::CONTENT_TYPE};
use jiff::Timestamp;
use strum::VariantArray;

use crate::{
    app::{
        App,
        metrics::{self, Detail, Gauges, seconds_since},
    },
    domain::{
        base::{Stage, SubjectId},
        records::{DriftMonitor, InventoryStatus, Queue, Run, StallKind},
        rules::ServerConfig,
    },
    fault::Fault,
    store::Store,
};

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub async fn totals(State(app): State<Arc<App>>) -> impl IntoResponse {
    scrape(app, Detail::Totals).await
}

pub async fn full(State(app): State<Arc<App>>) -> impl IntoResponse {
    scrape(app, Detail::Full).await
}

async fn scrape(app: Arc<App>, detail: Detail) -> Result<impl IntoResponse, StatusCode> {
    let mut gauges = Gauges::new(detail);
    let is_up = super::with_db_timeout(read_database(&app.store, &app.config.current(), &mut gauges)).await.is_ok();
    gauges.add_one("database_up", "1 if the database answered this server during the scrape", u8::from(is_up).into());
    let limits = app.forges.all().filter_map(|forge| {
        Some((vec![("forge", forge.account().host().to_owned())], forge.rate_limit_remaining()? as f64))
    });
    gauges.add_lowest("forge_rate_limit_remaining", "API calls left, as the forge last told this server", limits);
    let text = app.metrics.encode(&gauges).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], text))
}

async fn read_database(store: &Store, config: &ServerConfig, gauges: &mut Gauges) -> Result<(), Fault> {
    let (queue, inbox, outbox) = tokio::try_join!(store.queue(), store.inbox_backlog(), store.outbox_backlog())?;
    add_queue(gauges, &queue, config);
    let stalls = store.stalls(Timestamp::now()).await?;
    let of_kind = |kind: &StallKind| {
        (
            vec![("kind", <&str>::from(kind).to_owned())],
            stalls.iter().filter(|stall| stall.kind == *kind).count() as f64,
        )
    };
    gauges.add("stalls", "Pull requests and repositories whose work is stuck", StallKind::VARIANTS.iter().map(of_kind));
    add_roots(gauges, &store.count_roots().await?, config);
    add_drift(gauges, &store.drift_monitors().await?);
    for (name, what, backlog) in [("inbox", "events to handle", inbox), ("outbox", "comments to send", outbox)] {
        gauges.add_one(&format!("{name}_depth"), &format!("The number of {what}"), backlog.size as f64);
        gauges.add_one(
            &format!("{name}_lag_seconds"),
            &format!("The age of the oldest of the {what}"),
            backlog.since.map_or(0.0, seconds_since),
        );
    }
    Ok(())
}

fn add_queue(gauges: &mut Gauges, queue: &Queue, config: &ServerConfig) {
    let one = |run: &Run| (metrics::run_labels(&config.rules(&run.subject().repo, &run.root), run.job.stage()), 1.0);
    let (running, waiting): (Vec<_>, Vec<_>) = queue.runs.values().partition(|run| run.lease().is_some());
    let oldest = waiting.iter().map(|run| run.request.at).min();
    // These zeros make an idle server report 0 instead of no data.
    let names = config.environments().map(|environment| environment.name.as_str()).chain([""]);
    let zeros: Vec<_> = names
        .flat_map(|name| [Stage::Plan, Stage::Apply].map(|stage| (metrics::stage_labels(name, stage), 0.0)))
        .collect();
    gauges.add("queue_depth", "Plans and applies that wait", waiting.into_iter().map(one).chain(zeros.clone()));
    gauges.add("runs_running", "Plans and applies under way", running.into_iter().map(one).chain(zeros));
    gauges.add_one(
        "queue_oldest_seconds",
        "How long the oldest waiting run has waited",
        oldest.map_or(0.0, seconds_since),
    );
    gauges.add_one("holds", "States that a pull request has applied to and not yet merged", queue.holds.len() as f64);
    gauges.add_one("pauses", "Interrupted applies that wait for /resume", queue.pauses.len() as f64);
}

/// `counted` has the number of roots for each environment and status.
fn add_roots(gauges: &mut Gauges, counted: &[(String, String, i64)], config: &ServerConfig) {
    let roots = |environment: &str, status: &str, count: i64| {
        ([metrics::environment_labels(environment), vec![("status", status.to_owned())]].concat(), count as f64)
    };
    let names = config
        .environments()
        .map(|environment| environment.name.as_str())
        .chain(counted.iter().map(|(name, ..)| name.as_str()))
        .chain([""]);
    let zeros: Vec<_> = names
        .flat_map(|name| InventoryStatus::VARIANTS.iter().map(move |status| roots(name, status.into(), 0)))
        .collect();
    gauges.add(
        "roots",
        "Roots in the inventory",
        counted.iter().map(|(name, status, count)| roots(name, status, *count)).chain(zeros),
    );
}

fn add_drift(gauges: &mut Gauges, monitors: &[(SubjectId, DriftMonitor)]) {
    let of_each = |count: fn(&DriftMonitor) -> usize| {
        monitors
            .iter()
            .map(move |(_, monitor)| (metrics::environment_labels(monitor.environment.as_str()), count(monitor) as f64))
    };
    gauges.add("drifted_roots", "Roots with drift at their last scan", of_each(DriftMonitor::drifted));
    gauges.add(
        "drift_scan_failures",
        "Roots or whole environments that the last scan could not check",
        of_each(|monitor| monitor.findings.len() - monitor.drifted() + monitor.unplannable.iter().count()),
    );
}
