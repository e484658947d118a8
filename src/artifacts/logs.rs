//! A run's log, as pieces that are stored while it runs. Their names sort in the order of their text.

use std::io::{Read, Write};

use futures_util::TryStreamExt;
use jiff::SignedDuration;
use object_store::{ObjectStoreExt, path::Path as Name};

use super::{
    Vault,
    seal::{Opener, Sealer},
};
use crate::{
    domain::base::{AttemptId, RunId},
    fault::Fault,
};

pub(super) const FOLDER: &str = "logs";
pub(super) const LIFETIME: SignedDuration = SignedDuration::from_hours(30 * 24);

/// One turn writes at most these files, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogPart {
    Plan,
    /// What is shown while an apply runs.
    Apply,
    /// All that it has printed, masked once it has ended.
    ApplyOutput,
    /// Text that could not be masked, which only an operator may read.
    Withheld,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Piece {
    pub turn: AttemptId,
    pub part: LogPart,
    /// Where in the turn's file it ends.
    pub end: u64,
}

impl std::fmt::Display for Piece {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:012}-{}-{:012}", self.turn.0, self.part as u8, self.end)
    }
}

impl Piece {
    pub fn named(name: &str) -> Option<Self> {
        let [turn, part, end] = name.split('-').collect::<Vec<_>>()[..] else { return None };
        let part = *[LogPart::Plan, LogPart::Apply, LogPart::ApplyOutput, LogPart::Withheld]
            .get(part.parse::<usize>().ok()?)?;
        Some(Self { turn: AttemptId(turn.parse().ok()?), part, end: end.parse().ok()? })
    }
}

impl Vault {
    pub async fn add_to_log(&self, run: RunId, piece: Piece, text: &str) -> Result<(), Fault> {
        let name = name_of(run, piece);
        let mut sealer = Sealer::new(self.keys.current(), name.as_ref(), Vec::new())?;
        sealer.write_all(text.as_bytes())?;
        self.bucket.put(&name, sealer.finish()?.into()).await?;
        Ok(())
    }

    /// The pieces that are masked, in order.
    pub async fn pieces_of_log(&self, run: RunId, after: Option<Piece>) -> Result<Vec<Piece>, Fault> {
        Ok(self.all_pieces(run, after).await?.into_iter().filter(|piece| piece.part != LogPart::Withheld).collect())
    }

    pub async fn withheld_pieces(&self, run: RunId) -> Result<Vec<Piece>, Fault> {
        Ok(self.all_pieces(run, None).await?.into_iter().filter(|piece| piece.part == LogPart::Withheld).collect())
    }

    async fn all_pieces(&self, run: RunId, after: Option<Piece>) -> Result<Vec<Piece>, Fault> {
        let folder = Name::from(format!("{FOLDER}/{run}"));
        let files = match after {
            Some(piece) => self.bucket.list_with_offset(Some(&folder), &name_of(run, piece)),
            None => self.bucket.list(Some(&folder)),
        };
        let files: Vec<_> = files.try_collect().await?;
        let mut pieces: Vec<_> = files.iter().filter_map(|file| Piece::named(file.location.filename()?)).collect();
        pieces.sort();
        Ok(pieces)
    }

    pub async fn read_log(&self, run: RunId, piece: Piece) -> Result<String, Fault> {
        let (name, mut text) = (name_of(run, piece), String::new());
        let sealed = self.bucket.get(&name).await?.bytes().await?;
        Opener::new(&self.keys, name.as_ref(), &sealed[..])?.read_to_string(&mut text)?;
        Ok(text)
    }
}

fn name_of(run: RunId, piece: Piece) -> Name {
    format!("{FOLDER}/{run}/{piece}").into()
}
