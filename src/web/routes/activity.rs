//! What runs, waits and stands in the way: the queue's page, and the top of the first page.

use std::collections::{BTreeMap, BTreeSet};

use axum::response::Html;
use jiff::Timestamp;

use super::render_page;
use crate::{
    domain::base::Repo,
    web::{
        access::Requester,
        error::PageError,
        views::{Activity, ActivityData, QueuePage},
    },
};

const LATEST_RUNS: i64 = 200;

pub async fn page(requester: Requester) -> Result<Html<String>, PageError> {
    let (data, latest) = (load(&requester).await?, requester.app.store.latest_runs(LATEST_RUNS).await?);
    let layout = requester.layout()?;
    render_page(QueuePage::new(Activity::new(&layout.prefix, &data), layout, &latest, &data))
}

pub async fn load(requester: &Requester) -> Result<ActivityData, PageError> {
    requester.session()?;
    let app = &requester.app;
    let (queue, monitors, mut repos) =
        tokio::try_join!(app.store.queue(), app.store.drift_monitors(), app.store.repos())?;
    // A repository is stored only with its first plan that has ended.
    repos.extend(
        monitors.iter().map(|(id, _)| id).chain(queue.runs.values().map(|run| run.subject())).map(|id| id.repo.clone()),
    );
    let readable_repos = requester.readable_repos(&repos).await?;

    let mut held_roots: BTreeMap<&Repo, BTreeSet<_>> = BTreeMap::new();
    for hold in queue.holds.values().filter(|hold| readable_repos.contains(&hold.holder.repo)) {
        held_roots.entry(&hold.holder.repo).or_default().insert(&hold.root);
    }
    let mut held = BTreeMap::new();
    for (repo, roots) in held_roots {
        held.insert(repo.clone(), app.store.inventory_entries(repo, roots).await?);
    }
    let can_stop_applies = (app.web.can_stop_applies || queue.stop.is_some()) && requester.is_admin().await?;
    Ok(ActivityData {
        config: app.config.current(),
        queue,
        monitors,
        held,
        readable_repos,
        can_stop_applies,
        now: Timestamp::now(),
    })
}
