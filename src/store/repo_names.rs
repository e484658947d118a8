//! Knows each repository by the forge's id, and keeps its current name beside its stored name.

use jiff::{SignedDuration, Timestamp};

use super::{Connection, Store, Transaction, millis_before, repo_key};
use crate::{
    domain::{base::Repo, pull::RepoIdentity},
    fault::Fault,
};

/// A webhook marks its repository as active at most this often.
const ACTIVITY_PRECISION: SignedDuration = SignedDuration::from_hours(1);

impl Store {
    /// Lists the repositories in which anything has been planned.
    pub async fn repos(&self) -> Result<Vec<Repo>, Fault> {
        let names: Vec<String> = sqlx::query_scalar("SELECT id FROM repos ORDER BY id").fetch_all(&self.reader).await?;
        names.iter().map(|name| name.parse().map_err(Fault::broken)).collect()
    }

    /// Returns the stored name of the repository that a webhook or a poll has described, and records its current name.
    pub async fn identify(&self, identity: &RepoIdentity) -> Result<Repo, Fault> {
        let (name, now) = (&identity.name, Timestamp::now());
        let select = sqlx::query_scalar::<_, String>(
            "SELECT repo FROM known_repos WHERE forge_id = $1 AND current_name = $2 AND active_at > $3",
        );
        let recently = millis_before(now, ACTIVITY_PRECISION)?;
        let select = select.bind(forge_id(identity)).bind(name.as_str()).bind(recently);
        if let Some(stored) = select.fetch_optional(&self.reader).await? {
            return stored.parse().map_err(Fault::broken);
        }
        let (mut transaction, _) = self.lock_database().await?;
        let stored = stored_name(&mut transaction, identity).await?;
        record_name(&mut transaction, &stored, identity, now).await?;
        transaction.commit().await?;
        self.load_repo_names().await.map(|()| stored)
    }

    /// Records the forge's id of a repository that has sent no webhook since ids are kept. If another stored name has
    /// that id already, nothing changes.
    pub async fn record_first_id(&self, stored: &Repo, identity: &RepoIdentity) -> Result<(), Fault> {
        let (mut transaction, _) = self.lock_database().await?;
        let owner = sqlx::query("SELECT id FROM known_repos WHERE forge_id = $1").bind(forge_id(identity));
        if owner.fetch_optional(&mut transaction).await?.is_none() {
            record_name(&mut transaction, stored, identity, Timestamp::now()).await?;
        }
        transaction.commit().await?;
        self.load_repo_names().await
    }

    pub async fn forge_id(&self, stored: &Repo) -> Result<Option<u64>, Fault> {
        let select =
            sqlx::query_scalar::<_, String>("SELECT forge_id FROM known_repos WHERE id = $1 AND forge_id IS NOT NULL");
        let found = select.bind(repo_key(stored)).fetch_optional(&self.reader).await?;
        Ok(found.and_then(|id| id.rsplit('/').next()?.parse().ok()))
    }

    /// Reads the renames that any server has recorded into this server's config.
    pub async fn load_repo_names(&self) -> Result<(), Fault> {
        self.config.current().repo_names.replace(renamed(&mut self.reader.acquire().await?).await?);
        Ok(())
    }
}

pub(super) async fn renamed(connection: &mut Connection) -> Result<Vec<(Repo, Option<Repo>)>, Fault> {
    let select = sqlx::query_as::<_, (String, String)>(
        "SELECT repo, COALESCE(current_name, '') FROM known_repos WHERE COALESCE(current_name, '') <> repo",
    );
    let rows = select.fetch_all(connection).await?.into_iter();
    rows.map(|(stored, current)| Ok((stored.parse().map_err(Fault::broken)?, current.parse().ok()))).collect()
}

/// A new repository whose name is another's stored name gets its id appended, and so inherits nothing.
async fn stored_name(transaction: &mut Transaction, identity: &RepoIdentity) -> Result<Repo, Fault> {
    let RepoIdentity { id, name } = identity;
    let select = sqlx::query_as::<_, (String, String)>(
        "SELECT repo, COALESCE(forge_id, '') FROM known_repos WHERE forge_id = $1 OR id = $2",
    );
    let rows = select.bind(forge_id(identity)).bind(repo_key(name)).fetch_all(transaction).await?;
    let with_id = |wanted: &str| rows.iter().find(|(_, known)| known == wanted).map(|(stored, _)| stored.clone());
    let new = || if rows.is_empty() { name.to_string() } else { format!("{name}.{id}") };
    with_id(&forge_id(identity)).or_else(|| with_id("")).unwrap_or_else(new).parse().map_err(Fault::broken)
}

/// A webhook can be late or replayed, so a new name also makes a poll due, which asks the forge.
async fn record_name(
    transaction: &mut Transaction,
    stored: &Repo,
    identity: &RepoIdentity,
    now: Timestamp,
) -> Result<(), Fault> {
    let (key, name) = (repo_key(stored), identity.name.as_str());
    let take_name = sqlx::query(
        "UPDATE known_repos SET current_name = NULL, poll_at = 0, poll_etag = NULL
         WHERE id <> $1 AND LOWER(current_name) = LOWER($2)",
    );
    take_name.bind(key.as_str()).bind(name).execute(&mut *transaction).await?;
    let upsert = sqlx::query(
        "INSERT INTO known_repos (id, repo, forge_id, current_name, active_at, poll_at) VALUES ($1, $2, $3, $4, $5, 0)
         ON CONFLICT (id) DO UPDATE SET forge_id = $3, current_name = $4, active_at = $5, poll_at = 0, poll_etag = NULL",
    );
    let upsert = upsert.bind(key.as_str()).bind(stored.as_str()).bind(forge_id(identity)).bind(name);
    upsert.bind(now.as_millisecond()).execute(transaction).await?;
    Ok(())
}

fn forge_id(identity: &RepoIdentity) -> String {
    format!("{}/{}", identity.name.host(), identity.id)
}
