//! Digests of files.

use std::io::{self, Read};

use sha2::{Digest as _, Sha256};

use crate::domain::base::Digest;

/// The digest that `sha256sum` would print. This function blocks.
pub fn sha256(mut file: impl Read) -> io::Result<Digest> {
    let mut hasher = Sha256::new();
    let mut chunk = vec![0; 64 << 10];
    while let size @ 1.. = file.read(&mut chunk)? {
        hasher.update(&chunk[..size]);
    }
    Ok(Digest::from_bytes(hasher.finalize()))
}
