//! `plangate drift`.

use std::time::Duration;

use anyhow::Context;

use super::print;
use crate::{
    app,
    config::{LiveConfig, ParsedRepos, StorageFlags},
    domain::{
        base::{EnvName, Repo},
        records::ScanRequest,
    },
    render,
    store::Store,
};

#[derive(clap::Args)]
pub struct Flags {
    /// The repository, as host/owner/name
    #[arg(long)]
    repo: Repo,
    /// The environment to scan
    #[arg(long, short)]
    environment: EnvName,
    /// Wait until a server has made the scan, and print its findings as JSON
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    storage: StorageFlags,
}

pub async fn request_scan(Flags { repo, environment, wait, storage }: &Flags) -> anyhow::Result<()> {
    let url = app::database_url(storage, &storage.existing_data_dir()?);
    let store = Store::open(&url, LiveConfig::new(ParsedRepos::default().into_offline_config())).await?;
    let id = store.request_scan(repo, ScanRequest { environment: environment.clone(), roots: Vec::new() }).await?;
    eprintln!("A server will scan {environment} in {repo}, and open an issue if it finds drift.");
    if !wait {
        return Ok(());
    }
    let asked_at = jiff::Timestamp::now();
    while !store.is_idle(&id).await? {
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    let is_new = |at: &jiff::Timestamp| at.duration_since(asked_at).as_secs() > -5;
    let monitor = store
        .subject(&id)
        .await?
        .header
        .kind
        .drift_monitor()
        .cloned()
        .filter(|monitor| monitor.scanned.as_ref().is_some_and(|(_, at)| is_new(at)));
    let monitor = monitor.context("the scan could not start: check --repo, and see the server's log")?;
    anyhow::ensure!(!monitor.has_no_roots(), "no root with a backend is in {environment}: check its name");
    Ok(print(&format!("{:#}\n", render::drift_as_json(repo, &monitor))).map(drop)?)
}
