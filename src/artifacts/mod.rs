//! Plans, logs and rescued states at rest: packed, encrypted, and kept until they expire.

mod archive;
pub mod bucket;
mod digest;
mod encryption;
mod key;
mod logs;
mod states;
mod values;

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek},
    path::PathBuf,
    sync::Arc,
};

use futures_util::{StreamExt, TryStreamExt};
use jiff::{SignedDuration, Timestamp};
use object_store::{ObjectStoreExt, buffered::BufWriter, path::Path as Name};
use tokio::io::AsyncWriteExt;

use self::{
    bucket::Bucket,
    encryption::{Decryptor, Encryptor},
};
use crate::{
    domain::{
        base::{PlanId, Serial},
        terraform::PLAN_LIFETIME,
    },
    fault::{Fault, blocking},
    system::sandbox::Sandbox,
};

pub use self::{
    archive::PlanFiles,
    digest::sha256,
    key::{Key, Keyring},
    logs::{LogChunk, LogPart},
};

const PLANS: &str = "plans";
/// The smallest part of an upload that S3 takes.
const UPLOAD_PART_SIZE: usize = 5 << 20;
/// The name of a log chunk has twelve digits for an id. A longer number is some other program's, such as a timestamp.
const ID_LIMIT: i64 = 1_000_000_000_000;

#[derive(Clone)]
pub struct ArtifactStore {
    bucket: Bucket,
    pub keys: Keyring,
    /// The folder for the nameless temporary files that hold encrypted data during an upload or a download.
    spool: Arc<PathBuf>,
}

impl ArtifactStore {
    pub fn new(bucket: Bucket, keys: Keyring, spool: PathBuf) -> Self {
        Self { bucket, keys, spool: spool.into() }
    }

    pub async fn store(&self, plan: PlanId, sandbox: Sandbox, contents: PlanFiles) -> Result<(), Fault> {
        self.put(name_of(plan), move |encryptor| sandbox.inside(|| archive::pack(&contents, encryptor).map(drop))).await
    }

    /// Fails if the artifact is missing, or differs in any byte from what was stored under this plan's name.
    pub async fn restore(&self, plan: PlanId, sandbox: Sandbox, base: PathBuf) -> Result<(), Fault> {
        let mut decryptor = self.get(&name_of(plan)).await?;
        let unpack = move || {
            archive::unpack(&mut decryptor, &base).map_err(root_cause)?;
            // The archive ends before the stream does, and only the stream's end proves that nothing was cut off.
            io::copy(&mut decryptor, &mut io::sink()).map(drop)
        };
        Ok(blocking(move || sandbox.inside(unpack)).await?)
    }

    pub async fn remove_expired(&self, now: Timestamp) -> Result<(), Fault> {
        for (folder, lifetime) in [(PLANS, PLAN_LIFETIME), (logs::FOLDER, logs::LIFETIME)] {
            let is_expired = move |made: i64| SignedDuration::from_secs(now.as_second() - made) > lifetime;
            let expired = self.bucket.list(Some(&folder.into())).try_filter_map(move |file| async move {
                Ok((is_ours(&file.location) && is_expired(file.last_modified.timestamp())).then_some(file.location))
            });
            let mut removals = self.bucket.delete_stream(expired.boxed());
            while let Some(removal) = removals.next().await {
                match removal {
                    // Another replica may have removed the file first.
                    Ok(_) | Err(object_store::Error::NotFound { .. }) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
        Ok(())
    }

    /// The highest id that a plan, a log or a rescued state is stored under, or 0.
    pub async fn highest_id(&self) -> Result<Serial, Fault> {
        let mut highest = 0;
        for folder in [PLANS, logs::FOLDER, states::FOLDER] {
            let listed = self.bucket.list_with_delimiter(Some(&folder.into())).await?;
            let names = listed.objects.iter().map(|file| &file.location).chain(&listed.common_prefixes);
            let ids = names.filter_map(|name| name.filename()?.parse().ok()).filter(|id| *id < ID_LIMIT);
            highest = ids.fold(highest, i64::max);
        }
        Ok(Serial(highest))
    }

    /// Writes, reads, lists and deletes a test file, to check that the server has every permission that it needs.
    pub async fn check_access(&self) -> Result<(), Fault> {
        let name = Name::from(format!("{PLANS}/-{}", getrandom::u32().map_err(Fault::outage)?));
        self.put(name.clone(), |_| Ok(())).await?;
        io::copy(&mut self.get(&name).await?, &mut io::sink())?;
        self.bucket.list(Some(&PLANS.into())).try_next().await?;
        Ok(self.bucket.delete(&name).await?)
    }

    /// Encrypts and uploads what `write` produces. Once this returns, the file survives a crash.
    async fn put(
        &self,
        name: Name,
        write: impl FnOnce(&mut Encryptor<File>) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Fault> {
        let mut encryptor = Encryptor::new(self.keys.current(), name.as_ref(), tempfile::tempfile_in(&*self.spool)?)?;
        let encrypted = blocking(move || {
            write(&mut encryptor)?;
            let mut file = encryptor.finish()?;
            file.rewind().map(|()| file)
        });
        let mut encrypted = tokio::fs::File::from_std(encrypted.await?);
        let mut upload = BufWriter::with_capacity(self.bucket.clone(), name, UPLOAD_PART_SIZE).with_max_concurrency(1);
        let uploaded = async {
            tokio::io::copy(&mut encrypted, &mut upload).await?;
            upload.shutdown().await
        };
        uploaded.await.map_err(|error| Fault::outage(format!("the artifact store failed: {error}")))
    }

    async fn get(&self, name: &Name) -> Result<Decryptor<impl Read + Send + use<>>, Fault> {
        let mut encrypted = tokio::fs::File::from_std(tempfile::tempfile_in(&*self.spool)?);
        let mut download = self.bucket.get(name).await?.into_stream();
        while let Some(bytes) = download.try_next().await? {
            encrypted.write_all(&bytes).await?;
        }
        encrypted.flush().await?;
        let mut encrypted = encrypted.into_std().await;
        encrypted.rewind()?;
        Ok(Decryptor::new(&self.keys, name.as_ref(), BufReader::new(encrypted))?)
    }
}

/// The root cause of `error`, which `tar` wraps in messages of its own.
fn root_cause(error: io::Error) -> io::Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    io::Error::new(error.kind(), causes.last().map(ToString::to_string).unwrap_or_default())
}

/// Whether plangate wrote this file. The bucket may have other uses, with folders of the same names.
fn is_ours(name: &Name) -> bool {
    match name.as_ref().split('/').collect::<Vec<_>>()[..] {
        [logs::FOLDER, run, chunk] => run.parse::<i64>().is_ok() && LogChunk::parse(chunk).is_some(),
        [PLANS | states::FOLDER, number] => number.parse::<i64>().is_ok(),
        _ => false,
    }
}

fn name_of(plan: PlanId) -> Name {
    format!("{PLANS}/{plan}").into()
}

#[cfg(test)]
mod tests;
