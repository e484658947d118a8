//! Removing files, and coping with a full disk.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use walkdir::WalkDir;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// A program that has failed for lack of space has often removed its half-written files, so some space is free again.
const NEARLY_FULL_BYTES: u64 = 64 << 20;

/// Removes the file, symlink or whole folder at `path`, if there is one. This function blocks.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            // Some tools, Go among them, leave folders that even their owner may not write.
            let folders = WalkDir::new(path).into_iter().flatten().filter(|found| found.file_type().is_dir());
            folders.for_each(|folder| _ = fs::set_permissions(folder.path(), Permissions::from_mode(0o700)));
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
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
