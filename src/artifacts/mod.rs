//! Plans at rest: packed, encrypted, and kept until they expire.

mod archive;
mod key;
mod seal;

use std::{
    fs::File,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
    time::SystemTime,
};

use sha2::{Digest as _, Sha256};

pub use self::key::Key;
use crate::{
    domain::{
        ids::PlanId,
        plan::{Digest, LIFETIME},
    },
    fault::blocking,
};

#[derive(Clone)]
pub struct Vault {
    dir: PathBuf,
    pub key: Key,
}

impl Vault {
    pub fn open(dir: PathBuf, key: Key) -> io::Result<Self> {
        std::fs::create_dir_all(&dir)?;
        Ok(Self { dir, key })
    }

    /// Stores `paths`, which lie in `base`. Once this returns they survive a crash.
    pub async fn store(&self, plan: PlanId, base: PathBuf, paths: Vec<PathBuf>) -> io::Result<()> {
        let (vault, name) = (self.clone(), name(plan));
        blocking(move || {
            let sealer = seal::Sealer::new(&vault.key, &name, tempfile::NamedTempFile::new_in(&vault.dir)?)?;
            let file = archive::pack(&base, &paths, sealer)?.finish()?;
            file.as_file().sync_all()?;
            file.persist(vault.dir.join(name))?;
            File::open(&vault.dir)?.sync_all()
        })
        .await
    }

    /// Fails if the artifact is missing, or differs in any byte from what was stored under this plan's name.
    pub async fn restore(&self, plan: PlanId, base: PathBuf) -> io::Result<()> {
        let (vault, name) = (self.clone(), name(plan));
        blocking(move || {
            let mut opener = seal::Opener::new(&vault.key, &name, BufReader::new(File::open(vault.dir.join(&name))?))?;
            archive::unpack(&mut opener, &base).map_err(innermost)?;
            // The archive ends before the stream does, and only the stream's end proves that nothing was cut off.
            io::copy(&mut opener, &mut io::sink()).map(drop)
        })
        .await
    }

    pub async fn remove_expired(&self, now: SystemTime) -> io::Result<()> {
        let mut files = tokio::fs::read_dir(&self.dir).await?;
        while let Some(file) = files.next_entry().await? {
            let age = file.metadata().await.and_then(|about| about.modified()).map(|made| now.duration_since(made));
            if matches!(age, Ok(Ok(age)) if age > LIFETIME.unsigned_abs()) {
                tokio::fs::remove_file(file.path()).await?;
            }
        }
        Ok(())
    }
}

/// tar wraps the reason in words of its own.
fn innermost(error: io::Error) -> io::Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    io::Error::new(error.kind(), causes.last().map(ToString::to_string).unwrap_or_default())
}

fn name(plan: PlanId) -> String {
    format!("{plan}.plan")
}

/// What `sha256sum` would print.
pub async fn digest_file(path: &Path) -> io::Result<Digest> {
    let path = path.to_owned();
    blocking(move || {
        let (mut file, mut hasher, mut chunk) = (File::open(path)?, Sha256::new(), vec![0; 64 << 10]);
        while let size @ 1.. = file.read(&mut chunk)? {
            hasher.update(&chunk[..size]);
        }
        Ok(Digest::from_bytes(hasher.finalize()))
    })
    .await
}

#[cfg(test)]
mod tests;
