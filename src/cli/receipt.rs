//! `plangate receipt`.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;

use super::{
    audit::{read_public_keys, servers_keyring},
    print,
};
use crate::{
    app,
    audit::{self, Record, SigningKey},
    config::StorageFlags,
    domain::{base::RunId, records::AuditFilter},
    store::Cursor,
};

#[derive(Args)]
pub struct Flags {
    /// The number of the apply's run, as in the audit trail and in the address of its page
    run: i64,
    /// An earlier public key of the server, for an apply from before the key was changed. This can be repeated
    #[arg(long, value_name = "PEM")]
    key: Vec<PathBuf>,
    #[command(flatten)]
    storage: StorageFlags,
}

pub async fn show(flags: &Flags) -> anyhow::Result<()> {
    let (run, keyring) = (RunId(flags.run), servers_keyring(&flags.storage).await?);
    let mut trusted = read_public_keys(&flags.key)?;
    for key in keyring.all() {
        trusted.push(SigningKey::derive(key)?.public);
    }
    let filter = AuditFilter { run: Some(run), ..AuditFilter::default() };
    let rows = app::offline_reader(&flags.storage).await?.audit_page(&filter, Cursor::Before(i64::MAX)).await?;
    let parse = |(number, line): &(i64, String)| {
        Record::parse(line).with_context(|| format!("audit record {number} was changed: it is not a record in JSON"))
    };
    let receipt = (rows.iter().rev().map(parse).collect::<Result<Vec<_>, _>>())
        .and_then(|records| audit::receipt(run, &records, &trusted, &SigningKey::derive(keyring.current())?))
        .with_context(|| format!("there is no receipt for run {run}"))?;
    Ok(print(&format!("{receipt}\n")).map(drop)?)
}
