//! What a server recovers at its start, before it claims any work.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use crate::{
    artifacts::ArtifactStore,
    engine::Workdirs,
    fault::{Fault, retry_outages},
    lookup::Reservations,
    store::Store,
};

/// How long a slow artifact store may delay the start.
const MAX_DELAY: Duration = Duration::from_secs(30);

/// Gives the applies that began before a restart their folders back, before another run can ask for one of them, and
/// removes every other folder.
pub async fn recover_folders(workdirs: &Workdirs, reservations: &Reservations) -> Result<(), Fault> {
    std::fs::create_dir_all(&workdirs.dir)?;
    let mut in_use = BTreeSet::new();
    for plan in workdirs.journaled_applies()?.iter().filter_map(|claim| claim.run.applying()) {
        let workdir = workdirs.of_plan(plan);
        in_use.insert(workdir.path().to_owned());
        reservations.adopt_apply(plan.id, workdir);
    }
    Ok(workdirs.clear_except(&in_use).await?)
}

/// Moves the database's counter past every id in the artifact store. The database can be the older of the two after a
/// restore or a move to PostgreSQL, and a run that reused an id would overwrite a rescued state or show another run's
/// log. If the artifact store is down, this goes on in the background until it is back.
pub async fn skip_used_ids(store: Arc<Store>, artifacts: ArtifactStore) {
    if matches!(tokio::time::timeout(MAX_DELAY, raise_counter(&store, &artifacts)).await, Ok(Ok(()))) {
        return;
    }
    tokio::spawn(async move {
        if let Err(fault) = retry_outages(|| raise_counter(&store, &artifacts)).await {
            tracing::error!(%fault, "cannot look for ids that the artifact store has and the database lacks");
        }
    });
}

async fn raise_counter(store: &Store, artifacts: &ArtifactStore) -> Result<(), Fault> {
    let highest = artifacts.highest_id().await?;
    if store.raise_counter(highest).await? {
        tracing::warn!(
            highest = highest.0,
            "the database is older than the artifact store, so it lacks the latest runs and holds: comment /plan on \
             the open pull requests"
        );
    }
    Ok(())
}
