//! Digests of files.

use std::io::{self, Read};

use sha2::{Digest as _, Sha256};

use crate::domain::base::Digest;

/// What `sha256sum` would print. It blocks.
pub fn sha256(mut file: impl Read) -> io::Result<Digest> {
    let (mut hasher, mut chunk) = (Sha256::new(), vec![0; 64 << 10]);
    while let size @ 1.. = file.read(&mut chunk)? {
        hasher.update(&chunk[..size]);
    }
    Ok(Digest::from_bytes(hasher.finalize()))
}
