//! The queue's tables, each of which is a map from a key to a record.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use serde::{Serialize, de::DeserializeOwned};
use sqlx::{AnyConnection, AssertSqlSafe};

use super::{differences, from_json, to_json};
use crate::{domain::queue::Queue, fault::Fault, sync::lock};

/// The queue as it was last read or written, with its version.
#[derive(Default)]
pub(super) struct QueueCopy(Mutex<Option<(String, Arc<Queue>)>>);

impl QueueCopy {
    /// In a transaction that sees one moment.
    pub async fn current(&self, connection: &mut AnyConnection) -> Result<Arc<Queue>, Fault> {
        let version: String =
            sqlx::query_scalar("SELECT queue_version FROM counter").fetch_one(&mut *connection).await?;
        let known = lock(&self.0).clone();
        match known {
            Some((known, queue)) if known == version => Ok(queue),
            _ => Ok(self.keep(version, load(connection).await?)),
        }
    }

    pub fn keep(&self, version: String, queue: Queue) -> Arc<Queue> {
        let queue = Arc::new(queue);
        *lock(&self.0) = Some((version, queue.clone()));
        queue
    }
}

async fn load(connection: &mut AnyConnection) -> Result<Queue, Fault> {
    Ok(Queue {
        runs: load_table(connection, "runs").await?,
        holds: load_table(connection, "holds").await?,
        pauses: load_table(connection, "pauses").await?,
        stop: load_table::<(), _>(connection, "stops").await?.remove(&()),
    })
}

/// Returns its new version.
pub(super) async fn save(connection: &mut AnyConnection, before: &Queue, after: &Queue) -> Result<String, Fault> {
    save_table(connection, "runs", &before.runs, &after.runs).await?;
    save_table(connection, "holds", &before.holds, &after.holds).await?;
    let stops = |queue: &Queue| queue.stop.iter().map(|stop| ((), stop.clone())).collect();
    save_table(connection, "stops", &stops(before), &stops(after)).await?;
    save_table(connection, "pauses", &before.pauses, &after.pauses).await?;
    let version = super::random_name()?;
    sqlx::query("UPDATE counter SET queue_version = $1").bind(&version).execute(connection).await?;
    Ok(version)
}

async fn load_table<K, V>(connection: &mut AnyConnection, table: &'static str) -> Result<BTreeMap<K, V>, Fault>
where
    K: DeserializeOwned + Ord,
    V: DeserializeOwned,
{
    let select = sqlx::query_as::<_, (String, String)>(AssertSqlSafe(format!("SELECT id, record FROM {table}")));
    select.fetch_all(connection).await?.iter().map(|(key, record)| Ok((from_json(key)?, from_json(record)?))).collect()
}

async fn save_table<K, V>(
    connection: &mut AnyConnection,
    table: &'static str,
    before: &BTreeMap<K, V>,
    after: &BTreeMap<K, V>,
) -> Result<(), Fault>
where
    K: Serialize + Ord,
    V: Serialize + PartialEq,
{
    for (key, record) in differences(before, after) {
        let write = match record {
            Some(record) => {
                let upsert = format!(
                    "INSERT INTO {table} (id, record) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET record = $2"
                );
                sqlx::query(AssertSqlSafe(upsert)).bind(to_json(key)?).bind(to_json(record)?)
            }
            None => sqlx::query(AssertSqlSafe(format!("DELETE FROM {table} WHERE id = $1"))).bind(to_json(key)?),
        };
        write.execute(&mut *connection).await?;
    }
    Ok(())
}
