//! Visits every folder of a checkout. The time goes into one system call for each file, so a large tree gets several
//! threads. They start inside the caller's sandbox. All functions here block.

use std::{
    fs::{self, DirEntry, Metadata},
    io,
    num::NonZeroUsize,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::Mutex,
    thread,
};

use crate::system::sync::lock;

/// Once this many folders are waiting, the other threads start.
const FOLDERS_FOR_THREADS: usize = 64;
const MAX_THREADS: usize = 4;
/// The list of a folder's entries starts with this capacity, so that it rarely has to grow.
const USUAL_CHILDREN: usize = 16;

/// A file or folder of the checkout.
pub struct Entry {
    pub path: PathBuf,
    pub metadata: Metadata,
    top_length: usize,
}

impl Entry {
    pub fn top(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.to_owned(), metadata: path.symlink_metadata()?, top_length: path.as_os_str().len() })
    }

    /// Returns `None` if there is nothing at `name`.
    pub fn below(top: &Path, name: &Path) -> io::Result<Option<Self>> {
        let path = top.join(name);
        match path.symlink_metadata() {
            Ok(metadata) => Ok(Some(Self { path, metadata, top_length: top.as_os_str().len() })),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The path from the top of the checkout, with a slash before it. The checkout itself moves between folders.
    pub fn name(&self) -> &[u8] {
        &self.path.as_os_str().as_bytes()[self.top_length..]
    }

    pub fn is_git_dir(&self) -> bool {
        self.name().ends_with(b"/.git")
    }

    fn children(&self) -> io::Result<Vec<Self>> {
        let mut children = Vec::with_capacity(USUAL_CHILDREN);
        for child in fs::read_dir(&self.path)? {
            let child = child?;
            match child.metadata() {
                Ok(metadata) => {
                    children.push(Self { path: self.path_of(&child), metadata, top_length: self.top_length })
                }
                // A script's background process may still be making and removing files.
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        Ok(children)
    }

    /// This is `DirEntry::path` without its reallocation. The allocator has one lock, which all threads wait for.
    fn path_of(&self, child: &DirEntry) -> PathBuf {
        let name = child.file_name();
        let mut path = PathBuf::with_capacity(self.path.as_os_str().len() + 1 + name.len());
        path.extend([self.path.as_os_str(), &name]);
        path
    }
}

/// What [`Entry::name`] is for the entry at `path` from the top, whether or not that exists.
pub fn name_of(path: &Path) -> Vec<u8> {
    [b"/", path.as_os_str().as_bytes()].concat()
}

/// Calls `visit` with each folder and its children, and goes on into the folders that it leaves among those. No symlink
/// is followed. Each thread collects into a `T` of its own.
pub fn walk<T: Default + Send>(
    top: Entry,
    visit: impl Fn(&mut T, &Entry, &mut Vec<Entry>) + Sync,
) -> io::Result<Vec<T>> {
    let waiting = Mutex::new(vec![top]);
    let visit_until = |limit: usize| {
        let mut found = T::default();
        let next = || Some(lock(&waiting)).filter(|waiting| waiting.len() < limit)?.pop();
        while let Some(folder) = next() {
            let mut children = folder.children()?;
            visit(&mut found, &folder, &mut children);
            children.retain(|child| child.metadata.is_dir());
            lock(&waiting).append(&mut children);
        }
        io::Result::Ok(found)
    };
    let mut found = vec![visit_until(FOLDERS_FOR_THREADS)?];
    if lock(&waiting).is_empty() {
        return Ok(found);
    }
    thread::scope(|scope| {
        let count = thread::available_parallelism().map_or(1, NonZeroUsize::get).min(MAX_THREADS);
        let start = |_| thread::Builder::new().spawn_scoped(scope, || visit_until(usize::MAX));
        for thread in (0..count).map(start).collect::<io::Result<Vec<_>>>()? {
            found.push(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?);
        }
        Ok(found)
    })
}
