//! Keeping a run's copies current, since a token in the server's home may be renewed during a long run.

use std::{
    fs::{self, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use super::copy::{read, write_copy};
use crate::{fault::blocking, system::sandbox::Sandbox};

const INTERVAL: Duration = Duration::from_secs(2);

pub struct CopiedFile {
    source: PathBuf,
    source_stamp: Stamp,
    copy: PathBuf,
    copy_stamp: Stamp,
}

/// The metadata that changes when a file is written or replaced.
#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl Stamp {
    fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

impl CopiedFile {
    pub fn new(source: &Path, original: &Metadata, copy: &Path, copied: &Metadata) -> Self {
        let source_stamp = Stamp::of(original);
        Self { source: source.to_owned(), source_stamp, copy: copy.to_owned(), copy_stamp: Stamp::of(copied) }
    }

    /// Copies the file again if it has changed, unless the run has changed its copy.
    fn renew(&mut self) -> io::Result<()> {
        let original = self.source.metadata()?;
        let has_changed = Stamp::of(&original) != self.source_stamp;
        if !has_changed || !original.is_file() || !self.is_untouched()? {
            return Ok(());
        }
        // The copy is replaced in one step, since a tool may be reading it.
        let next = self.copy.with_file_name(format!(".renewed-{:08x}", getrandom::u32().map_err(io::Error::other)?));
        let copied = write_copy(&read(&self.source)?, &original, &next)?;
        if !self.is_untouched().unwrap_or(false) {
            return fs::remove_file(next);
        }
        fs::rename(next, &self.copy)?;
        self.source_stamp = Stamp::of(&original);
        self.copy_stamp = Stamp::of(&copied);
        Ok(())
    }

    fn is_untouched(&self) -> io::Result<bool> {
        Ok(Stamp::of(&self.copy.symlink_metadata()?) == self.copy_stamp)
    }
}

/// Refreshes `files` in the background until the run's sandbox is revoked.
pub fn keep_current(mut files: Vec<CopiedFile>, sandbox: Sandbox) {
    let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
    runtime.spawn(async move {
        while !files.is_empty() {
            tokio::time::sleep(INTERVAL).await;
            let sandbox = sandbox.clone();
            let renew_all = move || {
                // A file that cannot be refreshed now keeps its copy, and is tried again.
                files.iter_mut().for_each(|file| _ = file.renew());
                Ok(files)
            };
            files = blocking(move || sandbox.inside(renew_all)).await.unwrap_or_default();
        }
    });
}
