//! The provider cache.
//!
//! Engines that share a cache rewrite it under each other. So each run has a cache of its own, filled from a store
//! in which a package is named by its hash, appears in one rename, and never changes.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::lock_file::LockedProvider;
use crate::system::sync::lock;

const MAX_UNUSED_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
/// A package's path has five parts: host, namespace, name, version and platform.
const PACKAGE_DEPTH: usize = 5;

#[derive(Clone)]
pub struct ProviderStore {
    pub(in crate::engine) dir: PathBuf,
    /// The size and time of each file of a package, when it was last found to have its hash.
    verified: Arc<Mutex<HashMap<PathBuf, FileStamps>>>,
}

type FileStamps = Vec<(u64, SystemTime)>;

#[derive(Clone, Copy)]
pub enum InstallMode {
    Link,
    /// A run with scripts gets copies, because a script might write through a link.
    Copy,
}

impl ProviderStore {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, verified: Arc::default() }
    }

    /// Puts each `locked` package that the store has into `cache`, and returns their paths there.
    pub(in crate::engine) fn fill_cache(
        &self,
        cache: &Path,
        locked: &[LockedProvider],
        mode: InstallMode,
    ) -> io::Result<Vec<PathBuf>> {
        fs::create_dir_all(cache)?;
        let mut reused = Vec::new();
        for provider in locked.iter().filter(|provider| !provider.path_in(cache).exists()) {
            let Some(package) =
                provider.hashes.iter().map(|hash| self.dir.join(hash)).find(|package| self.has(package))
            else {
                continue;
            };
            File::open(&package)?.set_modified(SystemTime::now())?;
            match mode {
                InstallMode::Link => provider.link_in(cache, &package)?,
                InstallMode::Copy => copy_folder(&package, &provider.path_in(cache))?,
            }
            reused.push(provider.path_in(cache));
        }
        Ok(reused)
    }

    /// Moves the packages that a run has downloaded from `cache` into the store. The paths in `reused` came from the
    /// store, and are skipped.
    pub(in crate::engine) fn store_new(&self, cache: &Path, reused: &[PathBuf]) -> io::Result<()> {
        let found = WalkDir::new(cache).min_depth(PACKAGE_DEPTH).max_depth(PACKAGE_DEPTH).into_iter().flatten();
        for package in found
            .filter(|found| found.file_type().is_dir() && !reused.iter().any(|place| place == found.path()))
            .collect::<Vec<_>>()
        {
            let stored = self.dir.join(hex::encode(package_hash(package.path())?));
            // The rename fails if the store has the package already.
            if fs::rename(package.path(), &stored).is_ok() {
                lock(&self.verified).insert(stored.clone(), file_stamps(&stored)?);
                symlink(stored, package.path())?;
            }
        }
        Ok(())
    }

    /// Whether the package is there and whole. A damaged one is removed, so that the run downloads it again.
    fn has(&self, package: &Path) -> bool {
        let Ok(stamps) = file_stamps(package) else { return false };
        // Runs wait for each other here, so that a large package is read once.
        let mut verified = lock(&self.verified);
        if verified.get(package) == Some(&stamps) {
            return true;
        }
        let is_whole = package_hash(package).is_ok_and(|hash| package.ends_with(hex::encode(hash)));
        if is_whole {
            verified.insert(package.to_owned(), stamps);
        } else {
            tracing::warn!(package = %package.display(), "a cached provider is damaged, and will be installed again");
            _ = self.remove(package);
        }
        is_whole
    }

    /// The package is moved away before it is deleted, so that no run finds half of it.
    fn remove(&self, package: &Path) -> io::Result<()> {
        fs::rename(package, tempfile::tempdir_in(&self.dir)?.path())
    }

    pub fn remove_unused(&self, now: SystemTime) -> io::Result<()> {
        for package in fs::read_dir(&self.dir)?.flatten() {
            if now.duration_since(package.metadata()?.modified()?).is_ok_and(|age| age > MAX_UNUSED_AGE) {
                self.remove(&package.path())?;
            }
        }
        Ok(())
    }
}

fn file_stamps(package: &Path) -> io::Result<FileStamps> {
    let mut stamps = Vec::new();
    for found in WalkDir::new(package).sort_by_file_name() {
        let about = found?.metadata()?;
        if about.is_file() {
            stamps.push((about.len(), about.modified()?));
        }
    }
    Ok(stamps)
}

/// Computes the `h1:` hash of lock files, which is the hash of what `sha256sum` would print for the files, sorted by
/// name.
fn package_hash(package: &Path) -> io::Result<impl AsRef<[u8]> + use<>> {
    let mut listing = Vec::new();
    for file in WalkDir::new(package) {
        let file = file?;
        if file.file_type().is_file() {
            let name = file.path().strip_prefix(package).map_err(io::Error::other)?.display().to_string();
            listing.push((name, crate::artifacts::sha256(File::open(file.path())?)?));
        }
    }
    listing.sort();
    Ok(Sha256::digest(
        listing.iter().map(|(name, digest)| format!("{}  {name}\n", digest.as_str())).collect::<String>(),
    ))
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    for found in WalkDir::new(from) {
        let found = found?;
        let target = to.join(found.path().strip_prefix(from).map_err(io::Error::other)?);
        match found.file_type() {
            kind if kind.is_dir() => fs::create_dir_all(target)?,
            kind if kind.is_file() => _ = fs::copy(found.path(), target)?,
            _ => {}
        }
    }
    Ok(())
}
