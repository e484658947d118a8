//! A short name for a folder whose own path is too long to hold a Unix socket.

use std::{
    io,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
};

/// The path of a socket has 107 bytes, of which a run's folder, its `tmp` and a provider's socket take 32.
const MAX_PATH_BYTES: usize = 75;

/// A symlink to the folder. It holds no data, so there is nothing to clean up. It stays when the server stops, because
/// an apply that outlives the server still uses it.
#[derive(Debug)]
pub struct ShortLink {
    link: PathBuf,
    target: PathBuf,
}

impl ShortLink {
    pub fn is_needed_for(dir: &Path) -> bool {
        dir.as_os_str().len() > MAX_PATH_BYTES
    }

    /// Creates the link `name` in the first of `folders` where that works. After a restart, this finds the same link.
    pub fn create(target: &Path, name: &str, folders: impl IntoIterator<Item = PathBuf>) -> Option<Self> {
        let links = folders.into_iter().map(|dir| dir.join(name)).filter(|link| !Self::is_needed_for(link));
        links.map(|link| Self { link, target: target.to_owned() }).find(|link| link.restore().is_ok())
    }

    pub fn path(&self) -> &Path {
        &self.link
    }

    /// Creates the link again if it is gone, for example after `/var/tmp` was cleaned.
    pub fn restore(&self) -> io::Result<()> {
        let Err(error) = symlink(&self.target, &self.link) else { return Ok(()) };
        // An existing link must be ours, because another user could point their link elsewhere at any time.
        let is_ours = self.link.symlink_metadata().is_ok_and(|link| link.uid() == rustix::process::geteuid().as_raw());
        if is_ours && self.link.read_link()? == self.target {
            return Ok(());
        }
        let link = self.link.display();
        Err(io::Error::other(format!("cannot make the link {link} for TMPDIR ({error}): remove what is in its place")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_that_is_missing_long_or_taken_is_skipped_and_a_restart_finds_the_same_link() {
        let top = tempfile::tempdir_in("/tmp").unwrap();
        let folders = ["missing", &"x".repeat(MAX_PATH_BYTES), "taken", "free"].map(|name| top.path().join(name));
        folders[1..].iter().for_each(|dir| std::fs::create_dir(dir).unwrap());
        symlink("/elsewhere", folders[2].join("link")).unwrap();
        for _start in 0..2 {
            let link = ShortLink::create("/data/work".as_ref(), "link", folders.clone()).unwrap();
            assert_eq!(link.path(), folders[3].join("link"));
        }
    }
}
