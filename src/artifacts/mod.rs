//! Plans at rest: packed, encrypted, and kept until they expire.

mod archive;
mod key;
mod seal;

use std::{
    fs::File,
    io,
    io::{BufReader, Read},
    path::{Path, PathBuf},
    time::SystemTime,
};

use sha2::{Digest as _, Sha256};
use tempfile::NamedTempFile;

pub use self::key::Key;
use self::seal::{Opener, Sealer};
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

    /// Stores `paths`, which lie in `base`.
    pub async fn store(&self, plan: PlanId, base: PathBuf, paths: Vec<PathBuf>) -> io::Result<()> {
        let vault = self.clone();
        blocking(move || vault.seal(&name(plan), |sealer| archive::pack(&base, &paths, sealer).map(drop))).await
    }

    /// Fails if the artifact is missing, or differs in any byte from what was stored under this plan's name.
    pub async fn restore(&self, plan: PlanId, base: PathBuf) -> io::Result<()> {
        let vault = self.clone();
        blocking(move || {
            let mut opener = vault.unseal(&name(plan))?;
            archive::unpack(&mut opener, &base).map_err(innermost)?;
            // The archive ends before the stream does, and only the stream's end proves that nothing was cut off.
            io::copy(&mut opener, &mut io::sink()).map(drop)
        })
        .await
    }

    /// Keeps a state that its backend did not take. It never expires: it may be the only copy.
    pub async fn rescue_state(&self, plan: PlanId, state: PathBuf) -> io::Result<()> {
        let vault = self.clone();
        blocking(move || vault.seal(&state_name(plan), |sealer| io::copy(&mut File::open(state)?, sealer).map(drop)))
            .await
    }

    pub fn export_state(&self, plan: PlanId, into: &mut impl io::Write) -> io::Result<()> {
        io::copy(&mut self.unseal(&state_name(plan))?, into).map(drop)
    }

    /// Once this returns, the file survives a crash.
    fn seal(&self, name: &str, write: impl FnOnce(&mut Sealer<NamedTempFile>) -> io::Result<()>) -> io::Result<()> {
        let mut sealer = Sealer::new(&self.key, name, NamedTempFile::new_in(&self.dir)?)?;
        write(&mut sealer)?;
        let file = sealer.finish()?;
        file.as_file().sync_all()?;
        file.persist(self.dir.join(name))?;
        File::open(&self.dir)?.sync_all()
    }

    fn unseal(&self, name: &str) -> io::Result<impl Read + use<>> {
        Opener::new(&self.key, name, BufReader::new(File::open(self.dir.join(name))?))
    }

    pub async fn remove_expired(&self, now: SystemTime) -> io::Result<()> {
        let mut files = tokio::fs::read_dir(&self.dir).await?;
        while let Some(file) = files.next_entry().await? {
            let age = file.metadata().await.and_then(|about| about.modified()).map(|made| now.duration_since(made));
            let is_state = file.path().extension().is_some_and(|kind| kind == "tfstate");
            if !is_state && matches!(age, Ok(Ok(age)) if age > LIFETIME.unsigned_abs()) {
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

fn state_name(plan: PlanId) -> String {
    format!("{plan}.tfstate")
}

pub async fn digest_file(path: &Path) -> io::Result<Digest> {
    let path = path.to_owned();
    blocking(move || sha256(&path)).await
}

/// What `sha256sum` would print. It blocks.
pub fn sha256(path: &Path) -> io::Result<Digest> {
    let (mut file, mut hasher, mut chunk) = (File::open(path)?, Sha256::new(), vec![0; 64 << 10]);
    while let size @ 1.. = file.read(&mut chunk)? {
        hasher.update(&chunk[..size]);
    }
    Ok(Digest::from_bytes(hasher.finalize()))
}

#[cfg(test)]
mod tests;
