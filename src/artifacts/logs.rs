//! A run's log, as chunks that are stored while it runs. The chunks' names sort in the order of their text.

use std::io::{Read, Write};

use futures_util::TryStreamExt;
use jiff::SignedDuration;
use object_store::{ObjectStoreExt, path::Path as Name};

use super::{
    ArtifactStore,
    encryption::{Decryptor, Encryptor},
};
use crate::{
    domain::base::{AttemptId, RunId},
    fault::Fault,
};

pub(super) const FOLDER: &str = "logs";
pub(super) const LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);

/// The log files that one attempt can write, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogPart {
    Plan,
    /// The text that is shown while an apply runs.
    Apply,
    /// Everything that the apply has printed, redacted once it has ended.
    ApplyOutput,
    /// Text that could not be redacted, which only an operator may read.
    Withheld,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogChunk {
    pub attempt: AttemptId,
    pub part: LogPart,
    /// The offset in the attempt's file at which the chunk ends.
    pub end: u64,
}

impl std::fmt::Display for LogChunk {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:012}-{}-{:012}", self.attempt.0, self.part as u8, self.end)
    }
}

impl LogChunk {
    pub fn parse(name: &str) -> Option<Self> {
        let [attempt, part, end] = name.split('-').collect::<Vec<_>>()[..] else { return None };
        let part = *[LogPart::Plan, LogPart::Apply, LogPart::ApplyOutput, LogPart::Withheld]
            .get(part.parse::<usize>().ok()?)?;
        Some(Self { attempt: AttemptId(attempt.parse().ok()?), part, end: end.parse().ok()? })
    }
}

impl ArtifactStore {
    pub async fn add_to_log(&self, run: RunId, chunk: LogChunk, text: &str) -> Result<(), Fault> {
        let name = name_of(run, chunk);
        let mut encryptor = Encryptor::new(self.keys.current(), name.as_ref(), Vec::new())?;
        encryptor.write_all(text.as_bytes())?;
        self.bucket.put(&name, encryptor.finish()?.into()).await?;
        Ok(())
    }

    /// The redacted chunks of a run's log, in order.
    pub async fn log_chunks(&self, run: RunId, after: Option<LogChunk>) -> Result<Vec<LogChunk>, Fault> {
        Ok(self.all_log_chunks(run, after).await?.into_iter().filter(|chunk| chunk.part != LogPart::Withheld).collect())
    }

    pub async fn withheld_log_chunks(&self, run: RunId) -> Result<Vec<LogChunk>, Fault> {
        Ok(self.all_log_chunks(run, None).await?.into_iter().filter(|chunk| chunk.part == LogPart::Withheld).collect())
    }

    async fn all_log_chunks(&self, run: RunId, after: Option<LogChunk>) -> Result<Vec<LogChunk>, Fault> {
        let folder = Name::from(format!("{FOLDER}/{run}"));
        let files = match after {
            Some(chunk) => self.bucket.list_with_offset(Some(&folder), &name_of(run, chunk)),
            None => self.bucket.list(Some(&folder)),
        };
        let files: Vec<_> = files.try_collect().await?;
        let mut chunks: Vec<_> = files.iter().filter_map(|file| LogChunk::parse(file.location.filename()?)).collect();
        chunks.sort();
        Ok(chunks)
    }

    pub async fn read_log(&self, run: RunId, chunk: LogChunk) -> Result<String, Fault> {
        let name = name_of(run, chunk);
        let mut text = String::new();
        let encrypted = self.bucket.get(&name).await?.bytes().await?;
        Decryptor::new(&self.keys, name.as_ref(), &encrypted[..])?.read_to_string(&mut text)?;
        Ok(text)
    }
}

fn name_of(run: RunId, chunk: LogChunk) -> Name {
    format!("{FOLDER}/{run}/{chunk}").into()
}
