//! The first page. Only the roots that it shows are read whole, so it stays quick however many there are.

use axum::{extract::Query, response::Html};

use super::{activity, render_page};
use crate::web::{
    access::Requester,
    error::PageError,
    views::{Activity, EnvironmentsPage, RootQuery, RootSearch},
};

pub async fn page(requester: Requester, Query(query): Query<RootQuery>) -> Result<Html<String>, PageError> {
    let (data, store) = (activity::load(&requester).await?, &requester.app.store);
    let mut search = RootSearch::new(query)?;
    for repo in &data.readable_repos {
        let name = data.config.repo_names.current(repo);
        if search.wants_repo(&name) {
            search.add(repo, &name, store.root_summaries(repo).await?);
        }
    }
    let layout = requester.layout()?;
    let mut page = EnvironmentsPage::new(Activity::new(&layout.prefix, &data), layout, &search);
    for (repo, rows) in search.rows_of_this_page() {
        let roots: Vec<_> = rows.iter().flat_map(|row| &row.roots).map(|summary| &summary.root).collect();
        page.add_table(repo, &rows, &store.inventory_entries(&repo.stored, roots).await?, &data);
    }
    render_page(page)
}
