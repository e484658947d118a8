//! The connections to the database. Every statement on them has a deadline, because a connection whose other end is
//! lost stays silent for ever, and its statement may hold the lock that all other work needs.

use std::{fmt, io, ops::DerefMut, time::Duration};

use futures_util::{
    FutureExt, StreamExt, TryStreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use sqlx::{
    Any, AnyConnection, AnyPool, Connection as _, Either, Execute, Executor, SqlStr,
    any::{AnyPoolOptions, AnyQueryResult, AnyRow, AnyStatement, AnyTypeInfo},
    pool::PoolConnection,
};

use crate::fault::Fault;

/// This includes the wait for the database lock, which a decision on a thousand roots can hold for seconds.
const STATEMENT_DEADLINE: Duration = Duration::from_secs(20);
/// A connection that takes longer than this over a trivial statement is replaced.
const PING_DEADLINE: Duration = Duration::from_secs(2);

/// A pool, a connection or a transaction whose statements have a deadline.
pub(super) struct Timed<C: ?Sized>(C);

pub(super) type Pool = Timed<AnyPool>;
pub(super) type PooledConnection = Timed<PoolConnection<Any>>;
pub(super) type Transaction = Timed<sqlx::Transaction<'static, Any>>;
/// Either a [`PooledConnection`] or a [`Transaction`].
pub(super) type Connection = Timed<dyn DerefMut<Target = AnyConnection> + Send>;

type Results<'e> = BoxStream<'e, sqlx::Result<Either<AnyQueryResult, AnyRow>>>;

/// Returns the pool to read from and the pool to write to, once the schema is up to date. On SQLite the second has one
/// connection, so that writers wait for it and not for the file's lock.
pub(super) async fn open(url: &str) -> Result<(Pool, Pool), Fault> {
    sqlx::any::install_default_drivers();
    let (reader, writer) = if is_postgres(url) {
        // A pool would retry a refused connection until its deadline, and then hide the reason.
        in_time(STATEMENT_DEADLINE, async { require_writable(&mut AnyConnection::connect(url).await?).await }).await?;
        let pool = postgres_pool().connect_lazy(url)?;
        (pool.clone(), pool)
    } else {
        let writer = sqlite_pool(1).connect(url).await?;
        (sqlite_pool(2).connect_lazy(url)?, writer)
    };
    // During a rolling update, and after a rollback, the database has migrations that this version does not know.
    sqlx::migrate!().set_ignore_missing(true).run(&writer).await.map_err(Fault::broken)?;
    Ok((Timed(reader), Timed(writer)))
}

/// Connects without changing anything in the database, so the database may be a read-only copy.
pub(super) async fn open_to_read(url: &str) -> Result<Box<Connection>, Fault> {
    sqlx::any::install_default_drivers();
    Ok(Box::new(Timed(Box::new(in_time(STATEMENT_DEADLINE, AnyConnection::connect(url)).await?))))
}

pub(super) fn is_postgres(url: &str) -> bool {
    !url.starts_with("sqlite:")
}

fn postgres_pool() -> AnyPoolOptions {
    // A replica that stalls while it has the lock would stop all others, so the database disconnects it.
    const SETTINGS: &str = "SET idle_in_transaction_session_timeout = '5s'; SET tcp_user_timeout = '10s'";
    AnyPoolOptions::new()
        .max_connections(10)
        .acquire_timeout(Duration::from_secs(10))
        .after_connect(|connection, _| Box::pin(async move { connection.execute(SETTINGS).await.map(drop) }))
        .test_before_acquire(false)
        .before_acquire(|connection, _| {
            in_time(PING_DEADLINE, require_writable(connection)).map(|checked| checked.map(|()| true)).boxed()
        })
        // The pool's own ping has no deadline, so a silent connection would never give its place back.
        .after_release(|connection, _| {
            in_time(PING_DEADLINE, connection.ping()).map(|pinged| pinged.map(|()| true)).boxed()
        })
}

/// During a failover the address can lead to the old primary, and a connection to that stays read-only for good.
async fn require_writable(connection: &mut AnyConnection) -> sqlx::Result<()> {
    let select = sqlx::query_scalar::<_, String>("SELECT current_setting('transaction_read_only')");
    match select.fetch_one(connection).await?.as_str() {
        "off" => Ok(()),
        _ => Err(io::Error::other("the database is read-only: connect to the primary").into()),
    }
}

fn sqlite_pool(connections: u32) -> AnyPoolOptions {
    const SETTINGS: &str = "PRAGMA busy_timeout = 15000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL";
    let options = AnyPoolOptions::new().max_connections(connections).test_before_acquire(false);
    options.after_connect(|connection, _| Box::pin(async move { connection.execute(SETTINGS).await.map(drop) }))
}

async fn in_time<T>(deadline: Duration, statement: impl Future<Output = sqlx::Result<T>>) -> sqlx::Result<T> {
    let silent = |_| Err(io::Error::new(io::ErrorKind::TimedOut, format!("no answer in {deadline:?}")).into());
    tokio::time::timeout(deadline, statement).await.unwrap_or_else(silent)
}

fn all_in_time(results: Results<'_>) -> Results<'_> {
    let all = stream::once(in_time(STATEMENT_DEADLINE, results.try_collect::<Vec<_>>()));
    all.map_ok(|all| stream::iter(all).map(Ok)).try_flatten().boxed()
}

impl Pool {
    pub async fn acquire(&self) -> sqlx::Result<PooledConnection> {
        self.0.acquire().await.map(Timed)
    }

    pub async fn begin(&self) -> sqlx::Result<Transaction> {
        in_time(STATEMENT_DEADLINE, self.0.begin()).await.map(Timed)
    }
}

impl Clone for Pool {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl Transaction {
    /// After an error the transaction may be committed or not, so whatever is tried again must be safe to repeat.
    pub async fn commit(self) -> sqlx::Result<()> {
        in_time(STATEMENT_DEADLINE, self.0.commit()).await
    }
}

impl<C: ?Sized> fmt::Debug for Timed<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Timed")
    }
}

/// Implements `Executor` by passing each call to `$inner`, under the deadline.
macro_rules! timed_executor {
    ($this:ident => $inner:expr) => {
        type Database = Any;

        fn fetch_many<'e, 'q: 'e, E: 'q + Execute<'q, Any>>($this, query: E) -> Results<'e>
        where
            'c: 'e,
        {
            all_in_time($inner.fetch_many(query))
        }

        fn fetch_optional<'e, 'q: 'e, E: 'q + Execute<'q, Any>>(
            $this,
            query: E,
        ) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
        where
            'c: 'e,
        {
            in_time(STATEMENT_DEADLINE, $inner.fetch_optional(query)).boxed()
        }

        fn describe<'e>($this, sql: SqlStr) -> BoxFuture<'e, sqlx::Result<sqlx::Describe<Any>>>
        where
            'c: 'e,
        {
            in_time(STATEMENT_DEADLINE, $inner.describe(sql)).boxed()
        }

        fn prepare_with<'e>($this, sql: SqlStr, types: &'e [AnyTypeInfo]) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
        where
            'c: 'e,
        {
            in_time(STATEMENT_DEADLINE, $inner.prepare_with(sql, types)).boxed()
        }
    };
}

impl<'c> Executor<'c> for &'c Pool {
    timed_executor!(self => self.0);
}

impl<'c, C: DerefMut<Target = AnyConnection> + Send + ?Sized> Executor<'c> for &'c mut Timed<C> {
    timed_executor!(self => self.0.deref_mut());
}
