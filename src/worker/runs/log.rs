//! Stores a run's log while it is written, so that any replica can show it.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::context::RunContext;
use crate::{
    artifacts::{ArtifactStore, LogChunk, LogPart},
    domain::records::Claim,
    engine::{LogState, LogTail, Workdir},
    fault::Fault,
};

const STORE_INTERVAL: Duration = Duration::from_secs(1);

struct LogUpload<'a> {
    artifacts: &'a ArtifactStore,
    claim: &'a Claim,
    part: LogPart,
    tail: LogTail,
    /// Output that has been read and not yet stored.
    pending: Option<String>,
}

/// Stores `part` as it grows, and the parts that are written last once `work` has ended. A log that cannot be stored
/// stops nothing.
pub async fn store_during<T>(
    artifacts: &ArtifactStore,
    context: &RunContext<'_>,
    part: LogPart,
    work: impl Future<Output = T>,
) -> T {
    let RunContext { claim, workdir, .. } = *context;
    let ended = CancellationToken::new();
    let work = async {
        let _cancels = ended.drop_guard_ref();
        work.await
    };
    let follow = async {
        let mut log = LogUpload::new(artifacts, claim, part, workdir);
        log.resume().await;
        while ended.run_until_cancelled(tokio::time::sleep(STORE_INTERVAL)).await.is_some() {
            // Output that cannot be stored now stays pending for the next interval.
            let _ = log.store_new_output(LogState::Growing).await;
        }
        log.store_new_output(LogState::Complete).await?;
        for part in [LogPart::ApplyOutput, LogPart::Withheld] {
            LogUpload::new(artifacts, claim, part, workdir).store_new_output(LogState::Complete).await?;
        }
        Ok::<_, Fault>(())
    };
    let (result, stored) = tokio::join!(work, follow);
    if let Err(fault) = stored {
        tracing::warn!(%fault, "cannot store all of the run's log");
    }
    result
}

impl<'a> LogUpload<'a> {
    fn new(artifacts: &'a ArtifactStore, claim: &'a Claim, part: LogPart, workdir: &Workdir) -> Self {
        Self { artifacts, claim, part, tail: LogTail::new(workdir, part), pending: None }
    }

    /// Skips the output that was stored before a restart. Only an apply outlives the server that began its log.
    async fn resume(&mut self) {
        if self.claim.run.has_started_applying() {
            let stored = self.artifacts.log_chunks(self.claim.run.id, Some(self.chunk())).await;
            self.tail.offset =
                stored.unwrap_or_default().iter().rfind(|chunk| chunk.part == self.part).map_or(0, |chunk| chunk.end);
        }
    }

    async fn store_new_output(&mut self, state: LogState) -> Result<(), Fault> {
        loop {
            if self.pending.is_none() {
                self.pending = self.tail.next(state)?;
            }
            let Some(text) = &self.pending else { return Ok(()) };
            self.artifacts.add_to_log(self.claim.run.id, self.chunk(), text).await?;
            self.pending = None;
        }
    }

    fn chunk(&self) -> LogChunk {
        LogChunk { attempt: self.claim.attempt, part: self.part, end: self.tail.offset }
    }
}
