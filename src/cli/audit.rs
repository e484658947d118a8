//! `plangate audit`.

use clap::Args;

use super::print;
use crate::{
    app,
    config::StorageFlags,
    domain::base::Repo,
    store::{AuditFilter, Cursor},
};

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
    let mut reader = app::offline_reader(&flags.storage).await?;
    let repo = flags.repo.as_ref().map(Repo::to_string).unwrap_or_default();
    let filter = AuditFilter { repo, pull: flags.pull.unwrap_or_default(), ..AuditFilter::default() };
    let mut after = 0;
    loop {
        let records = reader.audit_page(&filter, Cursor::After(after)).await?;
        let Some((last, _)) = records.last() else { return Ok(()) };
        after = *last;
        if print(&records.iter().map(|(_, record)| format!("{record}\n")).collect::<String>())?.is_break() {
            return Ok(());
        }
    }
}
