//! A child's output, streamed to a file of bounded size.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, BufRead, PipeWriter, Write},
    sync::{Arc, Mutex, mpsc},
    time::Duration,
};

use crate::{
    domain::base::TRUNCATION_NOTE,
    system::{disk::until_there_is_room, sync::lock},
};

pub const MAX_LOG_BYTES: usize = 256 << 20;
/// Of output that exceeds the limit, this much of the end is kept, because errors come last.
const TAIL_BYTES: usize = 1 << 20;
/// While the disk is full, this much output waits in memory.
const MAX_UNWRITTEN_BYTES: usize = 16 << 20;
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
                        lock(&shared).write(chunk);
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

    /// Call this once the child has exited. On `Ok` the file has all the output within the limit. This function blocks.
    pub fn finish(self) -> io::Result<()> {
        let _ = self.drained.recv_timeout(DRAIN_TIMEOUT);
        lock(&self.log).finish()
    }

    /// Like [`Self::finish`], but waits for as long as the disk is full, because an apply cannot be run again for its
    /// output.
    pub fn finish_waiting_for_room(self) -> io::Result<()> {
        let _ = self.drained.recv_timeout(DRAIN_TIMEOUT);
        until_there_is_room(|| lock(&self.log).finish())
    }
}

struct Log<W> {
    file: W,
    bytes_left: usize,
    /// What belongs in the file next, and a full disk has refused so far.
    unwritten: VecDeque<u8>,
    end: VecDeque<u8>,
    end_size: usize,
    has_dropped: bool,
    /// True if a full disk, and not the limit, has cost the log its middle.
    has_overflowed: bool,
}

impl<W: Write> Log<W> {
    fn new(file: W, start_size: usize, end_size: usize) -> Self {
        Self {
            file,
            bytes_left: start_size,
            unwritten: VecDeque::new(),
            end: VecDeque::new(),
            end_size,
            has_dropped: false,
            has_overflowed: false,
        }
    }

    fn write(&mut self, bytes: &[u8]) {
        if self.unwritten.len() > MAX_UNWRITTEN_BYTES {
            (self.bytes_left, self.has_overflowed) = (0, true);
        }
        let (start, rest) = bytes.split_at(bytes.len().min(self.bytes_left));
        self.bytes_left -= start.len();
        self.end.extend(rest);
        let excess = self.end.len().saturating_sub(self.end_size);
        self.has_dropped |= excess > 0;
        self.end.drain(..excess);
        self.unwritten.extend(start);
        _ = self.flush();
    }

    fn flush(&mut self) -> io::Result<()> {
        while !self.unwritten.is_empty() {
            match self.file.write(self.unwritten.as_slices().0)? {
                0 => return Err(io::ErrorKind::WriteZero.into()),
                written => self.unwritten.drain(..written),
            };
        }
        Ok(())
    }

    /// After an error this can be called again.
    fn finish(&mut self) -> io::Result<()> {
        if std::mem::take(&mut self.has_dropped) {
            self.unwritten.extend(TRUNCATION_NOTE.as_bytes());
        }
        self.unwritten.append(&mut self.end);
        self.flush()?;
        if std::mem::take(&mut self.has_overflowed) { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Takes `room` more bytes.
    struct Disk {
        content: Vec<u8>,
        room: usize,
    }

    impl Write for Disk {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let taken = bytes.len().min(self.room);
            self.room -= taken;
            self.content.extend(&bytes[..taken]);
            if taken == 0 { Err(io::ErrorKind::StorageFull.into()) } else { Ok(taken) }
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    #[test]
    fn a_full_disk_delays_output_or_is_reported() {
        let mut log = Log::new(Disk { content: Vec::new(), room: 2 }, usize::MAX, 2);
        log.write(b"abc");
        log.write(b"def");
        assert_eq!(log.finish().unwrap_err().kind(), io::ErrorKind::StorageFull);
        log.file.room = 4;
        log.finish().unwrap();
        assert_eq!(log.file.content, b"abcdef");

        log.write(&vec![0; MAX_UNWRITTEN_BYTES + 1]);
        log.write(b"lost end");
        log.file.room = usize::MAX;
        assert_eq!(log.finish().unwrap_err().kind(), io::ErrorKind::StorageFull);
    }

    #[test]
    fn past_the_limit_the_middle_is_dropped() {
        for (chunks, kept) in
            [(["abc", "def"], "abcdef".to_owned()), (["abcdef", "ghij"], format!("abcd{TRUNCATION_NOTE}ij"))]
        {
            let mut log = Log::new(Vec::new(), 4, 2);
            chunks.iter().for_each(|chunk| log.write(chunk.as_bytes()));
            log.finish().unwrap();
            assert_eq!(String::from_utf8(log.file).unwrap(), kept);
        }
    }
}
