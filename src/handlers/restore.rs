//! Starting on a database that is older than the artifact store, as after a restore or a move to PostgreSQL.

use std::{sync::Arc, time::Duration};

use crate::{
    app::App,
    fault::{Fault, persist},
};

/// How long a slow artifact store may keep the server from its work.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Moves the counter past every id in the artifact store. A run that got such an id again would overwrite a rescued
/// state, or show another run's log. If the artifact store is away, this is made up for once it is back.
pub async fn skip_used_ids(app: &Arc<App>) {
    if matches!(tokio::time::timeout(LONGEST_WAIT, move_counter(app)).await, Ok(Ok(()))) {
        return;
    }
    let app = app.clone();
    tokio::spawn(async move {
        if let Err(fault) = persist(|| move_counter(&app)).await {
            tracing::error!(%fault, "cannot look for ids that the artifact store has and the database lacks");
        }
    });
}

async fn move_counter(app: &App) -> Result<(), Fault> {
    let highest = app.artifacts.highest_id().await?;
    if app.store.raise_counter(highest).await? {
        tracing::warn!(
            highest = highest.0,
            "the database is older than the artifact store, so it lacks the latest runs and holds: comment /plan on \
             the open pull requests"
        );
    }
    Ok(())
}
