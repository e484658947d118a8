//! A child's output, streamed to a file of bounded size.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, PipeWriter, Write},
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use crate::{domain::base::TRUNCATION_NOTE, system::sync::lock};

pub const MAX_LOG_BYTES: usize = 256 << 20;
/// Of output that exceeds the limit, this much of the end is kept, because errors come last.
const TAIL_BYTES: usize = 1 << 20;
/// How long to wait for the pipe to close. A daemon that the child left behind can hold the pipe open forever.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Capture {
    log: Arc<Mutex<Log<File>>>,
    drained: mpsc::Receiver<()>,
}

impl Capture {
    /// Returns a pipe whose content is copied to `file`.
    pub fn start(file: File) -> io::Result<(Self, PipeWriter)> {
        Self::start_watching(file, |_| ())
    }

    /// Like [`Self::start`], and passes each line to `watch` as it arrives. A long line arrives in pieces.
    pub fn start_watching(file: File, mut watch: impl FnMut(&[u8]) + Send + 'static) -> io::Result<(Self, PipeWriter)> {
        let (reader, writer) = io::pipe()?;
        let log = Arc::new(Mutex::new(Log::new(file, MAX_LOG_BYTES - TAIL_BYTES - TRUNCATION_NOTE.len(), TAIL_BYTES)));
        let (done, drained) = mpsc::channel();
        let shared = log.clone();
        std::thread::Builder::new().spawn(move || {
            let mut reader = io::BufReader::with_capacity(16 << 10, reader);
            loop {
                match reader.fill_buf() {
                    Ok(chunk @ [_, ..]) => {
                        chunk.split_inclusive(|byte| *byte == b'\n').for_each(&mut watch);
                        // A full disk must not stop the reading: a closed pipe would kill the engine mid-apply.
                        _ = lock(&shared).write(chunk);
                        let size = chunk.len();
                        reader.consume(size);
                    }
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                    _ => break,
                }
            }
            let _ = done.send(());
        })?;
        Ok((Self { log, drained }, writer))
    }

    /// Call this once the child has exited. This function blocks.
    pub fn finish(self) -> io::Result<()> {
        let _ = self.drained.recv_timeout(DRAIN_TIMEOUT);
        lock(&self.log).finish()
    }
}

struct Log<W> {
    file: W,
    bytes_left: usize,
    end: VecDeque<u8>,
    end_size: usize,
    has_dropped: bool,
}

impl<W: Write> Log<W> {
    fn new(file: W, start_size: usize, end_size: usize) -> Self {
        Self { file, bytes_left: start_size, end: VecDeque::new(), end_size, has_dropped: false }
    }

    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (start, rest) = bytes.split_at(bytes.len().min(self.bytes_left));
        self.bytes_left -= start.len();
        self.end.extend(rest);
        let excess = self.end.len().saturating_sub(self.end_size);
        self.has_dropped |= excess > 0;
        self.end.drain(..excess);
        self.file.write_all(start)
    }

    fn finish(&mut self) -> io::Result<()> {
        if self.has_dropped {
            self.file.write_all(TRUNCATION_NOTE.as_bytes())?;
        }
        io::copy(&mut self.end, &mut self.file).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn past_the_limit_the_middle_is_dropped() {
        for (chunks, kept) in
            [(["abc", "def"], "abcdef".to_owned()), (["abcdef", "ghij"], format!("abcd{TRUNCATION_NOTE}ij"))]
        {
            let mut log = Log::new(Vec::new(), 4, 2);
            chunks.iter().for_each(|chunk| log.write(chunk.as_bytes()).unwrap());
            log.finish().unwrap();
            assert_eq!(String::from_utf8(log.file).unwrap(), kept);
        }
    }
}
