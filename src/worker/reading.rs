//! What plans, checks and scans have in common: they change nothing, so they can be stopped and done again.

use jiff::SignedDuration;
use tokio_util::sync::CancellationToken;

use super::{credentials::RunCredentials, log, record};
use crate::{
    app::{App, Reservation},
    artifacts::LogPart,
    domain::{
        decide::{Retry, SubjectTx},
        records::Claim,
    },
    engine::Workdir,
    fault::{Failure, Fault},
};

/// Waits for the run's turn in `workdir`. If it is stopped first, the run is given back and the result is `None`.
pub async fn reserve(
    app: &App,
    claim: &Claim,
    workdir: Workdir,
    stop: &CancellationToken,
) -> Result<Option<Reservation>, Fault> {
    let retry = match stop.run_until_cancelled(app.reservations.reserve(workdir)).await {
        Some(Ok(folder)) => return Ok(Some(folder)),
        Some(Err(error)) => Retry::AfterOutage(format!("cannot make the run's folder: {error}")),
        None => Retry::Now,
    };
    record(app, claim, |tx| tx.queue_tx.requeue(claim, retry.clone())).await.map(|()| None)
}

/// An error of `work` is an outage, after which the run gets another turn. Box a large future first: each layer here
/// holds a copy of it, and those would overflow the stack.
pub async fn execute<T>(
    app: &App,
    claim: &Claim,
    credentials: &RunCredentials<'_>,
    stop: &CancellationToken,
    work: impl Future<Output = Result<T, Fault>>,
    finish: impl Fn(&mut SubjectTx, &T),
) -> Result<(), Fault> {
    let turn = async {
        let outcome = stop.run_until_cancelled(work).await;
        tracing::info!(stopped = outcome.is_none(), "a run has ended");
        record(app, claim, |tx| match &outcome {
            Some(Ok(result)) => finish(tx, result),
            Some(Err(outage)) => tx.queue_tx.requeue(claim, Retry::AfterOutage(outage.to_string())),
            None => tx.queue_tx.requeue(claim, Retry::Now),
        })
        .await
    };
    log::following(app, claim, LogPart::Plan, credentials.workdir, turn).await
}

/// The outer error is an outage, and the inner one a failure to show.
pub async fn in_time<T>(
    app: &App,
    what: &str,
    step: impl Future<Output = Result<T, Failure>>,
) -> Result<Result<T, String>, Fault> {
    let limit = app.server.plan_timeout;
    match tokio::time::timeout(limit, step).await {
        Ok(Ok(done)) => Ok(Ok(done)),
        Ok(Err(Failure::User(text) | Failure::Fault(Fault::Broken(text)))) => Ok(Err(text)),
        Ok(Err(Failure::Fault(outage))) => Err(outage),
        Err(_) => Ok(Err(format!(
            "The {what} was stopped after {:#}. Split the root, or raise the server's --plan-timeout.",
            SignedDuration::try_from(limit).unwrap_or(SignedDuration::MAX)
        ))),
    }
}
