//! `plangate export-state`.

use anyhow::Context;
use clap::Args;

use crate::{app, config::StorageFlags, domain::base::PlanId};

#[derive(Args)]
pub struct Flags {
    /// The number that the apply's comment gives
    id: i64,
    #[command(flatten)]
    storage: StorageFlags,
}

pub async fn export(flags: &Flags) -> anyhow::Result<()> {
    let artifacts = app::artifact_store(&flags.storage, &flags.storage.existing_data_dir()?)?;
    let exported = artifacts.export_state(PlanId(flags.id), &mut std::io::stdout()).await;
    exported.with_context(|| {
        format!(
            "cannot export state {}: check the number, and give the server's --data-dir or --artifact-url, and its key",
            flags.id
        )
    })
}
