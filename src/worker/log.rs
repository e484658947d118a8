//! Storing a run's log while it is written, so that any replica can show it.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::{
    app::App,
    artifacts::{LogChunk, LogPart},
    domain::records::Claim,
    engine::{LogState, LogTail, Workdir},
    fault::Fault,
};

const PACE: Duration = Duration::from_secs(1);

struct Log<'a> {
    app: &'a App,
    claim: &'a Claim,
    part: LogPart,
    tail: LogTail,
    /// Read and not yet stored.
    pending: Option<String>,
}

/// Stores `part` as it grows, and the parts that are written last once `work` has ended. A log that cannot be stored
/// stops nothing.
pub async fn following<T>(
    app: &App,
    claim: &Claim,
    part: LogPart,
    workdir: &Workdir,
    work: impl Future<Output = T>,
) -> T {
    let ended = CancellationToken::new();
    let work = async {
        let _cancels = ended.drop_guard_ref();
        work.await
    };
    let follow = async {
        let mut log = Log::new(app, claim, part, workdir);
        log.resume().await;
        while ended.run_until_cancelled(tokio::time::sleep(PACE)).await.is_some() {
            // What fails now is tried again with the next.
            let _ = log.store_news(LogState::Growing).await;
        }
        log.store_news(LogState::Complete).await?;
        for part in [LogPart::ApplyOutput, LogPart::Withheld] {
            Log::new(app, claim, part, workdir).store_news(LogState::Complete).await?;
        }
        Ok::<_, Fault>(())
    };
    let (result, stored) = tokio::join!(work, follow);
    if let Err(fault) = stored {
        tracing::warn!(%fault, "cannot store all of the run's log");
    }
    result
}

impl<'a> Log<'a> {
    fn new(app: &'a App, claim: &'a Claim, part: LogPart, workdir: &Workdir) -> Self {
        Self { app, claim, part, tail: LogTail::new(workdir, part), pending: None }
    }

    /// Only an apply outlives the server that began its log.
    async fn resume(&mut self) {
        if self.claim.run.has_started_applying() {
            let stored = self.app.artifacts.log_chunks(self.claim.run.id, Some(self.piece())).await;
            self.tail.offset =
                stored.unwrap_or_default().iter().rfind(|piece| piece.part == self.part).map_or(0, |piece| piece.end);
        }
    }

    async fn store_news(&mut self, state: LogState) -> Result<(), Fault> {
        loop {
            if self.pending.is_none() {
                self.pending = self.tail.next(state)?;
            }
            let Some(text) = &self.pending else { return Ok(()) };
            self.app.artifacts.add_to_log(self.claim.run.id, self.piece(), text).await?;
            self.pending = None;
        }
    }

    fn piece(&self) -> LogChunk {
        LogChunk { attempt: self.claim.attempt, part: self.part, end: self.tail.offset }
    }
}
