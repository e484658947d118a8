//! Removing files, and coping with a full disk.

use std::{fs, io, path::Path, time::Duration};

const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A program that has failed for lack of space has often removed its half-written files, so some space is free again.
const NEARLY_FULL_BYTES: u64 = 64 << 20;

/// Removes whatever is at `path`, without following a symlink.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

/// Repeats `write` for as long as the disk is full. This function blocks.
pub fn until_there_is_room<T>(mut write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    loop {
        match write() {
            Err(error) if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) => {
                std::thread::sleep(RETRY_INTERVAL);
            }
            ended => return ended,
        }
    }
}

/// Whether a full disk under `dir` is why a program has failed with `message`. The message alone does not tell: it can
/// be about another machine's disk, or be a user's own text.
pub fn explains_failure(dir: &Path, message: &str) -> bool {
    let free = rustix::fs::statvfs(dir).map_or(u64::MAX, |disk| disk.f_bavail.saturating_mul(disk.f_frsize));
    free == 0 || (free < NEARLY_FULL_BYTES && message.to_lowercase().contains("no space left on device"))
}
