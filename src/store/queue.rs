//! The queue's tables, each of which is a map from a key to a record.

use std::sync::{Arc, Mutex};

use serde::{Serialize, de::DeserializeOwned};
use sqlx::AssertSqlSafe;

use super::{Connection, from_json, step_cipher::StepCipher, to_json};
use crate::{
    domain::{base::SharedMap, records::Queue},
    fault::Fault,
    system::sync::lock,
};

/// The queue as it was last read or written, with its version, so that an unchanged queue is not loaded again.
#[derive(Default)]
pub(super) struct QueueCache(Mutex<Option<(String, Arc<Queue>)>>);

impl QueueCache {
    /// `connection` must be in a transaction that sees one snapshot of the database.
    pub async fn current(&self, connection: &mut Connection, cipher: &StepCipher) -> Result<Arc<Queue>, Fault> {
        let version: String =
            sqlx::query_scalar("SELECT queue_version FROM counter").fetch_one(&mut *connection).await?;
        let cached = lock(&self.0).clone();
        match cached {
            Some((cached, queue)) if cached == version => Ok(queue),
            _ => Ok(self.set(version, load(connection, cipher).await?)),
        }
    }

    pub fn set(&self, version: String, queue: Queue) -> Arc<Queue> {
        let queue = Arc::new(queue);
        *lock(&self.0) = Some((version, queue.clone()));
        queue
    }
}

async fn load(connection: &mut Connection, cipher: &StepCipher) -> Result<Queue, Fault> {
    let mut queue = Queue {
        runs: load_table(connection, "runs").await?,
        holds: load_table(connection, "holds").await?,
        pauses: load_table(connection, "pauses").await?,
        deploy_freezes: load_table(connection, "deploy_freezes").await?,
        stop: load_table(connection, "stops").await?.get(&()).cloned(),
    };
    queue.runs.values_mut().for_each(|run| cipher.decrypt(&mut run.root));
    queue.pauses.values_mut().for_each(|pause| cipher.decrypt(&mut pause.root));
    Ok(queue)
}

/// Writes what differs between the two queues, and returns the queue's new version.
pub(super) async fn save(
    connection: &mut Connection,
    cipher: &StepCipher,
    before: &Queue,
    after: &Queue,
) -> Result<String, Fault> {
    save_table(connection, "runs", &before.runs, &after.runs, |run| cipher.encrypt(&mut run.root)).await?;
    save_table(connection, "holds", &before.holds, &after.holds, |_| Ok(())).await?;
    save_table(connection, "deploy_freezes", &before.deploy_freezes, &after.deploy_freezes, |_| Ok(())).await?;
    let stops = |queue: &Queue| queue.stop.iter().map(|stop| ((), stop.clone())).collect();
    save_table(connection, "stops", &stops(before), &stops(after), |_| Ok(())).await?;
    save_table(connection, "pauses", &before.pauses, &after.pauses, |pause| cipher.encrypt(&mut pause.root)).await?;
    let version = super::random_name()?;
    sqlx::query("UPDATE counter SET queue_version = $1").bind(&version).execute(connection).await?;
    Ok(version)
}

async fn load_table<K, V>(connection: &mut Connection, table: &'static str) -> Result<SharedMap<K, V>, Fault>
where
    K: DeserializeOwned + Ord,
    V: DeserializeOwned,
{
    let select = sqlx::query_as::<_, (String, String)>(AssertSqlSafe(format!("SELECT id, record FROM {table}")));
    select.fetch_all(connection).await?.iter().map(|(key, record)| Ok((from_json(key)?, from_json(record)?))).collect()
}

async fn save_table<K, V>(
    connection: &mut Connection,
    table: &'static str,
    before: &SharedMap<K, V>,
    after: &SharedMap<K, V>,
    encrypt: impl Fn(&mut V) -> Result<(), Fault>,
) -> Result<(), Fault>
where
    K: Serialize + Ord,
    V: Clone + Serialize + PartialEq,
{
    for (key, record) in after.changes_since(before) {
        let write = match record.cloned() {
            Some(mut record) => {
                encrypt(&mut record)?;
                let upsert = format!(
                    "INSERT INTO {table} (id, record) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET record = $2"
                );
                sqlx::query(AssertSqlSafe(upsert)).bind(to_json(key)?).bind(to_json(&record)?)
            }
            None => sqlx::query(AssertSqlSafe(format!("DELETE FROM {table} WHERE id = $1"))).bind(to_json(key)?),
        };
        write.execute(&mut *connection).await?;
    }
    Ok(())
}
