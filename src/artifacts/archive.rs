//! The content of a plan's artifact before encryption: a gzipped tar.

use std::{
    io,
    io::{Read, Write},
    path::{Path, PathBuf},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use walkdir::{DirEntry, WalkDir};

/// The files that go into a plan's artifact.
#[derive(Clone)]
pub struct PlanFiles {
    pub base: PathBuf,
    /// Files and folders below `base`.
    pub paths: Vec<PathBuf>,
    /// The folder of the root's providers, which is left out.
    pub providers: PathBuf,
}

pub fn pack<W: Write>(PlanFiles { base, paths, providers }: &PlanFiles, output: W) -> io::Result<W> {
    let is_needed = |entry: &DirEntry| is_needed(entry) && !entry.path().starts_with(providers);
    let mut archive = tar::Builder::new(GzEncoder::new(output, Compression::fast()));
    archive.follow_symlinks(false);
    // A file that the plan deleted is listed as changed, and has no content to store.
    for path in paths.iter().filter(|path| path.symlink_metadata().is_ok()) {
        for entry in WalkDir::new(path).follow_root_links(false).into_iter().filter_entry(is_needed) {
            let entry = entry?;
            archive.append_path_with_name(entry.path(), entry.path().strip_prefix(base).map_err(io::Error::other)?)?;
        }
    }
    archive.into_inner()?.finish()
}

pub fn unpack(input: impl Read, base: &Path) -> io::Result<()> {
    tar::Archive::new(GzDecoder::new(input)).unpack(base)
}

/// Providers are installed again from the lock file, and a downloaded module does not need its history.
fn is_needed(entry: &DirEntry) -> bool {
    let kind = entry.file_type();
    let is_spare = entry.path().ends_with(".terraform/providers") || entry.file_name() == ".git";
    (kind.is_file() || kind.is_dir() || kind.is_symlink()) && !is_spare
}
