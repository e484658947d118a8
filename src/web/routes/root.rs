//! The page of a root.

use axum::{
    extract::{Path, Query},
    response::Html,
};
use jiff::Timestamp;

use super::{render_page, stored_repo};
use crate::web::{
    access::Requester,
    error::PageError,
    views::{RootAddress, RootPage},
};

pub async fn page(
    requester: Requester,
    Path(repo): Path<String>,
    Query(address): Query<RootAddress>,
) -> Result<Html<String>, PageError> {
    requester.session()?;
    let (app, root) = (&requester.app, address.root().ok_or_else(PageError::not_found)?);
    let repo = stored_repo(app, repo.parse().map_err(|_| PageError::not_found())?).await?;
    // The inventory is asked before the forge, so that a made-up name costs no call there.
    let entry = app.store.inventory_entries(&repo, [&root]).await?.remove(&root).ok_or_else(PageError::not_found)?;
    let queue = app.store.queue().await?;
    let waited_for = queue.repos_waited_for(|run| run.subject().repo == entry.repo && run.root.id == root);
    let readable = requester.readable_repos(waited_for.into_iter().chain([&entry.repo])).await?;
    if !readable.contains(&entry.repo) {
        return Err(PageError::not_found());
    }
    let config = app.config.current();
    let mut page = RootPage::new(requester.layout()?, &entry, (&queue, &config, Timestamp::now()), &readable);
    if !requester.shows(&page.history_version) {
        page.add_history(&app.store.audit_records_of_root(&entry.repo, &root).await?, &config);
    }
    render_page(page)
}
