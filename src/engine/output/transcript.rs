//! The transcript: the log that users can read while a run is in progress.
//!
//! Which values are secret is known only once the engine has ended. So the transcript gets progress lines at once, and
//! the rest of the output afterwards, redacted.

use std::{
    fs::File,
    io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write},
    path::PathBuf,
};

use super::{
    capture::MAX_LOG_BYTES,
    lines::{self, MAX_LINE_BYTES},
};
use crate::{
    artifacts::LogPart,
    domain::terraform::{Outline, OutlineBuilder},
    engine::{
        Workdir,
        secrets::{Coverage, Redactor},
    },
};

/// This file holds the output of `init` and other setup commands until it can be redacted.
const SETUP_LOG: &str = "setup.log";

const OVERBROAD_NOTICE: &str = "All outputs of a lower layer are redacted here, because its state could not be read to find out which of them are \
                     sensitive. If that state is encrypted, give its key in TF_ENCRYPTION.";

/// Returns the name of the file, in the run's folder, that holds a part of the log.
pub fn file_name(part: LogPart) -> &'static str {
    match part {
        LogPart::Plan => "transcript.log",
        LogPart::Apply => "apply.progress",
        LogPart::ApplyOutput => "apply.masked",
        LogPart::Withheld => "withheld.log",
    }
}

/// Returns a callback for `Capture::start_watching` that copies progress lines to `transcript`.
pub fn progress_watcher(mut transcript: File) -> impl FnMut(&[u8]) {
    move |line| _ = lines::progress(line).map(|progress| transcript.write_all(format!("{progress}\n").as_bytes()))
}

impl Workdir {
    fn append_to(&self, name: &str) -> io::Result<File> {
        self.open_with(File::options().create(true).append(true), &self.scratch(name))
    }

    fn transcript(&self) -> io::Result<File> {
        self.append_to(file_name(LogPart::Plan))
    }

    pub(in crate::engine) fn setup_log(&self) -> io::Result<File> {
        self.append_to(SETUP_LOG)
    }

    /// Appends `text`, which must be redacted already. Errors are ignored, because a log is never a reason for a run to
    /// fail.
    pub fn append_to_log(&self, text: &str) {
        let _ = self.transcript().and_then(|mut file| writeln!(file, "{text}"));
    }

    pub(in crate::engine) fn keep_withheld(&self, mut text: impl Read) -> io::Result<()> {
        io::copy(&mut text, &mut self.append_to(file_name(LogPart::Withheld))?).map(drop)
    }

    pub(in crate::engine) fn progress_watcher(&self) -> io::Result<impl FnMut(&[u8]) + use<>> {
        Ok(progress_watcher(self.transcript()?))
    }

    /// Redacts the setup log, and moves it to the transcript. This function blocks.
    pub(in crate::engine) fn transcribe_setup(&self, redactor: &Redactor) -> io::Result<()> {
        let held = self.setup_log()?;
        let mut transcript = BufWriter::new(self.transcript()?);
        redactor.lines(BufReader::new(self.open(&self.scratch(SETUP_LOG))?), |line| writeln!(transcript, "{line}"))?;
        transcript.flush().and_then(|()| held.set_len(0))
    }

    /// Redacts the plan's `output`, appends it to the transcript, and returns its outline. This function blocks.
    pub(in crate::engine) fn transcribe(
        &self,
        output: File,
        redactor: &Redactor,
        coverage: Coverage,
    ) -> io::Result<Outline> {
        if let Coverage::Incomplete(cause) = &coverage {
            let notice = redactor
                .withhold(output, &format!("A state could not be read to find its sensitive values:\n\n{cause}"))?;
            self.append_to_log(&notice);
            return Ok(Outline::of(&notice));
        }
        self.transcribe_setup(redactor)?;
        let mut transcript = BufWriter::new(self.transcript()?);
        let mut outline = OutlineBuilder::default();
        let mut add = |line: &str| {
            if lines::is_noise(line) {
                return Ok(());
            }
            outline.push(line);
            writeln!(transcript, "{line}")
        };
        if coverage == Coverage::Overbroad {
            [OVERBROAD_NOTICE, ""].into_iter().try_for_each(&mut add)?;
        }
        redactor.lines(BufReader::new(output), add)?;
        transcript.flush().map(|()| outline.finish())
    }
}

/// Reads one part of a run's log as it grows.
pub struct LogTail {
    workdir: Workdir,
    path: PathBuf,
    pub offset: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub enum LogState {
    Growing,
    Complete,
}

impl LogTail {
    pub fn new(workdir: &Workdir, part: LogPart) -> Self {
        Self { workdir: workdir.clone(), path: workdir.scratch(file_name(part)), offset: 0 }
    }

    /// Returns the next lines, up to a megabyte. An incomplete line is held back while the log is growing.
    pub fn next(&mut self, state: LogState) -> io::Result<Option<String>> {
        let size = self.path.metadata().map_or(0, |about| about.len()).min(MAX_LOG_BYTES as u64);
        if size <= self.offset {
            return Ok(None);
        }
        let mut file = self.workdir.open(&self.path)?;
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.offset))?;
        let is_full = file.take(MAX_LINE_BYTES).read_to_end(&mut bytes)? as u64 == MAX_LINE_BYTES;
        let end = match bytes.iter().rposition(|byte| *byte == b'\n') {
            Some(last) => last + 1,
            None if is_full || state == LogState::Complete => bytes.len(),
            None => 0,
        };
        self.offset += end as u64;
        Ok((end > 0).then(|| String::from_utf8_lossy(&bytes[..end]).into_owned()))
    }
}
