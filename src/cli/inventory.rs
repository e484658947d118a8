//! `plangate inventory`.

use anyhow::Context;
use clap::Args;

use super::print;
use crate::{
    app,
    config::StorageFlags,
    domain::base::Repo,
    render::inventory::{InventoryLine, table},
};

#[derive(Args)]
pub struct Flags {
    /// Print JSON, and not a table
    #[arg(long)]
    json: bool,
    /// Only this repository, as host/owner/name
    #[arg(long)]
    repo: Option<Repo>,
    /// Only the roots that this pull request has applied last, or that still lack its merged change
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(u64).range(1..))]
    pull: Option<u64>,
    #[command(flatten)]
    storage: StorageFlags,
}

pub async fn list(Flags { json, repo, pull, storage }: &Flags) -> anyhow::Result<()> {
    let rows = app::offline_reader(storage).await?.inventory(repo.as_ref()).await;
    let lines =
        InventoryLine::list(rows.context("cannot read the inventory: after an upgrade, start the server once")?, *pull);
    if lines.is_empty() && !json {
        eprintln!("No root matches. A repository's roots are listed from its first plan on.");
    }
    let text = if *json { serde_json::to_string_pretty(&lines)? + "\n" } else { table(&lines) };
    Ok(print(&text).map(drop)?)
}
