//! All SQL. The same statements run on SQLite and PostgreSQL.

mod arrivals;
mod audit;
mod background_jobs;
mod cleanup;
mod drift_monitors;
mod effects;
mod history;
mod inbox;
mod outbox;
mod plans;
mod queue;
mod replays;
mod servers;
mod syncs;
mod transaction;
mod wakeups;
mod workflows;

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde::{Serialize, de::DeserializeOwned};
use sqlx::{AnyPool, Executor, any::AnyPoolOptions, pool::PoolConnection};
use tokio::sync::{Mutex, MutexGuard};

use crate::{artifacts::Keyring, domain::rules::ServerConfig, fault::Fault};

pub use self::{
    audit::{AUDIT_PAGE, AuditFilter, AuditReader, Cursor},
    background_jobs::ClaimedJob,
    inbox::{Delivery, PendingEvent},
    outbox::Draft,
    syncs::SyncLease,
    transaction::Acknowledgement,
    wakeups::Work,
};

type Transaction = sqlx::Transaction<'static, sqlx::Any>;

pub struct Store {
    reader: AnyPool,
    /// One connection on SQLite, so that writers queue here and not on the file's lock.
    writer: AnyPool,
    config: Arc<ServerConfig>,
    url: String,
    wakeups: wakeups::Wakeups,
    queue: queue::QueueCopy,
    cipher: workflows::StepCipher,
    /// All but webhooks line up here for the writer, so that a webhook is never far from the front.
    turnstile: Mutex<()>,
    /// Decisions wait for each other here, and not each on a connection of its own.
    deciding: Mutex<()>,
    arrivals: Arc<arrivals::Arrivals>,
}

/// Work that is due and not done.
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
    pub async fn open(url: &str, config: Arc<ServerConfig>) -> Result<Self, Fault> {
        sqlx::any::install_default_drivers();
        let (reader, writer) = if is_postgres(url) {
            let pool = postgres_pool().connect(url).await?;
            (pool.clone(), pool)
        } else {
            let writer = sqlite_pool(1).connect(url).await?;
            (sqlite_pool(2).connect_lazy(url)?, writer)
        };
        // During a rolling update, and after a rollback, the database has migrations that this version does not know.
        sqlx::migrate!().set_ignore_missing(true).run(&writer).await.map_err(Fault::broken)?;
        Ok(Self {
            reader,
            writer,
            config,
            url: url.to_owned(),
            wakeups: Default::default(),
            queue: Default::default(),
            cipher: Default::default(),
            turnstile: Mutex::default(),
            deciding: Mutex::default(),
            arrivals: Default::default(),
        })
    }

    /// For a store that roots are written to.
    pub fn with_keys(self, keys: Keyring) -> Self {
        Self { cipher: workflows::StepCipher(Some(keys)), ..self }
    }

    async fn write(&self) -> sqlx::Result<PoolConnection<sqlx::Any>> {
        let _turn = self.line_up().await;
        self.writer.acquire().await
    }

    async fn begin(&self) -> sqlx::Result<Transaction> {
        let _turn = self.line_up().await;
        self.writer.begin().await
    }

    /// PostgreSQL has connections to spare.
    async fn line_up(&self) -> Option<MutexGuard<'_, ()>> {
        if is_postgres(&self.url) { None } else { Some(self.turnstile.lock().await) }
    }

    async fn backlog(&self, select: &'static str) -> Result<Backlog, Fault> {
        let select = sqlx::query_as::<_, (i64, Option<i64>)>(select).bind(Timestamp::now().as_millisecond());
        let (size, since) = select.fetch_one(&self.reader).await?;
        Ok(Backlog { size, since: since.map(from_millis) })
    }

    pub async fn ping(&self) -> Result<(), Fault> {
        sqlx::query("SELECT serial FROM counter").execute(&self.reader).await?;
        Ok(())
    }
}

fn is_postgres(url: &str) -> bool {
    !url.starts_with("sqlite:")
}

fn postgres_pool() -> AnyPoolOptions {
    // A replica that stands still with the lock would stop all others, so the database hangs up on it.
    const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '5s'; SET tcp_user_timeout = '10s'";
    let options = AnyPoolOptions::new().max_connections(10).acquire_timeout(Duration::from_secs(10));
    options.after_connect(|connection, _| Box::pin(async move { connection.execute(SETTINGS).await.map(drop) }))
}

fn sqlite_pool(connections: u32) -> AnyPoolOptions {
    const SETTINGS: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
    let options = AnyPoolOptions::new().max_connections(connections).test_before_acquire(false);
    options.after_connect(|connection, _| Box::pin(async move { connection.execute(SETTINGS).await.map(drop) }))
}

impl From<sqlx::Error> for Fault {
    fn from(error: sqlx::Error) -> Self {
        let cause = format!("the database failed: {error}");
        // PostgreSQL's classes for bad data and for a value past its limits.
        let bad_data = |code: &str| code.len() == 5 && ["22", "54"].iter().any(|class| code.starts_with(class));
        let our_fault = error.as_database_error().is_some_and(|error| {
            error.kind() != sqlx::error::ErrorKind::Other || error.code().is_some_and(|code| bad_data(&code))
        });
        if our_fault { Self::Broken(cause) } else { Self::outage(cause) }
    }
}

/// The keys whose value is new, different or gone.
fn differences<'a, K: Ord, V: PartialEq>(
    before: &'a BTreeMap<K, V>,
    after: &'a BTreeMap<K, V>,
) -> Vec<(&'a K, Option<&'a V>)> {
    let gone = before.keys().filter(|key| !after.contains_key(key)).map(|key| (key, None));
    let changed = after.iter().filter(|(key, value)| before.get(key) != Some(value));
    gone.chain(changed.map(|(key, value)| (key, Some(value)))).collect()
}

fn to_json(value: &impl Serialize) -> Result<String, Fault> {
    serde_json::to_string(value).map_err(Fault::broken)
}

/// A kind of record that only a newer version knows waits for a replica that has that version.
fn from_json<T: DeserializeOwned>(text: &str) -> Result<T, Fault> {
    serde_json::from_str(text).map_err(|error| match error.to_string() {
        cause if cause.starts_with("unknown variant") => {
            Fault::outage(format!("a stored record is of a newer plangate: upgrade this one ({cause})"))
        }
        cause => Fault::Broken(format!("a stored record cannot be read: {cause}")),
    })
}

fn from_millis(millis: i64) -> Timestamp {
    Timestamp::from_millisecond(millis).unwrap_or(Timestamp::MAX)
}

fn random_name() -> Result<String, Fault> {
    Ok(format!("{:016x}", getrandom::u64().map_err(Fault::outage)?))
}

#[cfg(test)]
mod tests;
