//! The inventory's tables. An entry is one row, so a change costs the same however many roots a repository has.

use std::collections::{BTreeMap, BTreeSet};

use sqlx::AssertSqlSafe;

use super::{Connection, Store, Transaction, Work, from_json, interests, repo_key, to_json};
use crate::{
    domain::{
        base::{Branch, BranchPosition, Repo, SharedMap},
        pull::RepoNames,
        records::{
            BranchMark, Effect, Interest, InventoryChange, InventoryEntry, InventoryKey, InventoryRow, InventoryTarget,
            RootSummary,
        },
        rules::ServerConfig,
        terraform::RootId,
    },
    fault::Fault,
};

/// This many entries are changed under one hold of the database lock, or read with one statement.
const BATCH_SIZE: usize = 200;

impl Store {
    pub async fn branch_mark(&self, repo: &Repo) -> Result<Option<BranchMark>, Fault> {
        read_mark(&mut self.reader.acquire().await?, repo).await
    }

    /// Stores what the default branch has done between two marks, and then tells the pull requests into `branch`.
    /// This stops if another server has moved the mark meanwhile.
    ///
    /// The lock is given up between batches. That is safe because nothing acts on a debt until the mark has reached it.
    pub async fn advance_branch_mark(
        &self,
        (repo, branch): (&Repo, &Branch),
        from: Option<&BranchMark>,
        to: &BranchMark,
        changes: &[(RootId, InventoryChange)],
    ) -> Result<(), Fault> {
        const SET_MARK: &str = "INSERT INTO branch_marks (repo, commit_id, position) VALUES ($1, $2, $3)
                                ON CONFLICT (repo) DO UPDATE SET commit_id = $2, position = $3";
        let mut batches = changes.chunks(BATCH_SIZE).peekable();
        loop {
            let _guard = self.decision_lock.lock().await;
            let (mut transaction, _) = self.lock_database().await?;
            if read_mark(&mut transaction, repo).await?.as_ref() != from {
                return Ok(());
            }
            change_entries(&mut transaction, &self.config.current(), repo, batches.next().unwrap_or_default()).await?;
            if batches.peek().is_some() {
                transaction.commit().await?;
                continue;
            }
            let set_mark = sqlx::query(SET_MARK).bind(repo_key(repo)).bind(to.commit.as_str()).bind(to.position.0);
            set_mark.execute(&mut transaction).await?;
            if from.is_some() {
                interests::announce(&mut transaction, &Interest::in_base(repo, branch), None).await?;
            }
            return self.commit_and_wake(transaction, &[Work::Syncs]).await;
        }
    }

    /// Makes changes that no decision on a subject has caused.
    pub async fn change_inventory(&self, repo: &Repo, changes: &[(RootId, InventoryChange)]) -> Result<(), Fault> {
        for batch in changes.chunks(BATCH_SIZE) {
            let _guard = self.decision_lock.lock().await;
            let (mut transaction, _) = self.lock_database().await?;
            change_entries(&mut transaction, &self.config.current(), repo, batch).await?;
            transaction.commit().await?;
        }
        Ok(())
    }

    /// Returns the entries that the inventory has for `roots`.
    pub async fn inventory_entries(
        &self,
        repo: &Repo,
        roots: impl IntoIterator<Item = &RootId>,
    ) -> Result<BTreeMap<RootId, InventoryEntry>, Fault> {
        read_entries(&mut self.reader.acquire().await?, repo, roots.into_iter().collect()).await
    }

    /// Returns the entries with this key, sorted by root.
    pub async fn inventory_with(&self, repo: &Repo, key: &InventoryKey) -> Result<Vec<InventoryEntry>, Fault> {
        find_entries(&mut self.reader.acquire().await?, repo, key).await
    }

    /// Takes and gives the current names of repositories, for people to read.
    pub async fn inventory(&self, repo: Option<&Repo>) -> Result<Vec<InventoryRow>, Fault> {
        read_by_current_names(&mut self.reader.acquire().await?, repo, &self.config.current().repo_names).await
    }

    /// `repo` is the stored name. No entry is parsed, so this is quick for many roots.
    pub async fn root_summaries(&self, repo: &Repo) -> Result<Vec<RootSummary>, Fault> {
        let select =
            sqlx::query_as("SELECT root, environment, status FROM inventory WHERE repo = $1").bind(repo_key(repo));
        let summary = |(root, environment, status): (String, String, String)| {
            Ok(RootSummary {
                root: from_json(&root)?,
                environment: environment.parse().ok(),
                status: status.parse().map_err(Fault::broken)?,
            })
        };
        select.fetch_all(&self.reader).await?.into_iter().map(summary).collect()
    }

    /// Counts the roots by environment and status. A root without an environment has an empty name for it.
    pub async fn count_roots(&self) -> Result<Vec<(String, String, i64)>, Fault> {
        let select = sqlx::query_as("SELECT environment, status, COUNT(*) FROM inventory GROUP BY environment, status");
        Ok(select.fetch_all(&self.reader).await?)
    }

    /// Gives each entry the environment that it has under this server's rules, which may be newer than the entry.
    pub async fn update_environments(&self) -> Result<(), Fault> {
        for repo in self.repos().await? {
            let rows = read_all(&mut self.reader.acquire().await?, Some(&repo)).await?;
            for InventoryRow { entry, environment } in rows {
                if entry.rules(&self.config.current()).environment() != environment.as_ref() {
                    let update = sqlx::query("UPDATE inventory SET environment = $3 WHERE repo = $1 AND root = $2");
                    let update = update
                        .bind(repo_key(&repo))
                        .bind(to_json(&entry.root)?)
                        .bind(environment_name(&entry, &self.config.current()));
                    update.execute(&mut self.write().await?).await?;
                }
            }
        }
        Ok(())
    }
}

pub(super) async fn read_by_current_names(
    connection: &mut Connection,
    repo: Option<&Repo>,
    names: &RepoNames,
) -> Result<Vec<InventoryRow>, Fault> {
    let mut rows = read_all(connection, repo.map(|name| names.stored(name)).as_ref()).await?;
    rows.iter_mut().for_each(|row| row.entry.repo = names.current(&row.entry.repo));
    Ok(rows)
}

/// Returns every entry of one repository or of all, sorted by repository and root.
async fn read_all(connection: &mut Connection, repo: Option<&Repo>) -> Result<Vec<InventoryRow>, Fault> {
    let select = match repo {
        Some(repo) => sqlx::query_as("SELECT environment, record FROM inventory WHERE repo = $1").bind(repo_key(repo)),
        None => sqlx::query_as("SELECT environment, record FROM inventory"),
    };
    let row = |(environment, record): (String, String)| {
        Ok(InventoryRow { entry: from_json(&record)?, environment: environment.parse().ok() })
    };
    let mut rows = select.fetch_all(connection).await?.into_iter().map(row).collect::<Result<Vec<_>, Fault>>()?;
    rows.sort_by_cached_key(|InventoryRow { entry, .. }| (entry.repo.in_lower_case(), entry.root.clone()));
    Ok(rows)
}

/// Stores the changes of the inventory that are among the effects of one decision, in their order.
pub(super) async fn store_effects(
    transaction: &mut Transaction,
    config: &ServerConfig,
    effects: &[Effect],
) -> Result<(), Fault> {
    let mut by_repo: BTreeMap<&Repo, Vec<_>> = BTreeMap::new();
    for effect in effects {
        let Effect::ChangeInventory { repo, entries, change } = effect else { continue };
        let roots = match entries {
            InventoryTarget::Root(root) => vec![root.clone()],
            InventoryTarget::WithKey(key) => {
                find_entries(transaction, repo, key).await?.into_iter().map(|entry| entry.root).collect()
            }
        };
        by_repo.entry(repo).or_default().extend(roots.into_iter().map(|root| (root, (**change).clone())));
    }
    for (repo, changes) in by_repo {
        change_entries(transaction, config, repo, &changes).await?;
    }
    Ok(())
}

/// The caller must hold the database lock.
async fn change_entries(
    connection: &mut Connection,
    config: &ServerConfig,
    repo: &Repo,
    changes: &[(RootId, InventoryChange)],
) -> Result<(), Fault> {
    let mut after = read_entries(connection, repo, changes.iter().map(|(root, _)| root).collect()).await?;
    let before = SharedMap::from_iter(after.clone());
    changes.iter().for_each(|(root, change)| change.apply_to(&mut after, repo, root));

    let (mut rows, mut new_keys, mut old_keys) = (Vec::new(), Vec::new(), Vec::new());
    for (root, entry) in SharedMap::from_iter(after).changes_since(&before) {
        let keys = |entry: Option<&InventoryEntry>| entry.map(InventoryEntry::keys).unwrap_or_default();
        let (had, has, id) = (keys(before.get(root)), keys(entry), to_json(root)?);
        for (keys, into) in [(&has - &had, &mut new_keys), (&had - &has, &mut old_keys)] {
            for key in keys {
                into.push([to_json(&key)?, id.clone()]);
            }
        }
        match entry {
            Some(entry) => rows.push([
                id,
                environment_name(entry, config),
                <&str>::from(entry.status()).to_owned(),
                to_json(entry)?,
            ]),
            None => {
                let delete = sqlx::query("DELETE FROM inventory WHERE repo = $1 AND root = $2");
                delete.bind(repo_key(repo)).bind(id).execute(&mut *connection).await?;
            }
        }
    }
    let upsert = "ON CONFLICT (repo, root) DO UPDATE
                  SET environment = excluded.environment, status = excluded.status, record = excluded.record";
    with_rows(
        connection,
        repo,
        ("INSERT INTO inventory (repo, root, environment, status, record) VALUES", upsert),
        &rows,
    )
    .await?;
    with_rows(connection, repo, ("INSERT INTO inventory_keys (repo, name, root) VALUES", ""), &new_keys).await?;
    for [name, root] in old_keys {
        let delete = sqlx::query("DELETE FROM inventory_keys WHERE repo = $1 AND name = $2 AND root = $3");
        delete.bind(repo_key(repo)).bind(name).bind(root).execute(&mut *connection).await?;
    }
    Ok(())
}

/// Runs a statement with a list of rows between its two parts. Each row gets the repository as its first value.
async fn with_rows<const N: usize>(
    connection: &mut Connection,
    repo: &Repo,
    (start, end): (&'static str, &'static str),
    rows: &[[String; N]],
) -> Result<(), Fault> {
    for batch in rows.chunks(BATCH_SIZE) {
        let values: Vec<_> = (0..batch.len()).map(|row| format!("($1, {})", placeholders(2 + row * N, N))).collect();
        let statement = sqlx::query(AssertSqlSafe(format!("{start} {} {end}", values.join(", ")))).bind(repo_key(repo));
        batch
            .iter()
            .flatten()
            .fold(statement, |statement, value| statement.bind(value))
            .execute(&mut *connection)
            .await?;
    }
    Ok(())
}

async fn read_entries(
    connection: &mut Connection,
    repo: &Repo,
    roots: BTreeSet<&RootId>,
) -> Result<BTreeMap<RootId, InventoryEntry>, Fault> {
    let ids = roots.into_iter().map(to_json).collect::<Result<Vec<_>, _>>()?;
    let mut entries = BTreeMap::new();
    for batch in ids.chunks(BATCH_SIZE) {
        let select =
            format!("SELECT record FROM inventory WHERE repo = $1 AND root IN ({})", placeholders(2, batch.len()));
        let select = sqlx::query_scalar::<_, String>(AssertSqlSafe(select)).bind(repo_key(repo));
        for record in batch.iter().fold(select, |select, id| select.bind(id)).fetch_all(&mut *connection).await? {
            let entry: InventoryEntry = from_json(&record)?;
            entries.insert(entry.root.clone(), entry);
        }
    }
    Ok(entries)
}

async fn find_entries(
    connection: &mut Connection,
    repo: &Repo,
    key: &InventoryKey,
) -> Result<Vec<InventoryEntry>, Fault> {
    let select = sqlx::query_scalar::<_, String>(
        "SELECT record FROM inventory WHERE repo = $1
         AND root IN (SELECT root FROM inventory_keys WHERE repo = $1 AND name = $2)",
    );
    let records = select.bind(repo_key(repo)).bind(to_json(key)?).fetch_all(connection).await?;
    let mut entries = records.iter().map(|record| from_json(record)).collect::<Result<Vec<InventoryEntry>, _>>()?;
    entries.sort_by(|one, other| one.root.cmp(&other.root));
    Ok(entries)
}

async fn read_mark(connection: &mut Connection, repo: &Repo) -> Result<Option<BranchMark>, Fault> {
    let select = sqlx::query_as::<_, (String, i64)>("SELECT commit_id, position FROM branch_marks WHERE repo = $1");
    let Some((commit, position)) = select.bind(repo_key(repo)).fetch_optional(connection).await? else {
        return Ok(None);
    };
    Ok(Some(BranchMark { commit: commit.parse().map_err(Fault::broken)?, position: BranchPosition(position) }))
}

fn environment_name(entry: &InventoryEntry, config: &ServerConfig) -> String {
    entry.rules(config).environment().map(ToString::to_string).unwrap_or_default()
}

fn placeholders(first: usize, count: usize) -> String {
    (first..first + count).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ")
}
