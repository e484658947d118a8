//! Copying the small files of a folder and linking the rest. The work is bounded, however large the folder is.

use std::{
    collections::VecDeque,
    ffi::OsString,
    fs::{self, File, Metadata},
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink},
    path::{Path, PathBuf},
};

use rustix::fs::OFlags;

use super::{
    folders::{FolderKind, is_hidden, kind_of},
    refresh::CopiedFile,
};

const MAX_FILE_BYTES: u64 = 1 << 20;
/// The limit for all of a run's copies together.
const MAX_TOTAL_BYTES: u64 = 8 << 20;
/// How many entries a run gets in the folders that tools are known to write to, and in all others.
const MAX_ENTRIES_IN_WRITTEN: usize = 1000;
const MAX_ENTRIES_IN_OTHERS: usize = 200;
/// A folder with more entries is linked, even if tools write to it.
const MAX_FOLDER_ENTRIES: usize = 250;
/// A folder with at most this many entries, at all depths together, is copied as a whole.
const SMALL_TREE: usize = 32;
/// How many entries are read in all, to find out which folders are small.
const MAX_COUNTED: usize = 2000;
/// How many entries of the home itself are read, and how many of them a run gets.
const MAX_LISTED: usize = 10_000;
const MAX_TOP_ENTRIES: usize = 500;

/// Copies settings for one run. Use it only inside the run's sandbox.
pub struct Copier<'a> {
    denied: Vec<PathBuf>,
    /// The devices and inodes of `denied`, because a denied file may be reachable by another name.
    denied_ids: Vec<(u64, u64)>,
    shared: &'a [PathBuf],
    /// The paths in the home that a variable or a flag names.
    named: Vec<PathBuf>,
    left: Budget,
    /// The entries that tools write to are placed first, so that the budget goes to them.
    written: VecDeque<Entry>,
    others: VecDeque<Entry>,
    copies: Vec<CopiedFile>,
}

struct Budget {
    bytes: u64,
    in_written: usize,
    in_others: usize,
    counted: usize,
}

struct Entry {
    source: PathBuf,
    target: PathBuf,
    /// The path that the entry usually has, relative to a home.
    usual: PathBuf,
    /// Whether the entry is part of a small tree, which the budget has counted as a whole.
    is_counted: bool,
}

impl Entry {
    fn child(&self, name: &OsString, is_counted: bool) -> Self {
        Self {
            source: self.source.join(name),
            target: self.target.join(name),
            usual: self.usual.join(name),
            is_counted,
        }
    }

    fn link(&self) -> io::Result<()> {
        symlink(&self.source, &self.target)
    }
}

impl<'a> Copier<'a> {
    pub fn new(denied: Vec<PathBuf>, shared: &'a [PathBuf]) -> Self {
        let ids = denied.iter().filter_map(|path| path.metadata().ok()).map(|found| (found.dev(), found.ino()));
        Self {
            denied_ids: ids.collect(),
            denied,
            shared,
            named: Vec::new(),
            left: Budget {
                bytes: MAX_TOTAL_BYTES,
                in_written: MAX_ENTRIES_IN_WRITTEN,
                in_others: MAX_ENTRIES_IN_OTHERS,
                counted: MAX_COUNTED,
            },
            written: VecDeque::new(),
            others: VecDeque::new(),
            copies: Vec::new(),
        }
    }

    pub fn into_copies(self) -> Vec<CopiedFile> {
        self.copies
    }

    /// Fills the empty folder `target` from `home`. The run will be able to write to the `named` paths.
    pub fn copy_home(&mut self, home: &Path, target: &Path, named: Vec<PathBuf>) -> io::Result<()> {
        self.named = named;
        self.copy_folder(home, target, Path::new(""))
    }

    /// Fills the empty folder `target` from `source`, which stands for the folder `usual` of a home.
    pub fn copy_folder(&mut self, source: &Path, target: &Path, usual: &Path) -> io::Result<()> {
        let Some(real) = source.canonicalize().ok().filter(|real| !self.is_denied(real)) else { return Ok(()) };
        let mut names = names_in(source, MAX_LISTED);
        names.retain(|name| real.parent().is_some() || is_hidden(name.as_ref()));
        // Hidden names come first, since those are the settings.
        names.sort_by_key(|name| !is_hidden(name.as_ref()));
        if names.len() > MAX_TOP_ENTRIES {
            let folder = source.display();
            tracing::warn!(%folder, "a run gets only {MAX_TOP_ENTRIES} of this folder's entries: move the others into a subfolder");
            names.truncate(MAX_TOP_ENTRIES);
        }
        let top =
            Entry { source: source.to_owned(), target: target.to_owned(), usual: usual.to_owned(), is_counted: false };
        self.queue(&top, &names, false);
        self.place_queued()
    }

    /// Copies the file or folder `usual` from `home` to `target`, a run's home that lacks it.
    pub fn copy_into_home(&mut self, home: &Path, target: &Path, usual: &Path) -> io::Result<()> {
        let source = home.join(usual);
        let target = target.join(usual);
        self.written.push_back(Entry { source, target, usual: usual.to_owned(), is_counted: false });
        self.place_queued()
    }

    fn place_queued(&mut self) -> io::Result<()> {
        while let Some(entry) = self.written.pop_front().or_else(|| self.others.pop_front()) {
            self.place(&entry)?;
        }
        Ok(())
    }

    /// Copies one file. With `has_neighbours`, the entries beside `source` are linked beside `target`.
    pub fn copy_file(&mut self, source: &Path, target: &Path, has_neighbours: bool) -> io::Result<()> {
        self.place(&Entry {
            source: source.to_owned(),
            target: target.to_owned(),
            usual: "file".into(),
            is_counted: false,
        })?;
        if has_neighbours && let Some(dir) = source.parent() {
            let names = names_in(dir, MAX_FOLDER_ENTRIES);
            for name in names.iter().filter(|name| Some(name.as_os_str()) != source.file_name()) {
                symlink(source.with_file_name(name), target.with_file_name(name))?;
            }
        }
        Ok(())
    }

    fn queue(&mut self, folder: &Entry, names: &[OsString], is_counted: bool) {
        let is_written = folder.usual.file_name().is_some() && self.kind_of(&folder.usual) == FolderKind::Written;
        for entry in names.iter().map(|name| folder.child(name, is_counted)) {
            if is_written || self.kind_of(&entry.usual) == FolderKind::Written {
                self.written.push_back(entry);
            } else {
                self.others.push_back(entry);
            }
        }
    }

    fn kind_of(&self, usual: &Path) -> FolderKind {
        if self.named.iter().any(|named| named.starts_with(usual)) { FolderKind::Written } else { kind_of(usual) }
    }

    fn place(&mut self, entry: &Entry) -> io::Result<()> {
        let Ok(own) = entry.source.symlink_metadata() else { return Ok(()) };
        let followed = if own.is_symlink() { entry.source.metadata() } else { Ok(own.clone()) };
        // A dangling link is kept, because its target may be mounted later.
        let Ok(found) = followed else { return entry.link() };
        let is_resolved = own.is_symlink() || !self.shared.is_empty();
        let real = is_resolved.then(|| entry.source.canonicalize().ok()).flatten();
        if self.denied_ids.contains(&(found.dev(), found.ino()))
            || real.as_ref().is_some_and(|real| self.is_denied(real))
        {
            return Ok(());
        }
        // A symlink to a program stays a link, because the program finds its other files by its real path.
        let is_linked_program = own.is_symlink() && found.mode() & 0o100 != 0;
        if real.is_some_and(|real| self.shared.iter().any(|dir| real.starts_with(dir))) {
            entry.link()
        } else if found.is_dir() {
            self.place_folder(entry)
        } else if found.is_file() && !is_linked_program && found.len() <= MAX_FILE_BYTES.min(self.left.bytes) {
            self.left.bytes -= found.len();
            // An unreadable file is linked, so that it fails only the tool that needs it, and not every run.
            let Ok(bytes) = read(&entry.source) else { return entry.link() };
            let copied = write_copy(&bytes, &found, &entry.target)?;
            self.copies.push(CopiedFile::new(&entry.source, &found, &entry.target, &copied));
            Ok(())
        } else {
            entry.link()
        }
    }

    fn place_folder(&mut self, folder: &Entry) -> io::Result<()> {
        let Some((names, is_counted)) = self.contents_for(folder) else { return folder.link() };
        fs::DirBuilder::new().mode(0o700).create(&folder.target)?;
        self.queue(folder, &names, is_counted);
        Ok(())
    }

    /// Returns the entries that the run's copy of `folder` gets, and whether the whole tree is copied. Returns `None`
    /// if the folder is to be linked instead.
    fn contents_for(&mut self, folder: &Entry) -> Option<(Vec<OsString>, bool)> {
        let kind = self.kind_of(&folder.usual);
        if kind == FolderKind::Logs {
            return Some((Vec::new(), false));
        }
        if folder.is_counted {
            return Some((names_in(&folder.source, SMALL_TREE), true));
        }
        if kind == FolderKind::Written {
            let names = names_in(&folder.source, MAX_FOLDER_ENTRIES.min(self.left.in_written) + 1);
            return (names.len() <= MAX_FOLDER_ENTRIES && spend(&mut self.left.in_written, names.len()))
                .then_some((names, false));
        }
        if kind != FolderKind::Cache && is_code(folder, kind) {
            return None;
        }
        // Half of a cache or of an installation can be worse than none, so a tree is copied whole or not at all.
        if self.size_if_small(&folder.source).is_some_and(|size| spend(&mut self.left.in_others, size)) {
            return Some((names_in(&folder.source, SMALL_TREE), true));
        }
        match kind {
            FolderKind::Cache => Some((Vec::new(), false)),
            FolderKind::Tool => {
                let names = names_in(&folder.source, SMALL_TREE.min(self.left.in_others) + 1);
                (names.len() <= SMALL_TREE && spend(&mut self.left.in_others, names.len())).then_some((names, false))
            }
            _ => None,
        }
    }

    fn size_if_small(&mut self, dir: &Path) -> Option<usize> {
        let limit = SMALL_TREE.min(self.left.counted).min(self.left.in_others);
        let mut size = 0;
        let mut pending = vec![dir.to_owned()];
        while size <= limit
            && let Some(dir) = pending.pop()
        {
            let names = names_in(&dir, limit - size + 1);
            size += names.len();
            // Links are followed, as they are when the tree is copied, so a loop makes the tree large.
            pending.extend(names.iter().map(|name| dir.join(name)).filter(|path| size <= limit && path.is_dir()));
        }
        self.left.counted = self.left.counted.saturating_sub(size);
        (size <= limit).then_some(size)
    }

    pub fn is_denied(&self, real: &Path) -> bool {
        self.denied.iter().any(|denied| real.starts_with(denied))
    }
}

/// Whether `folder` is, or is part of, a git clone or an installed program such as `~/.pyenv`. Neither holds settings.
fn is_code(folder: &Entry, kind: FolderKind) -> bool {
    let is_top_of_code = |dir: &Path| [".git", "libexec"].iter().any(|name| dir.join(name).exists());
    let may_be_a_part = kind == FolderKind::Other && folder.usual.iter().count() > 1;
    is_top_of_code(&folder.source) || may_be_a_part && folder.source.parent().is_some_and(is_top_of_code)
}

fn spend(left: &mut usize, amount: usize) -> bool {
    left.checked_sub(amount).map(|rest| *left = rest).is_some()
}

/// Lists at most `limit` names, sorted so that the same home gives the same copy. A folder that cannot be listed counts
/// as empty.
fn names_in(dir: &Path, limit: usize) -> Vec<OsString> {
    let entries = dir.read_dir().into_iter().flatten().flatten().take(limit);
    let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
    names.sort();
    names
}

/// Reads a small file. Even if something else has taken the file's place, this neither waits for a pipe nor reads
/// forever.
pub fn read(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::options().read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path)?;
    let mut bytes = Vec::with_capacity(8192);
    let length = file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if length as u64 > MAX_FILE_BYTES { Err(io::ErrorKind::FileTooLarge.into()) } else { Ok(bytes) }
}

/// Only its owner can read the copy, as `ssh` demands of a key. The copy is writable even if it comes from a read-only
/// mount.
pub fn write_copy(bytes: &[u8], original: &Metadata, target: &Path) -> io::Result<Metadata> {
    let mut copy = File::options().write(true).create_new(true).mode(original.mode() & 0o100 | 0o600).open(target)?;
    copy.write_all(bytes)?;
    // The modification time is kept, because caches use it to decide whether a file has expired.
    copy.set_modified(original.modified()?)?;
    copy.metadata()
}
