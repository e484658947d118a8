//! `plangate audit`.

use clap::Args;

use super::print;
use crate::{app, config::StorageFlags, domain::names::Repo, store::AuditReader};

#[derive(Args)]
pub struct Flags {
    /// Only this repository, as host/owner/name
    #[arg(long)]
    repo: Option<Repo>,
    /// Only the pull request with this number
    #[arg(long, value_name = "NUMBER", value_parser = clap::value_parser!(i64).range(1..))]
    pull: Option<i64>,
    #[command(flatten)]
    storage: StorageFlags,
}

pub async fn list(flags: &Flags) -> anyhow::Result<()> {
    let storage = flags.storage.existing()?;
    let mut reader = AuditReader::open(&app::database_url(&flags.storage, &storage)).await?;
    loop {
        let records = reader.next_page(flags.repo.as_ref().map(Repo::as_str), flags.pull).await?;
        if records.is_empty() || print(&(records.join("\n") + "\n"))?.is_break() {
            return Ok(());
        }
    }
}
