//! `plangate inventory`.

use anyhow::Context;
use clap::Args;

use super::{audit, print};
use crate::render::inventory::{InventoryLine, table};

#[derive(Args)]
#[group(id = "inventory")]
pub struct Flags {
    /// Print JSON, and not a table
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: audit::Flags,
}

pub async fn list(Flags { json, selection }: &Flags) -> anyhow::Result<()> {
    let rows = selection.open_database().await?.inventory(selection.repo.as_ref()).await;
    let rows = rows.context("cannot read the inventory: after an upgrade, start the server once")?;
    let lines = InventoryLine::list(rows, selection.pull.map(i64::unsigned_abs));
    let text = if *json { serde_json::to_string_pretty(&lines)? + "\n" } else { table(&lines) };
    Ok(print(&text).map(drop)?)
}
