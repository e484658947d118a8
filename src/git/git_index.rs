//! A copy of a checkout's `.git/index`, with which git writes only the files that the next commit changes.

use std::{
    fs::File,
    io::{self, Seek},
    path::Path,
    sync::Mutex,
};

use tempfile::SpooledTempFile;

use crate::system::sync::lock;

/// A larger index is kept in a file without a name, which no run can reach. That is from about 600 files on.
const MAX_BYTES_IN_MEMORY: usize = 64 << 10;

/// The methods of this type block.
pub struct GitIndex(Mutex<SpooledTempFile>);

impl GitIndex {
    pub fn copy_from(git_dir: &Path) -> io::Result<Self> {
        let mut copy = tempfile::spooled_tempfile_in(MAX_BYTES_IN_MEMORY, git_dir);
        io::copy(&mut File::open(git_dir.join("index"))?, &mut copy)?;
        Ok(Self(copy.into()))
    }

    pub fn write_to(&self, git_dir: &Path) -> io::Result<()> {
        let mut copy = lock(&self.0);
        copy.rewind()?;
        io::copy(&mut *copy, &mut File::create_new(git_dir.join("index"))?).map(drop)
    }
}
