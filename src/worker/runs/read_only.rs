//! What plans, checks and drift scans share. They change nothing, so they can be stopped and repeated.

use jiff::SignedDuration;
use tokio_util::sync::CancellationToken;

use super::{Runner, context::RunContext, log};
use crate::{
    artifacts::LogPart,
    domain::{
        decide::{Retry, SubjectTx},
        records::Claim,
    },
    engine::Workdir,
    fault::{Failure, Fault},
    lookup::Reservation,
    system::disk,
};

impl Runner {
    /// Waits for the sole use of `workdir`. If the run is stopped first, or the folder cannot be made, this puts the
    /// run back into the queue and returns `None`.
    pub(super) async fn reserve_or_requeue(
        &self,
        claim: &Claim,
        workdir: Workdir,
        stop: &CancellationToken,
    ) -> Result<Option<Reservation>, Fault> {
        let retry = match stop.run_until_cancelled(self.reservations.reserve(workdir)).await {
            Some(Ok(folder)) => return Ok(Some(folder)),
            Some(Err(outage)) => Retry::AfterOutage(outage.to_string()),
            None => Retry::Now,
        };
        self.record(claim, |tx| tx.queue_tx.requeue(claim, retry.clone())).await.map(|()| None)
    }

    /// Runs `work` while its log is stored, and records its result with `finish`. An error of `work` is an outage,
    /// after which the run gets another attempt.
    ///
    /// Box a large future first: each layer here holds a copy of it, and those copies would overflow the stack.
    pub(super) async fn run_and_record<T>(
        &self,
        context: &RunContext<'_>,
        stop: &CancellationToken,
        work: impl Future<Output = Result<T, Fault>>,
        finish: impl Fn(&mut SubjectTx, &T),
    ) -> Result<(), Fault> {
        let claim = context.claim;
        let attempt = async {
            let outcome = stop.run_until_cancelled(work).await;
            tracing::info!(stopped = outcome.is_none(), "a run has ended");
            self.record(claim, |tx| match &outcome {
                Some(Ok(result)) => finish(tx, result),
                Some(Err(outage)) => tx.queue_tx.requeue(claim, Retry::AfterOutage(outage.to_string())),
                None => tx.queue_tx.requeue(claim, Retry::Now),
            })
            .await
        };
        log::store_during(&self.artifacts, context, LogPart::Plan, attempt).await
    }

    /// Limits `step` to `--plan-timeout`. The only fault that this returns is an outage: every other error is text for
    /// the user, in which `step_name` is "plan" or "check".
    pub(super) async fn with_timeout<T>(
        &self,
        workdir: &Workdir,
        step_name: &str,
        step: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        match tokio::time::timeout(self.timeout, step).await {
            Ok(result) => result.map_err(|failure| blame_the_disk(workdir, failure.show_if_broken())),
            Err(_) => Err(Failure::User(format!(
                "The {step_name} was stopped after {:#}. Split the root, or raise the server's --plan-timeout.",
                SignedDuration::try_from(self.timeout).unwrap_or(SignedDuration::MAX)
            ))),
        }
    }
}

/// Makes an outage of a failure that a full disk or a deleted folder has caused, so that the run is tried again.
pub(super) fn blame_the_disk(workdir: &Workdir, failure: Failure) -> Failure {
    match failure {
        Failure::User(_) if !workdir.path().exists() => {
            Fault::outage("the run's folder was deleted on the server").into()
        }
        Failure::User(text) if disk::explains_failure(workdir.path(), &text) => {
            Fault::outage("the server's disk is full").into()
        }
        other => other,
    }
}
