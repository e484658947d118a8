//! The inventory's page.

use axum::{extract::Query, response::Html};

use super::render_page;
use crate::web::{
    access::Access,
    error::PageError,
    views::{InventoryPage, InventoryQuery},
};

pub async fn page(access: Access, Query(query): Query<InventoryQuery>) -> Result<Html<String>, PageError> {
    let app = &access.app;
    let mut repos = Vec::new();
    for stored in access.readable_repos(&app.store.repos().await?).await? {
        let name = app.config.current().repo_names.current(&stored);
        if query.wants_repo(&name) {
            repos.push((stored, app.store.inventory(Some(&name)).await?));
        }
    }
    render_page(InventoryPage::new(access.layout()?, query, &repos, &app.config.current()))
}
