//! `plangate audit`, with `key` and `verify`.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    path::{Path, PathBuf},
};

use anyhow::Context;
use clap::{Args, Subcommand, builder::PossibleValuesParser, value_parser};
use encoding_rs_io::DecodeReaderBytesBuilder;
use jiff::civil::Date;
use strum::VariantNames;

use super::print;
use crate::{
    app,
    artifacts::Keyring,
    audit::{self, Expectations, PublicKey, SigningKey},
    config::StorageFlags,
    domain::{
        base::{EnvName, Login, RepoPath},
        records::{AuditEvent, AuditFilter, Witness},
    },
    store::Cursor,
};

#[derive(Args)]
#[command(args_conflicts_with_subcommands = true)]
pub struct Flags {
    #[command(subcommand)]
    command: Option<AuditCommand>,
    /// Only this repository, as owner/name or host/owner/name
    #[arg(long)]
    repo: Option<String>,
    /// Only the pull request with this number
    #[arg(long, value_name = "NUMBER", value_parser = AuditFilter::parse_pull)]
    pull: Option<i64>,
    /// Only the roots of this environment
    #[arg(long, value_name = "NAME")]
    environment: Option<EnvName>,
    /// Only the roots in this directory of the repository
    #[arg(long)]
    dir: Option<RepoPath>,
    /// Only this kind of record
    #[arg(long, value_parser = PossibleValuesParser::new(AuditEvent::VARIANTS))]
    event: Option<String>,
    /// Only the records whose `by` is this person
    #[arg(long, value_name = "LOGIN", value_parser = AuditFilter::parse_login)]
    by: Option<Login>,
    /// The first day, as YYYY-MM-DD in UTC
    #[arg(long, value_name = "DAY", value_parser = AuditFilter::parse_day)]
    since: Option<Date>,
    /// The last day, as YYYY-MM-DD in UTC
    #[arg(long, value_name = "DAY", value_parser = AuditFilter::parse_day)]
    until: Option<Date>,
    #[command(flatten)]
    storage: StorageFlags,
}

#[derive(Subcommand)]
enum AuditCommand {
    /// Print the public key that verifies the audit trail and receipts, as PEM
    Key(StorageFlags),
    /// Check an export of the audit trail. This needs neither the server nor its database
    Verify(VerifyFlags),
}

#[derive(Args)]
struct VerifyFlags {
    /// The JSON lines that `plangate audit` or the page has exported, or - for standard input
    file: PathBuf,
    /// A file with the output of `plangate audit key`. Repeat this for each key that the server has had
    #[arg(long, value_name = "PEM", required = true)]
    key: Vec<PathBuf>,
    /// A record that the export must have, as an apply's comment gives it. Give several with commas
    #[arg(long, value_name = "NUMBER:DIGEST", value_delimiter = ',')]
    witness: Vec<Witness>,
    /// Check only the records from this number on
    #[arg(long, value_name = "NUMBER", value_parser = value_parser!(i64).range(1..))]
    from: Option<i64>,
    /// Allow gaps, for an export that was made with a filter
    #[arg(long)]
    filtered: bool,
}

pub async fn run(flags: &Flags) -> anyhow::Result<()> {
    let text = match &flags.command {
        None => return list(flags).await,
        Some(AuditCommand::Key(storage)) => {
            SigningKey::derive(servers_keyring(storage).await?.current())?.public.to_pem()
        }
        Some(AuditCommand::Verify(flags)) => verify(flags)?,
    };
    Ok(print(&text).map(drop)?)
}

async fn list(flags: &Flags) -> anyhow::Result<()> {
    let mut reader = app::offline_reader(&flags.storage).await?;
    let known = if flags.repo.is_some() { reader.repos().await? } else { Vec::new() };
    let repo = flags.repo.as_ref().map(|name| AuditFilter::parse_repo(name, &known)).transpose();
    let filter = AuditFilter {
        repo: repo.map_err(|problem| anyhow::anyhow!("--repo: {problem}"))?,
        pull: flags.pull,
        environment: flags.environment.clone(),
        dir: flags.dir.clone(),
        event: flags.event.clone(),
        by: flags.by.clone(),
        run: None,
        since: flags.since,
        until: flags.until,
    };
    filter.check_days().map_err(anyhow::Error::msg)?;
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

fn verify(flags: &VerifyFlags) -> anyhow::Result<String> {
    let expected = Expectations {
        keys: read_public_keys(&flags.key)?,
        from: flags.from,
        is_filtered: flags.filtered,
        witnesses: flags.witness.clone(),
    };
    let mut read = Ok(());
    let lines = open_text(&flags.file)?.lines().map_while(|line| line.map_err(|error| read = Err(error)).ok());
    // A record never has a raw carriage return, so that one can only be the line end of an old editor.
    let lines = lines.flat_map(|line| line.split('\r').map(str::to_owned).collect::<Vec<_>>());
    let verdict = audit::verify(lines, &expected);
    read.with_context(|| format!("cannot read {}", flags.file.display()))?;
    Ok(verdict.context("not verified")?.to_string())
}

/// A data directory keeps its `artifact.key` after the server has been given another key, so the keys that were found
/// are compared with those of the servers that run. Without a database there is nothing to compare with.
pub(super) async fn servers_keyring(storage: &StorageFlags) -> anyhow::Result<Keyring> {
    let keyring = app::existing_keyring(storage)?;
    let servers = match app::offline_reader(storage).await {
        Ok(mut reader) => reader.server_profiles().await.unwrap_or_default(),
        Err(_) => Vec::new(),
    };
    if !servers.is_empty() && servers.iter().all(|server| server.keys.first() != keyring.ids().first()) {
        eprintln!(
            "plangate: warning: the running server signs with another key: set PLANGATE_ARTIFACT_KEY as it has it"
        );
    }
    Ok(keyring)
}

pub(super) fn read_public_keys(files: &[PathBuf]) -> anyhow::Result<Vec<PublicKey>> {
    let mut keys = Vec::new();
    for file in files {
        let text = io::read_to_string(open_text(file)?).with_context(|| format!("cannot read {}", file.display()))?;
        let no_key = || format!("{} has no public key in PEM: give the output of `plangate audit key`", file.display());
        keys.extend(PublicKey::all_in_pem(&text).with_context(no_key)?);
    }
    Ok(keys)
}

/// The decoder follows a byte order mark, which PowerShell writes when it saves a command's output.
fn open_text(path: &Path) -> anyhow::Result<impl BufRead> {
    let bytes: Box<dyn Read> = match path.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(path).with_context(|| format!("cannot open {}", path.display()))?),
    };
    Ok(BufReader::new(
        DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes),
    ))
}
