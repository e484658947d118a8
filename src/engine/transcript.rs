//! What readers may see of a run while it runs.
//!
//! Which of a plan's values are secret is known only once it has ended. So its transcript gets its progress as it comes,
//! and the rest afterwards.

use std::{
    fs::File,
    io,
    io::{BufWriter, Read, Seek, SeekFrom, Write},
    path::PathBuf,
};

use super::{
    Workdir,
    capture::LIMIT,
    sieve,
    sieve::{LONGEST_LINE, Sieve},
    supervisor,
};
use crate::{
    artifacts::LogPart,
    domain::outline::{Outline, Outliner},
};

const TRANSCRIPT: &str = "transcript.log";

impl Workdir {
    pub(super) fn transcript(&self) -> io::Result<File> {
        self.open_with(File::options().create(true).append(true), &self.scratch(TRANSCRIPT))
    }

    /// A log is never a reason for a run to fail.
    pub fn tell(&self, text: &str) {
        let _ = self.transcript().and_then(|mut file| writeln!(file, "{text}"));
    }

    /// For `Capture::start_showing`.
    pub(super) fn progress_watcher(&self) -> io::Result<impl FnMut(&[u8]) + use<>> {
        let mut transcript = self.transcript()?;
        Ok(move |line: &[u8]| {
            _ = str::from_utf8(line)
                .ok()
                .and_then(sieve::progress)
                .map(|progress| transcript.write_all(format!("{progress}\n").as_bytes()));
        })
    }

    /// Adds what the watcher has held back, and returns its outline. It blocks.
    pub(super) fn transcribe(&self, output: File, secrets: &[String]) -> io::Result<Outline> {
        let (mut transcript, mut outliner) = (BufWriter::new(self.transcript()?), Outliner::default());
        let add = |line: &str| {
            if sieve::is_noise(line) {
                Ok(())
            } else {
                outliner.push(line);
                writeln!(transcript, "{line}")
            }
        };
        Sieve::new(secrets)?.lines(io::BufReader::new(output), add)?;
        transcript.flush().map(|()| outliner.finish())
    }
}

/// Reads one of a turn's files as it grows.
pub struct Tail {
    workdir: Workdir,
    path: PathBuf,
    sieve: Sieve,
    pub offset: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    GoesOn,
    HasEnded,
}

impl Tail {
    /// `secrets` are those that the plan does not know of.
    pub fn new(workdir: &Workdir, part: LogPart, mut secrets: Vec<String>) -> io::Result<Self> {
        let name = match part {
            LogPart::Plan => TRANSCRIPT,
            LogPart::Apply => {
                secrets.extend(workdir.secrets()?);
                supervisor::LOG
            }
        };
        Ok(Self { workdir: workdir.clone(), path: workdir.scratch(name), sieve: Sieve::new(&secrets)?, offset: 0 })
    }

    /// The next lines, of a megabyte at most. Half a line waits for its rest, since it may end in half a secret.
    pub fn next(&mut self, writer: Writer) -> io::Result<Option<String>> {
        let size = self.path.metadata().map_or(0, |about| about.len()).min(LIMIT as u64);
        if size <= self.offset {
            return Ok(None);
        }
        let (mut file, mut bytes, mut text) = (self.workdir.open(&self.path)?, Vec::new(), String::new());
        file.seek(SeekFrom::Start(self.offset))?;
        let is_full = file.take(LONGEST_LINE).read_to_end(&mut bytes)? as u64 == LONGEST_LINE;
        let end = match bytes.iter().rposition(|byte| *byte == b'\n') {
            Some(last) => last + 1,
            None if is_full || writer == Writer::HasEnded => bytes.len(),
            None => 0,
        };
        self.sieve.lines(&bytes[..end], |line| {
            text.extend([line, "\n"]);
            Ok(())
        })?;
        self.offset += end as u64;
        Ok((end > 0).then_some(text))
    }
}
