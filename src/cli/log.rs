//! `plangate log`.

use anyhow::{Context, ensure};

use super::print;
use crate::{app, config::StorageFlags, domain::base::RunId};

#[derive(clap::Args)]
pub struct Flags {
    /// The run's number, as in the audit trail and the server's log
    run: i64,
    /// Print the text that was withheld from the pull request. It is not redacted, and may hold secrets
    #[arg(long)]
    withheld: bool,
    #[command(flatten)]
    storage: StorageFlags,
}

pub async fn show(flags: &Flags) -> anyhow::Result<()> {
    let artifacts = app::artifact_store(&flags.storage, &flags.storage.existing_data_dir()?)?;
    let run = RunId(flags.run);
    let (chunks, what) = if flags.withheld {
        (artifacts.withheld_log_chunks(run).await?, "withheld text")
    } else {
        (artifacts.log_chunks(run, None).await?, "log")
    };
    ensure!(
        !chunks.is_empty(),
        "run {run} has no {what} in {}: check the number, and give the server's --artifact-url if it has one. Logs \
         are kept for 30 days",
        flags.storage.artifact_url.as_ref().map_or("the data directory", |url| url.as_str())
    );
    for chunk in chunks {
        let text = artifacts
            .read_log(run, chunk)
            .await
            .context("cannot read the log: if keys were changed, give the old one in PLANGATE_OTHER_ARTIFACT_KEYS")?;
        if print(&text)?.is_break() {
            break;
        }
    }
    Ok(())
}
