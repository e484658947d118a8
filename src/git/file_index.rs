//! What each file of a checkout looked like when it was handed to a run.
//!
//! Git's own index cannot serve for this: the run can write it, it knows nothing of `.git` or of folders, and it
//! compares times in whole seconds. This index stays in the server's memory. It relies on the inode's change time,
//! which every write, `chmod`, `link` and `touch` moves, and which no process can set. All functions here block.

use std::{
    collections::HashMap,
    fs::{self, Metadata},
    hash::{BuildHasher, RandomState},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::walk::{Entry, name_of, walk};
use crate::system::disk::remove;

/// The coarsest file systems keep times in steps of two seconds.
const MAX_CLOCK_TICK: Duration = Duration::from_millis(2100);

/// The index keeps only two hashes for each file, so a large tree takes little memory. A run does not know their key.
#[derive(Clone, Default)]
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

/// What a walk has found that is no longer as it was recorded.
#[derive(Default)]
struct Differences {
    changed: Vec<PathBuf>,
    /// The folders that hold nothing that is still as it was recorded.
    emptied: Vec<PathBuf>,
    unchanged: usize,
}

impl FileIndex {
    /// Records every file under `top`. Returns only once any further write would be noticed.
    pub fn record(top: &Path) -> io::Result<Self> {
        let mut index = Self::default();
        let describe =
            |entry: &Entry| (index.key_of(entry.name()), index.fingerprint(entry), change_time(&entry.metadata));
        let top_entry = Entry::top(top)?;
        let own = vec![describe(&top_entry)];
        let found = walk(top_entry, |found: &mut Vec<_>, _, children| {
            children.retain(|child| !child.is_git_dir());
            found.extend(children.iter().map(describe));
        })?;
        let found = || found.iter().flatten().chain(&own);
        index.entries = found().map(|&(key, fingerprint, _)| (key, fingerprint)).collect();
        wait_for_clock_to_pass(found().map(|&(_, _, changed_at)| changed_at).max().unwrap_or_default(), top)?;
        Ok(index)
    }

    /// Like [`Self::record`], if only the files at `paths` have been written or removed since this index was true.
    pub fn updated(&self, top: &Path, paths: &[PathBuf]) -> io::Result<Self> {
        let mut index = self.clone();
        let mut newest = (0, 0);
        for path in paths {
            let mut is_in_a_folder = true;
            // The folders above a file come and go with it, and one of them may have become a symlink.
            for step in path.ancestors().collect::<Vec<_>>().into_iter().rev().skip(1) {
                let found = if is_in_a_folder { Entry::below(top, step)? } else { None };
                is_in_a_folder = found.as_ref().is_some_and(|entry| entry.metadata.is_dir());
                let key = self.key_of(&name_of(step));
                match found {
                    Some(entry) => {
                        newest = newest.max(change_time(&entry.metadata));
                        index.entries.insert(key, self.fingerprint(&entry));
                    }
                    None => _ = index.entries.remove(&key),
                }
            }
        }
        wait_for_clock_to_pass(newest, top)?;
        Ok(index)
    }

    pub fn changes(&self, top: &Path) -> io::Result<Changes> {
        let top = Entry::top(top)?;
        if !top.metadata.is_dir() {
            return Ok(Changes { written: vec![top.path], has_deletions: true });
        }
        let found = walk(top, |(written, known): &mut (Vec<_>, usize), _, children| {
            children.retain(|child| !child.is_git_dir());
            children.retain(|child| {
                let is_known = self.entries.contains_key(&self.key_of(child.name()));
                let is_a_known_folder = is_known && child.metadata.is_dir();
                *known += usize::from(is_known);
                if !is_a_known_folder && !self.has(child) {
                    written.push(child.path.clone());
                }
                is_a_known_folder
            });
        })?;
        let known = 1 + found.iter().map(|(_, known)| known).sum::<usize>();
        let mut written: Vec<_> = found.into_iter().flat_map(|(written, _)| written).collect();
        written.sort();
        Ok(Changes { written, has_deletions: known < self.count() })
    }

    /// The number of files and folders.
    pub fn count(&self) -> usize {
        self.entries.len()
    }

    /// Removes all that is not as it was recorded, every `.git`, and the folders that are then empty. Returns whether
    /// all that was recorded is still there.
    pub fn remove_changes(&self, top: &Path) -> io::Result<bool> {
        let top_entry = Entry::top(top)?;
        if !self.has(&top_entry) {
            return Err(io::Error::other("the checkout's own folder was changed or replaced"));
        }
        let found = walk(top_entry, |found: &mut Differences, folder, children| {
            found.changed.extend(children.extract_if(.., |child| !self.has(child)).map(|child| child.path));
            found.unchanged += children.len();
            if children.is_empty() {
                found.emptied.push(folder.path.clone());
            }
        })?;
        found.iter().flat_map(|found| &found.changed).try_for_each(|path| remove(path))?;
        for folder in found.iter().flat_map(|found| &found.emptied).filter(|folder| *folder != top) {
            remove(folder)?;
            remove_empty_folders_above(folder, top);
        }
        let unchanged = 1 + found.iter().map(|found| found.unchanged).sum::<usize>();
        Ok(unchanged == self.count() && found.iter().all(|found| found.emptied.is_empty()))
    }

    fn key_of(&self, name: &[u8]) -> u64 {
        self.key.hash_one(name)
    }

    fn has(&self, entry: &Entry) -> bool {
        self.entries.get(&self.key_of(entry.name())).is_some_and(|known| *known == self.fingerprint(entry))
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

/// A write within the same tick of the file system's clock would leave a file's change time as it is.
fn wait_for_clock_to_pass(time: (i64, i64), top: &Path) -> io::Result<()> {
    let began = Instant::now();
    while change_time(&tempfile::tempfile_in(top.join(".git"))?.metadata()?) <= time && began.elapsed() < MAX_CLOCK_TICK
    {
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

fn change_time(metadata: &Metadata) -> (i64, i64) {
    (metadata.ctime(), metadata.ctime_nsec())
}

pub fn remove_empty_folders_above(path: &Path, top: &Path) {
    _ = path.ancestors().skip(1).take_while(|folder| *folder != top).try_for_each(fs::remove_dir);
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
            assert_eq!(index.remove_changes(top.path()).unwrap(), left == whole, "{script}");
            assert_eq!(listing(top.path()), left, "{script}");
        }
    }

    #[test]
    fn an_updated_index_is_the_one_that_a_walk_would_make() {
        for (script, paths) in [
            ("echo new >dir/file; mkdir -p a/b; touch a/b/c", &["dir/file", "a/b/c"][..]),
            ("rm -r dir", &["dir/file"]),
            ("rm -r dir kept; mkdir kept; touch kept/file; ln -s kept dir", &["dir", "dir/file", "kept", "kept/file"]),
        ] {
            let (top, index) = after(script);
            let index = index.updated(top.path(), &paths.iter().map(PathBuf::from).collect::<Vec<_>>()).unwrap();
            assert!(index.remove_changes(top.path()).unwrap(), "{script}");
        }
    }

    #[test]
    fn a_tree_that_needs_threads_is_verified_to_its_last_file() {
        let (top, _) = after("for n in $(seq 200); do mkdir -p many/$n/below; touch many/$n/below/file; done");
        let index = FileIndex::record(top.path()).unwrap();
        assert!(index.changes(top.path()).unwrap().written.is_empty());
        let written: Vec<_> = [1, 100, 200].map(|n| top.path().join(format!("many/{n}/below/file"))).into();
        written.iter().for_each(|file| fs::write(file, "dirty").unwrap());
        assert_eq!(index.changes(top.path()).unwrap().written, written);
        assert!(!index.remove_changes(top.path()).unwrap());
        assert_eq!(top.path().join("many").read_dir().unwrap().count(), 197);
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
