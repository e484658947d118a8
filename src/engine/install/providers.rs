//! The provider cache.
//!
//! Engines that share a cache rewrite it under each other. So each run has a cache of its own, filled from a store
//! in which a package is named by its hash, appears in one rename, and never changes.

use std::{
    collections::HashMap,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::lock_file::LockedProvider;
use crate::system::sync::lock;

const MAX_UNUSED_AGE: Duration = Duration::from_secs(30 * 24 * 3600);
const PACKAGE_PERMISSIONS: u32 = 0o755;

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

    /// Puts each `locked` package that the store has into `cache`.
    pub(in crate::engine) fn fill_cache(
        &self,
        cache: &Path,
        locked: &[LockedProvider],
        mode: InstallMode,
    ) -> io::Result<()> {
        fs::create_dir_all(cache)?;
        for provider in locked.iter().filter(|provider| !provider.path_in(cache).exists()) {
            let Some(package) = self.find(provider) else { continue };
            File::open(&package)?.set_modified(SystemTime::now())?;
            match mode {
                InstallMode::Link => provider.link_in(cache, &package)?,
                InstallMode::Copy => copy_folder(&package, &provider.path_in(cache))?,
            }
        }
        Ok(())
    }

    /// Takes each `locked` package that the store lacks from `cache`, where a run has installed it.
    pub(in crate::engine) fn store_new(&self, cache: &Path, locked: &[LockedProvider]) -> io::Result<()> {
        for provider in locked.iter().filter(|provider| self.find(provider).is_none()) {
            let installed = provider.path_in(cache);
            if installed.is_symlink() {
                // Every run can read the store, so a provider that is committed to a repository stays out of it.
                if cache.parent().is_some_and(|run| installed.canonicalize().is_ok_and(|real| real.starts_with(run))) {
                    continue;
                }
                // The engine has linked to an unpacked mirror. That is copied, because the store must never change.
                let copy = tempfile::tempdir_in(&self.dir)?;
                copy_folder(&installed, &copy.path().join("package"))?;
                self.add(&copy.path().join("package"))?;
            } else if installed.is_dir()
                && let Some(stored) = self.add(&installed)?
            {
                symlink(stored, installed)?;
            }
        }
        Ok(())
    }

    /// Moves `package` into the store, and returns its path there. Returns `None` if the store has it already.
    fn add(&self, package: &Path) -> io::Result<Option<PathBuf>> {
        make_executable(package)?;
        let stored = self.dir.join(hex::encode(package_hash(package)?));
        if fs::rename(package, &stored).is_err() {
            return Ok(None);
        }
        lock(&self.verified).insert(stored.clone(), file_stamps(&stored)?);
        Ok(Some(stored))
    }

    /// Returns the store's package that `installed` links to, if it links to one.
    pub(in crate::engine) fn package_at(&self, installed: &Path) -> Option<PathBuf> {
        let package = installed.canonicalize().ok()?;
        let stored = self.dir.join(package.file_name()?);
        (stored.canonicalize().ok()? == package && lock(&self.verified).contains_key(&stored)).then_some(stored)
    }

    fn find(&self, provider: &LockedProvider) -> Option<PathBuf> {
        provider.hashes.iter().map(|hash| self.dir.join(hash)).find(|package| self.has(package))
    }

    /// Whether the package is there and whole. A damaged one is removed, so that the run downloads it again.
    fn has(&self, package: &Path) -> bool {
        let Ok(stamps) = make_executable(package).and_then(|()| file_stamps(package)) else { return false };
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
        fs::rename(package, tempfile::tempdir_in(&self.dir)?.path().join("removed"))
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

/// A package's hash ignores permissions. Without this, one stored copy that cannot be run would fail every root that
/// locks that hash.
fn make_executable(package: &Path) -> io::Result<()> {
    for found in WalkDir::new(package) {
        let found = found?;
        if !found.path_is_symlink() && found.path().metadata()?.permissions().mode() & 0o7777 != PACKAGE_PERMISSIONS {
            fs::set_permissions(found.path(), Permissions::from_mode(PACKAGE_PERMISSIONS))?;
        }
    }
    Ok(())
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
        let name = file.path().strip_prefix(package).map_err(io::Error::other)?.display().to_string();
        if name.contains('\n') {
            return Err(io::Error::other("a file's name has a line break, and could pass for two files in the hash"));
        } else if file.file_type().is_file() {
            listing.push((name, crate::artifacts::sha256(File::open(file.path())?)?));
        } else if !file.file_type().is_dir() {
            return Err(not_a_file(file.path()));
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
            kind if kind.is_dir() || found.depth() == 0 => fs::create_dir_all(target)?,
            kind if kind.is_file() => _ = fs::copy(found.path(), target)?,
            _ => return Err(not_a_file(found.path())),
        }
    }
    Ok(())
}

/// A package with a symlink could change without changing its hash, so the store takes none.
fn not_a_file(path: &Path) -> io::Error {
    io::Error::other(format!("{} is neither a file nor a folder", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PROGRAM: &str = "terraform-provider-example";

    /// Has a run install the package that `write` makes in `folder`, through a link, and returns the stored programs.
    fn stored_from(folder: &str, write: impl Fn(&Path) -> io::Result<()>) -> Vec<fs::Metadata> {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        let (store, cache, package) = (top.join("store"), top.join("run/providers"), top.join(folder));
        [&store, &package].iter().try_for_each(fs::create_dir_all).and_then(|()| write(&package)).unwrap();
        let provider = LockedProvider { source: "example.com/a/b".into(), version: "1.0.0".into(), hashes: Vec::new() };
        provider.link_in(&cache, &package).unwrap();
        _ = ProviderStore::new(store.clone()).store_new(&cache, &[provider]);
        store.read_dir().unwrap().map(|stored| stored.unwrap().path().join(PROGRAM).metadata().unwrap()).collect()
    }

    #[test]
    fn a_stored_package_can_be_run_whatever_its_permissions_were() {
        let stored = stored_from("mirror", |package| fs::write(package.join(PROGRAM), "program"));
        assert_eq!(
            stored.iter().map(|program| program.permissions().mode() & 0o777).collect::<Vec<_>>(),
            [PACKAGE_PERMISSIONS]
        );
    }

    #[test]
    fn no_package_is_stored_that_is_a_repositorys_or_that_its_hash_does_not_pin() {
        assert!(stored_from("run/repo/vendor", |package| fs::write(package.join(PROGRAM), "program")).is_empty());
        assert!(stored_from("mirror", |package| symlink("/bin/true", package.join(PROGRAM))).is_empty());
        assert!(stored_from("mirror", |package| fs::write(package.join("two\nlines"), "")).is_empty());
    }
}
