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
    source_version: FileVersion,
    copy: PathBuf,
    copy_version: FileVersion,
}

/// The metadata that changes when a file is written or replaced.
#[derive(PartialEq)]
struct FileVersion {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl FileVersion {
    fn of(file: &Metadata) -> Self {
        Self { inode: file.ino(), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

impl CopiedFile {
    pub fn new(source: &Path, original: &Metadata, copy: &Path, copied: &Metadata) -> Self {
        let source_version = FileVersion::of(original);
        Self { source: source.to_owned(), source_version, copy: copy.to_owned(), copy_version: FileVersion::of(copied) }
    }

    /// Copies the file again if it has changed, unless the run has changed its copy.
    fn refresh(&mut self) -> io::Result<()> {
        let original = self.source.metadata()?;
        let has_changed = FileVersion::of(&original) != self.source_version;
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
        self.source_version = FileVersion::of(&original);
        self.copy_version = FileVersion::of(&copied);
        Ok(())
    }

    fn is_untouched(&self) -> io::Result<bool> {
        Ok(FileVersion::of(&self.copy.symlink_metadata()?) == self.copy_version)
    }
}

/// Refreshes `files` in the background until the run's sandbox is revoked.
pub fn refresh_in_background(mut files: Vec<CopiedFile>, sandbox: Sandbox) {
    let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
    runtime.spawn(async move {
        while !files.is_empty() {
            tokio::time::sleep(INTERVAL).await;
            let sandbox = sandbox.clone();
            let refresh_all = move || {
                // A file that cannot be refreshed now keeps its copy, and is tried again.
                files.iter_mut().for_each(|file| _ = file.refresh());
                Ok(files)
            };
            files = blocking(move || sandbox.inside(refresh_all)).await.unwrap_or_default();
        }
    });
}
