//! What each file of a checkout looked like when it was handed to a run.
//!
//! Git's own index cannot serve for this: the run can write it, it knows nothing of `.git` or of folders, and it
//! compares times in whole seconds. This index stays in the server's memory. It relies on the inode's change time,
//! which every write, `chmod`, `link` and `touch` moves, and which no process can set. All functions here block.

use std::{
    collections::HashMap,
    fs,
    fs::{Metadata, Permissions},
    hash::{BuildHasher, RandomState},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

/// The coarsest file systems keep times in steps of two seconds.
const MAX_CLOCK_TICK: Duration = Duration::from_millis(2100);

/// The index keeps only two hashes for each file, so a large tree takes little memory. A run does not know their key.
#[derive(Default)]
pub struct FileIndex {
    key: RandomState,
    /// The hash of each path from the top of the checkout, with the hash of its metadata.
    entries: HashMap<u64, u64>,
}

/// How a checkout differs from its index. What lies in a `.git` does not count.
#[derive(Default)]
pub struct Changes {
    /// The files that are new or were written, and the folders that are new.
    pub written: Vec<PathBuf>,
    pub has_deletions: bool,
}

/// A file or folder of the checkout.
struct Entry {
    path: PathBuf,
    /// The path from the top of the checkout, which moves between the pool and the runs' folders.
    name: PathBuf,
    metadata: Metadata,
}

impl FileIndex {
    /// Records every file under `top`. Returns only once any further write would be noticed.
    pub fn record(top: &Path) -> io::Result<Self> {
        let mut index = Self::default();
        let mut newest = (0, 0);
        let mut pending = vec![Entry::top(top)?];
        while let Some(entry) = pending.pop() {
            index.entries.insert(index.key.hash_one(&entry.name), index.fingerprint(&entry));
            newest = newest.max(change_time(&entry.metadata));
            pending.extend(entry.children()?.into_iter().filter(|child| !child.is_git_dir()));
        }
        // A write within the same tick of the file system's clock would leave the change time as it is.
        let began = Instant::now();
        while change_time(&tempfile::tempfile_in(top.join(".git"))?.metadata()?) <= newest
            && began.elapsed() < MAX_CLOCK_TICK
        {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(index)
    }

    pub fn changes(&self, top: &Path) -> io::Result<Changes> {
        let mut written = Vec::new();
        let mut found = 0;
        let mut pending = vec![Entry::top(top)?];
        while let Some(entry) = pending.pop() {
            let is_known = self.entries.contains_key(&self.key.hash_one(&entry.name));
            found += usize::from(is_known);
            if is_known && entry.metadata.is_dir() {
                pending.extend(entry.children()?.into_iter().filter(|child| !child.is_git_dir()));
            } else if !self.has(&entry) {
                written.push(entry.path);
            }
        }
        written.sort();
        Ok(Changes { written, has_deletions: found < self.entries.len() })
    }

    /// Removes all that is not as it was recorded, every `.git`, and the folders that are then empty.
    pub fn remove_changes(&self, top: &Path) -> io::Result<()> {
        let top = Entry::top(top)?;
        if !self.has(&top) {
            return Err(io::Error::other("the checkout's own folder was changed or replaced"));
        }
        self.remove_changes_in(&top).map(drop)
    }

    /// Returns whether anything is left in `folder`.
    fn remove_changes_in(&self, folder: &Entry) -> io::Result<bool> {
        let mut keeps_any = false;
        for entry in folder.children()? {
            if self.has(&entry) && (!entry.metadata.is_dir() || self.remove_changes_in(&entry)?) {
                keeps_any = true;
            } else {
                remove(&entry.path)?;
            }
        }
        Ok(keeps_any)
    }

    fn has(&self, entry: &Entry) -> bool {
        self.entries.get(&self.key.hash_one(&entry.name)).is_some_and(|known| *known == self.fingerprint(entry))
    }

    fn fingerprint(&self, Entry { path, metadata, .. }: &Entry) -> u64 {
        let inode = (metadata.ino(), metadata.mode(), metadata.uid(), metadata.gid());
        if metadata.is_dir() {
            // A folder's times move with its entries, so they cannot show a new extended attribute or ACL.
            let size_of_attribute_names = rustix::fs::llistxattr(path, &mut [0_u8; 0]).unwrap_or(0);
            self.key.hash_one((inode, size_of_attribute_names))
        } else {
            let modified = (metadata.mtime(), metadata.mtime_nsec());
            self.key.hash_one((inode, change_time(metadata), modified, metadata.size(), metadata.nlink()))
        }
    }
}

impl Entry {
    fn top(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.to_owned(), name: PathBuf::new(), metadata: path.symlink_metadata()? })
    }

    /// A file has no children, and neither has a symlink to a folder.
    fn children(&self) -> io::Result<Vec<Self>> {
        let mut children = Vec::new();
        if self.metadata.is_dir() {
            for child in fs::read_dir(&self.path)? {
                let child = child?;
                match child.metadata() {
                    Ok(metadata) => {
                        children.push(Self { path: child.path(), name: self.name.join(child.file_name()), metadata });
                    }
                    // A script's background process may still be making and removing files.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(children)
    }

    fn is_git_dir(&self) -> bool {
        self.name.ends_with(".git")
    }
}

fn change_time(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

/// Removes a file, a symlink or a whole folder, if it is there.
pub fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            // Some tools, Go among them, leave folders that even their owner may not write.
            let folders = walkdir::WalkDir::new(path).into_iter().flatten().filter(|found| found.file_type().is_dir());
            folders.for_each(|folder| _ = fs::set_permissions(folder.path(), Permissions::from_mode(0o700)));
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    fn after(script: &str) -> (tempfile::TempDir, FileIndex) {
        let top = tempfile::tempdir().unwrap();
        let shell =
            |script| assert!(Command::new("sh").args(["-ec", script]).current_dir(&top).status().unwrap().success());
        shell("mkdir .git dir; printf clean >dir/file; printf kept >kept");
        let index = FileIndex::record(top.path()).unwrap();
        shell(script);
        (top, index)
    }

    fn listing(top: &Path) -> Vec<String> {
        let entries = walkdir::WalkDir::new(top).min_depth(1).sort_by_file_name().into_iter().flatten();
        entries.map(|entry| entry.path().strip_prefix(top).unwrap().display().to_string()).collect()
    }

    #[test]
    fn only_what_is_untouched_is_kept() {
        let whole = &["dir", "dir/file", "kept"][..];
        let rest = &["kept"][..];
        for (script, left) in [
            ("cat dir/file >/dev/null", whole),
            ("mkdir -p dir/empty/too dir/.git; touch dir/new .git/hook; mkfifo pipe; ln -s dir link", whole),
            ("touch -r dir/file was; printf dirty >dir/file; touch -r was dir/file", rest),
            ("chmod +x dir/file", rest),
            ("chmod 701 dir", rest),
            ("ln dir/file twin", rest),
            ("mv dir other; ln -s other dir", rest),
        ] {
            let (top, index) = after(script);
            index.remove_changes(top.path()).unwrap();
            assert_eq!(listing(top.path()), left, "{script}");
        }
    }

    #[test]
    fn changes_name_a_new_folder_once_and_nothing_of_git() {
        let (top, index) = after("mkdir -p dir/new/below; echo more >>dir/file; touch .git/hook; chmod 701 dir");
        let changes = index.changes(top.path()).unwrap();
        assert_eq!(changes.written, ["dir/file", "dir/new"].map(|name| top.path().join(name)));
        assert!(!changes.has_deletions);

        let (top, index) = after("rm kept");
        assert!(index.changes(top.path()).unwrap().has_deletions);
    }
}
