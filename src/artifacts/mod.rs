//! Plans, logs and rescued states at rest: packed, encrypted, and kept until they expire.

mod archive;
pub mod bucket;
mod digest;
mod key;
mod logs;
mod seal;
mod states;
mod tickets;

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
    seal::{Opener, Sealer},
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
    archive::Contents,
    digest::sha256,
    key::{Key, Keyring},
    logs::{LogPart, Piece},
};

const PLANS: &str = "plans";
/// The smallest part of an upload that S3 takes.
const PART: usize = 5 << 20;
/// A log's names have twelve digits for an id. A longer number is some other program's, such as a time.
const ID_LIMIT: i64 = 1_000_000_000_000;

#[derive(Clone)]
pub struct Vault {
    bucket: Bucket,
    pub keys: Keyring,
    /// Where sealed files wait on their way, without a name.
    spool: Arc<PathBuf>,
}

impl Vault {
    pub fn new(bucket: Bucket, keys: Keyring, spool: PathBuf) -> Self {
        Self { bucket, keys, spool: spool.into() }
    }

    pub async fn store(&self, plan: PlanId, sandbox: Sandbox, contents: Contents) -> Result<(), Fault> {
        self.put(name_of(plan), move |sealer| sandbox.inside(|| archive::pack(&contents, sealer).map(drop))).await
    }

    /// Fails if the artifact is missing, or differs in any byte from what was stored under this plan's name.
    pub async fn restore(&self, plan: PlanId, sandbox: Sandbox, base: PathBuf) -> Result<(), Fault> {
        let mut opener = self.get(&name_of(plan)).await?;
        let unpack = move || {
            archive::unpack(&mut opener, &base).map_err(innermost)?;
            // The archive ends before the stream does, and only the stream's end proves that nothing was cut off.
            io::copy(&mut opener, &mut io::sink()).map(drop)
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
                    // Another replica came first.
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

    /// Does to a file of its own all that the server does to others.
    pub async fn try_out(&self) -> Result<(), Fault> {
        let name = Name::from(format!("{PLANS}/-{}", getrandom::u32().map_err(Fault::outage)?));
        self.put(name.clone(), |_| Ok(())).await?;
        io::copy(&mut self.get(&name).await?, &mut io::sink())?;
        self.bucket.list(Some(&PLANS.into())).try_next().await?;
        Ok(self.bucket.delete(&name).await?)
    }

    /// Once this returns, the file survives a crash.
    async fn put(
        &self,
        name: Name,
        write: impl FnOnce(&mut Sealer<File>) -> io::Result<()> + Send + 'static,
    ) -> Result<(), Fault> {
        let mut sealer = Sealer::new(self.keys.current(), name.as_ref(), tempfile::tempfile_in(&*self.spool)?)?;
        let sealed = blocking(move || {
            write(&mut sealer)?;
            let mut file = sealer.finish()?;
            file.rewind().map(|()| file)
        });
        let mut sealed = tokio::fs::File::from_std(sealed.await?);
        let mut upload = BufWriter::with_capacity(self.bucket.clone(), name, PART).with_max_concurrency(1);
        let uploaded = async {
            tokio::io::copy(&mut sealed, &mut upload).await?;
            upload.shutdown().await
        };
        uploaded.await.map_err(|error| Fault::outage(format!("the artifact store failed: {error}")))
    }

    async fn get(&self, name: &Name) -> Result<Opener<impl Read + Send + use<>>, Fault> {
        let mut sealed = tokio::fs::File::from_std(tempfile::tempfile_in(&*self.spool)?);
        let mut download = self.bucket.get(name).await?.into_stream();
        while let Some(bytes) = download.try_next().await? {
            sealed.write_all(&bytes).await?;
        }
        sealed.flush().await?;
        let mut sealed = sealed.into_std().await;
        sealed.rewind()?;
        Ok(Opener::new(&self.keys, name.as_ref(), BufReader::new(sealed))?)
    }
}

/// tar wraps the reason in words of its own.
fn innermost(error: io::Error) -> io::Error {
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    io::Error::new(error.kind(), causes.last().map(ToString::to_string).unwrap_or_default())
}

/// The bucket may have other uses, with folders of the same names.
fn is_ours(name: &Name) -> bool {
    match name.as_ref().split('/').collect::<Vec<_>>()[..] {
        [logs::FOLDER, run, piece] => run.parse::<i64>().is_ok() && Piece::named(piece).is_some(),
        [PLANS | states::FOLDER, number] => number.parse::<i64>().is_ok(),
        _ => false,
    }
}

fn name_of(plan: PlanId) -> Name {
    format!("{PLANS}/{plan}").into()
}

#[cfg(test)]
mod tests;
