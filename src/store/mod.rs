//! All SQL. The same statements run on SQLite and PostgreSQL.
//!
//! Some tables and columns keep older names: `pulls` has every subject, with its header in `cover` and its failed syncs
//! in `setbacks`, and a column `pull` holds a subject's id.

mod audit;
mod audit_chain;
mod background_jobs;
mod cleanup;
mod connections;
mod drift_monitors;
mod effects;
mod event_batch;
mod history;
mod inbox;
mod interests;
mod inventory;
mod last_witness;
mod offline;
mod outbox;
mod plans;
mod polls;
mod pushes;
mod queue;
mod replays;
mod repo_names;
mod rules;
mod servers;
mod sessions;
mod snapshots;
mod stalls;
mod step_cipher;
mod subjects;
mod syncs;
mod transaction;
mod wakeups;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, de::DeserializeOwned};
use tokio::sync::{Mutex, MutexGuard};

use self::connections::{Connection, Pool, PooledConnection, Transaction, is_postgres};
use crate::{artifacts::Keyring, audit::SigningKey, config::LiveConfig, domain::base::Repo, fault::Fault};

pub use self::{
    audit::{AUDIT_PAGE, Cursor},
    background_jobs::ClaimedJob,
    inbox::{Delivery, PendingEvent},
    offline::OfflineReader,
    outbox::Draft,
    polls::DuePoll,
    syncs::SyncLease,
    transaction::Acknowledgement,
    wakeups::Work,
};

pub struct Store {
    reader: Pool,
    writer: Pool,
    config: LiveConfig,
    url: String,
    wakeups: wakeups::Wakeups,
    queue: queue::QueueCache,
    subjects: subjects::SubjectCache,
    cipher: step_cipher::StepCipher,
    signing_key: Option<SigningKey>,
    last_witness: last_witness::LastWitness,
    /// Every writer but a webhook waits here first, so that a webhook is never far from the front of the writer's line.
    writer_line: Mutex<()>,
    /// Decisions wait for each other here, so that they do not each hold a connection while they wait.
    decision_lock: Mutex<()>,
    event_batch: Arc<event_batch::EventBatch>,
}

/// The events or comments that are due and not done.
pub struct Backlog {
    pub size: i64,
    pub since: Option<Timestamp>,
}

impl Store {
    pub fn sqlite_url(file: &Path) -> String {
        let path = file.to_string_lossy().replace('%', "%25").replace('?', "%3F").replace('#', "%23");
        format!("sqlite://{}?mode=rwc", path.replace(' ', "%20"))
    }

    /// Connects, and brings the schema up to date.
    pub async fn open(url: &str, config: LiveConfig) -> Result<Self, Fault> {
        let (reader, writer) = connections::open(url).await?;
        let store = Self {
            subjects: Default::default(),
            reader,
            writer,
            config,
            url: url.to_owned(),
            wakeups: Default::default(),
            queue: Default::default(),
            cipher: Default::default(),
            signing_key: None,
            last_witness: Default::default(),
            writer_line: Mutex::default(),
            decision_lock: Mutex::default(),
            event_batch: Default::default(),
        };
        store.load_repo_names().await?;
        Ok(store)
    }

    /// Sets the keys that encrypt workflow steps and sign the audit trail. A store needs them to make decisions.
    pub fn with_keys(self, keys: Keyring) -> Result<Self, Fault> {
        let signing_key = Some(SigningKey::derive(keys.current())?);
        Ok(Self { signing_key, cipher: step_cipher::StepCipher(Some(keys)), ..self })
    }

    pub fn with_witness_file(self, file: PathBuf) -> Self {
        Self { last_witness: last_witness::LastWitness::kept_in(file), ..self }
    }

    async fn write(&self) -> sqlx::Result<PooledConnection> {
        let _guard = self.wait_in_line().await;
        self.writer.acquire().await
    }

    async fn begin(&self) -> sqlx::Result<Transaction> {
        let _guard = self.wait_in_line().await;
        self.writer.begin().await
    }

    /// Only SQLite needs the line, because PostgreSQL has connections to spare.
    async fn wait_in_line(&self) -> Option<MutexGuard<'_, ()>> {
        if is_postgres(&self.url) { None } else { Some(self.writer_line.lock().await) }
    }

    async fn backlog(&self, select: &'static str) -> Result<Backlog, Fault> {
        let select = sqlx::query_as::<_, (i64, Option<i64>)>(select).bind(Timestamp::now().as_millisecond());
        let (size, since) = select.fetch_one(&self.reader).await?;
        Ok(Backlog { size, since: since.map(from_millis) })
    }
}

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        let cause = format!("the database failed: {error}");
        // These are PostgreSQL's error classes for bad data, and for a value past its limits.
        let bad_data = |code: &str| code.len() == 5 && ["22", "54"].iter().any(|class| code.starts_with(class));
        let our_fault = error.as_database_error().is_some_and(|error| {
            error.kind() != sqlx::error::ErrorKind::Other || error.code().is_some_and(|code| bad_data(&code))
        });
        if our_fault { Self::Broken(cause) } else { Self::outage(cause) }
    }
}

fn to_json(value: &impl Serialize) -> Result<String, Fault> {
    serde_json::to_string(value).map_err(Fault::broken)
}

/// A kind of record that only a newer version knows is an outage, so that it waits for a replica with that version.
fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, Fault> {
    serde_json::from_str(text).map_err(|error| match error.to_string() {
        cause if cause.starts_with("unknown variant") => {
            Fault::outage(format!("a stored record is of a newer plangate: upgrade this server ({cause})"))
        }
        cause => Fault::Broken(format!("a stored record cannot be read: {cause}")),
    })
}

fn from_millis(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX)
}

/// Returns the time that was `age` before `now`, as the database stores times.
fn millis_before(now: Timestamp, age: SignedDuration) -> Result<i64, Fault> {
    now.checked_sub(age).map(Timestamp::as_millisecond).map_err(Fault::broken)
}

/// Forges ignore the letter case of a repository's name.
fn repo_key(repo: &Repo) -> String {
    repo.in_lower_case().to_string()
}

fn random_name() -> Result<String, Fault> {
    Ok(format!("{:016x}", getrandom::u64().map_err(Fault::outage)?))
}

#[cfg(test)]
mod tests;
