//! The tables of subjects: a header in `pulls`, and a row in `entries` for each root.

use std::{collections::VecDeque, sync::Mutex};

use jiff::Timestamp;

use super::{Connection, from_json, random_name, step_cipher::StepCipher, to_json};
use crate::{
    domain::{
        base::SubjectId,
        records::{Header, RootEntry, SubjectState},
    },
    fault::Fault,
    system::sync::lock,
};

const MAX_CACHED_SUBJECTS: usize = 32;
/// Above this number the oldest subjects are dropped, but never the last two.
const MAX_CACHED_ROOTS: usize = 3000;

/// Identifies one state of a subject. The columns are described in the migration `0004_faults.sql`.
#[derive(Clone, Debug, PartialEq, sqlx::FromRow)]
pub(super) struct Version(String, i64);

/// The subjects that were last read or written, so that each result of a large round does not load the whole round.
#[derive(Default)]
pub(super) struct SubjectCache(Mutex<VecDeque<(Version, SubjectState)>>);

impl SubjectCache {
    /// `connection` must have the database lock, or be in a transaction that sees one snapshot.
    pub async fn current(
        &self,
        connection: &mut Connection,
        cipher: &StepCipher,
        id: &SubjectId,
    ) -> Result<SubjectState, Fault> {
        let Some(version) = version_of(connection, id).await? else { return Ok(SubjectState::new(id.clone())) };
        if let Some(subject) = self.get(id, &version) {
            return Ok(subject);
        }
        let subject = load(connection, cipher, id).await?;
        self.set(version, subject.clone());
        Ok(subject)
    }

    pub fn get(&self, id: &SubjectId, version: &Version) -> Option<SubjectState> {
        let cached = lock(&self.0);
        cached
            .iter()
            .rfind(|(known, subject)| known == version && subject.id == *id)
            .map(|(_, subject)| subject.clone())
    }

    /// The version before stays, because readers see it until the new one is committed.
    pub fn set(&self, version: Version, subject: SubjectState) {
        let mut cached = lock(&self.0);
        let mut own = (0..cached.len()).filter(|index| cached[*index].1.id == subject.id);
        if let (Some(oldest), Some(_)) = (own.next(), own.next()) {
            cached.remove(oldest);
        }
        cached.push_back((version, subject));
        let roots = |cached: &VecDeque<(_, SubjectState)>| {
            cached.iter().map(|(_, subject)| subject.entries.len()).sum::<usize>()
        };
        while cached.len() > MAX_CACHED_SUBJECTS || (cached.len() > 2 && roots(&cached) > MAX_CACHED_ROOTS) {
            cached.pop_front();
        }
    }
}

/// `None` if the subject has no row.
pub(super) async fn version_of(connection: &mut Connection, id: &SubjectId) -> Result<Option<Version>, Fault> {
    let select = sqlx::query_as("SELECT version, wakes - versioned_wakes FROM pulls WHERE id = $1");
    Ok(select.bind(id.to_string()).fetch_optional(connection).await?)
}

pub(super) async fn header(connection: &mut Connection, id: &SubjectId) -> Result<Header, Fault> {
    let select = sqlx::query_scalar::<_, String>("SELECT cover FROM pulls WHERE id = $1 AND cover IS NOT NULL");
    select
        .bind(id.to_string())
        .fetch_optional(connection)
        .await?
        .map_or_else(|| Ok(Header::default()), |json| from_json(&json))
}

async fn load(connection: &mut Connection, cipher: &StepCipher, subject_id: &SubjectId) -> Result<SubjectState, Fault> {
    let mut subject = SubjectState::new(subject_id.clone());
    subject.header = header(connection, subject_id).await?;
    let select = sqlx::query_scalar::<_, String>("SELECT record FROM entries WHERE pull = $1");
    for record in select.bind(subject_id.to_string()).fetch_all(connection).await? {
        let mut entry: RootEntry = from_json(&record)?;
        cipher.decrypt(&mut entry.root);
        entry.applied_root.iter_mut().for_each(|root| cipher.decrypt(root));
        subject.entries.insert(entry.root.id.clone(), entry);
    }
    Ok(subject)
}

/// Writes what differs, and returns the subject's new version. Its row must exist.
pub(super) async fn save(
    connection: &mut Connection,
    cipher: &StepCipher,
    before: &SubjectState,
    after: &SubjectState,
    now: Timestamp,
) -> Result<Version, Fault> {
    const UPSERT: &str = "INSERT INTO entries (pull, root, record) VALUES ($1, $2, $3)
        ON CONFLICT (pull, root) DO UPDATE SET record = $3";
    let subject_id = after.id.to_string();
    if after.header != before.header {
        let update = sqlx::query("UPDATE pulls SET cover = $2, ended_at = $3 WHERE id = $1");
        update
            .bind(&subject_id)
            .bind(to_json(&after.header)?)
            .bind(after.has_ended().then_some(now.as_millisecond()))
            .execute(&mut *connection)
            .await?;
    }
    if after.kind().drift_monitor().is_some() {
        let upsert = sqlx::query(
            "INSERT INTO watches (pull, thread) VALUES ($1, NULLIF($2, ''))
             ON CONFLICT (pull) DO UPDATE SET thread = excluded.thread",
        );
        upsert
            .bind(&subject_id)
            .bind(after.thread().map(|thread| thread.to_string()).unwrap_or_default())
            .execute(&mut *connection)
            .await?;
    }
    for (root, entry) in after.entries.changes_since(&before.entries) {
        let write = match entry.cloned() {
            Some(mut entry) => {
                cipher.encrypt(&mut entry.root)?;
                entry.applied_root.iter_mut().try_for_each(|root| cipher.encrypt(root))?;
                sqlx::query(UPSERT).bind(&subject_id).bind(to_json(root)?).bind(to_json(&entry)?)
            }
            None => {
                sqlx::query("DELETE FROM entries WHERE pull = $1 AND root = $2").bind(&subject_id).bind(to_json(root)?)
            }
        };
        write.execute(&mut *connection).await?;
    }
    let update =
        sqlx::query_as("UPDATE pulls SET version = $2 WHERE id = $1 RETURNING version, wakes - versioned_wakes");
    Ok(update.bind(&subject_id).bind(random_name()?).fetch_one(connection).await?)
}
