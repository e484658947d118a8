//! The paths that unapproved code must not change, because later runs take their programs and settings from them.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use super::links::{Resolved, resolve};
use crate::system::sync::lock;

/// The programs on `PATH` load their libraries and settings from these folders, and a server that runs as root owns
/// them.
const SYSTEM: [&str; 6] = ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64"];
/// Links such as `~/.history` often lead to `/dev/null`, which must stay writable.
const DEVICES: [&str; 2] = ["/dev", "/proc"];
/// How long a search's result is reused. Following every link on `PATH` takes milliseconds, and only an operator or an
/// apply can add a link meanwhile.
const MAX_SEARCH_AGE: Duration = Duration::from_secs(60);
/// How many entries of a home's hidden folders are searched for links, at each depth.
const MAX_SEARCHED: usize = 1000;

#[derive(Debug, Default)]
pub struct ReadOnly {
    homes: Vec<PathBuf>,
    /// The folders on `PATH`.
    programs: Vec<PathBuf>,
    /// Other files and folders that must not change.
    settings: Vec<PathBuf>,
    /// The resolved folders of `--writable-dirs`. Everything in them is exempt.
    pub(super) writable: Vec<PathBuf>,
    found: Mutex<Option<(Instant, Arc<BTreeSet<PathBuf>>)>>,
}

impl ReadOnly {
    pub fn new(homes: Vec<PathBuf>, programs: Vec<PathBuf>, settings: Vec<PathBuf>, writable: Vec<PathBuf>) -> Self {
        Self { homes, programs, settings, writable, found: Mutex::default() }
    }

    /// Returns the files, folders and symlinks that must stay as they are. A missing path must stay missing.
    pub(super) fn paths(&self) -> Arc<BTreeSet<PathBuf>> {
        let mut found = lock(&self.found);
        let latest = match found.take() {
            Some((at, paths)) if at.elapsed() < MAX_SEARCH_AGE => (at, paths),
            earlier => {
                // A child can hide a link by changing its folder's mode, so nothing that was found is forgotten.
                let mut paths = self.search();
                paths.extend(earlier.iter().flat_map(|(_, paths)| paths.iter().cloned()));
                (Instant::now(), Arc::new(paths))
            }
        };
        found.insert(latest).1.clone()
    }

    fn search(&self) -> BTreeSet<PathBuf> {
        let mut found = Vec::from(SYSTEM.map(|dir| resolve(dir.as_ref())));
        found.extend(self.settings.iter().map(|path| resolve(path)).filter(|path| is_specific(&path.target)));
        for home in self.homes.iter().map(|home| resolve(home)) {
            found.extend(self.linked_from_home(&home.target));
            if home.target.parent().is_none() {
                // A user without an account has `/` for a home, and only the hidden entries there are that user's.
                found.extend(entries(&home.target).filter(|path| is_hidden(path)).map(|path| resolve(&path)));
            }
            found.push(home);
        }
        let folders: Vec<_> = self.programs.iter().filter(|dir| dir.is_absolute()).map(|dir| resolve(dir)).collect();
        for folder in BTreeSet::from_iter(folders.iter().map(|folder| &folder.target)) {
            found.extend(self.links_in(folder).map(|link| with_its_folder(resolve(&link))));
        }
        let paths = found.into_iter().chain(folders).flat_map(|path| path.links.into_iter().chain([path.target]));
        paths.filter(|path| path.parent().is_some() && !DEVICES.iter().any(|dir| path.starts_with(dir))).collect()
    }

    /// Resolves the symlinks among a home's settings, such as a `~/.aws` that leads to another volume.
    fn linked_from_home(&self, home: &Path) -> Vec<Resolved> {
        let mut level: Vec<_> = entries(home).filter(|path| is_hidden(path)).take(MAX_SEARCHED).collect();
        let mut links = Vec::new();
        // Three levels reach `~/.config/gcloud/credentials.db`.
        for _ in 0..3 {
            level.retain(|path| !self.is_writable(path));
            links.extend(level.iter().filter(|path| path.is_symlink()).map(|link| resolve(link)));
            level = level.iter().flat_map(|dir| entries(dir).take(MAX_SEARCHED / 10)).take(MAX_SEARCHED).collect();
        }
        links.retain(|link| is_specific(&link.target) && (link.target.is_file() || link.target.is_dir()));
        links
    }

    fn links_in(&self, dir: &Path) -> impl Iterator<Item = PathBuf> {
        let listing = if self.is_writable(dir) { None } else { dir.read_dir().ok() };
        let is_link = |entry: &std::fs::DirEntry| entry.file_type().is_ok_and(|kind| kind.is_symlink());
        listing.into_iter().flatten().flatten().filter(is_link).map(|entry| entry.path())
    }

    fn is_writable(&self, path: &Path) -> bool {
        self.writable.iter().any(|dir| path.starts_with(dir))
    }
}

/// Widens a program's path to its folder, because a program's libraries often lie beside it.
fn with_its_folder(mut program: Resolved) -> Resolved {
    if !program.target.is_dir() && program.target.parent().is_some_and(is_specific) {
        program.target.pop();
    }
    program
}

/// Whether `path` is neither `/` nor a folder directly in it. Such folders, like `/tmp`, serve every purpose.
fn is_specific(path: &Path) -> bool {
    path.components().count() > 2 || !path.is_dir()
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    dir.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}
