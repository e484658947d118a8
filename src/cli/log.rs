//! `plangate log`.

use anyhow::ensure;

use super::print;
use crate::{app, config::StorageFlags, domain::ids::RunId};

#[derive(clap::Args)]
pub struct Flags {
    /// The run's number, as in the audit trail and the server's log
    run: i64,
    #[command(flatten)]
    storage: StorageFlags,
}

pub async fn show(flags: &Flags) -> anyhow::Result<()> {
    let (vault, run) = (app::vault(&flags.storage, &flags.storage.existing()?)?, RunId(flags.run));
    let pieces = vault.pieces_of_log(run, None).await?;
    ensure!(!pieces.is_empty(), "run {run} has no log: check the number. Logs are kept for 30 days");
    for piece in pieces {
        if print(&vault.read_log(run, piece).await?)?.is_break() {
            break;
        }
    }
    Ok(())
}
