//! What a server does on a timer: make up for lost webhooks, and remove what has expired.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use jiff::Timestamp;

use super::{leases::watch_servers, schedules::keep_schedules};
use crate::{
    app::App,
    fault::{Fault, blocking},
    handlers::survey,
};

const REPAIR: Duration = Duration::from_secs(60);
const SWEEP: Duration = Duration::from_secs(3600);

pub async fn keep_up(app: Arc<App>) {
    tokio::join!(
        app.store.listen(),
        watch_servers(&app),
        repair(&app),
        keep_schedules(&app),
        sweep(&app),
        follow_merges(&app)
    );
}

async fn repair(app: &App) {
    let pass = async || {
        for pull in app.store.queue().await?.subjects_to_resync() {
            app.store.request_resync(pull).await?;
        }
        Ok(())
    };
    while app.server.profile.role.handles_events() {
        mention("look for lost webhooks", pass().await);
        tokio::time::sleep(REPAIR).await;
    }
}

async fn follow_merges(app: &App) {
    let mut merges = app.last_merge.subscribe();
    while merges.changed().await.is_ok() {
        let Some(merged) = merges.borrow_and_update().clone() else { continue };
        mention("read the default branch ahead", Box::pin(survey::read_ahead(app, &merged)).await);
    }
}

async fn sweep(app: &App) {
    loop {
        app.tree_cache.forget_trees();
        mention("remove unused checkouts", app.checkouts.clone().remove_unused(Instant::now()).await);
        mention("tidy the mirrors", app.mirrors.tidy(SystemTime::now()).await);
        mention("remove expired artifacts", app.artifacts.remove_expired(Timestamp::now()).await);
        mention("move rescued states to the current key", app.artifacts.reencrypt_states().await);
        mention("remove old records", app.store.remove_old_records(Timestamp::now()).await);
        if let Some(store) = app.engine_tools.providers.clone() {
            mention("remove unused providers", blocking(move || Ok(store.remove_unused(SystemTime::now())?)).await);
        }
        tokio::time::sleep(SWEEP).await;
    }
}

fn mention(job: &str, result: Result<(), Fault>) {
    if let Err(fault) = result {
        tracing::warn!(%fault, "cannot {job}");
    }
}
