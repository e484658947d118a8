//! The server's flags. A flag that means the same as in Atlantis has the same name.

mod automerge;
mod commands;
mod engines;
mod forges;
mod notifications;
mod planning;
mod replicas;
mod statuses;
mod storage;
mod trust;
pub(super) mod unsupported;
mod web;

use std::{
    net::IpAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use clap::{Args, ValueEnum};
use secrecy::{ExposeSecret, SecretString};

use self::{
    automerge::MergeFlags, commands::CommandFlags, forges::ForgeFlags, notifications::NotificationFlags,
    planning::PlanningFlags, replicas::ReplicaFlags, statuses::StatusFlags, unsupported::UnsupportedFlags,
    web::WebFlags,
};
use super::{ParsedRepos, load_repos, repos};
use crate::domain::{
    pull::{Account, Allowlist},
    rules::{Policies, ServerConfig},
};

pub use self::{engines::EngineFlags, storage::StorageFlags, trust::TrustFlags};

#[derive(Args)]
#[command(after_help = "Each flag is also read from PLANGATE_<FLAG>, then ATLANTIS_<FLAG>, then the --config \
                        file.\nGive secrets in one of those ways: a flag is briefly visible to every \
                        process.\nAtlantis's other flags are known too. atlantis-compat.md says what becomes of each.")]
pub struct ServerFlags {
    #[command(flatten)]
    pub storage: StorageFlags,
    /// How much is logged: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
    /// How log lines are written
    #[arg(long, value_name = "FORMAT", default_value = "json", ignore_case = true)]
    pub log_format: LogFormat,
    #[command(flatten)]
    pub http: HttpFlags,
    #[command(flatten)]
    repos: RepoFlags,
    #[command(flatten)]
    commands: CommandFlags,
    #[command(flatten)]
    pub planning: PlanningFlags,
    #[command(flatten)]
    pub engines: EngineFlags,
    #[command(flatten)]
    statuses: StatusFlags,
    #[command(flatten)]
    merging: MergeFlags,
    #[command(flatten)]
    pub notifications: NotificationFlags,
    #[command(flatten)]
    pub forges: ForgeFlags,
    #[command(flatten)]
    pub replicas: ReplicaFlags,
    #[command(flatten)]
    pub trust: TrustFlags,
    #[command(flatten)]
    pub web: WebFlags,
    #[command(flatten)]
    unsupported: UnsupportedFlags,
}

#[derive(Args)]
#[command(next_help_heading = "HTTP")]
pub struct HttpFlags {
    /// The port for webhooks and all other routes
    #[arg(long, default_value = "4141")]
    pub port: u16,
    /// Also serve /metrics on this port, with the names of environments. Let only Prometheus reach this port
    #[arg(long, value_name = "PORT")]
    pub metrics_port: Option<u16>,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0")]
    pub bind: IpAddr,
    /// The public URL of this server. If set, comments and statuses link to its web pages
    #[arg(long, value_name = "URL", value_parser = web_address)]
    pub atlantis_url: Option<url::Url>,
    /// Serve HTTPS, with this certificate chain in PEM
    #[arg(long, value_name = "FILE")]
    ssl_cert_file: Option<PathBuf>,
    /// The private key for --ssl-cert-file
    #[arg(long, value_name = "FILE")]
    ssl_key_file: Option<PathBuf>,
    /// Turn on /api for callers that send this secret as X-Atlantis-Token
    #[arg(long, value_name = "SECRET")]
    api_secret: Option<SecretString>,
}

#[derive(Args)]
#[command(next_help_heading = "Repositories")]
struct RepoFlags {
    /// The repositories to serve, as in github.com/acme/*,!github.com/acme/secret
    #[arg(long, value_name = "PATTERNS")]
    repo_allowlist: Option<Allowlist>,
    /// The server's rules for repositories: repos.yaml
    #[arg(long, value_name = "FILE")]
    repo_config: Option<PathBuf>,
    /// The content of repos.yaml as JSON, instead of --repo-config
    #[arg(long, value_name = "JSON")]
    repo_config_json: Option<String>,
    /// Check each plan against the policy sets in repos.yaml
    #[arg(long)]
    enable_policy_checks: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

impl ServerFlags {
    pub fn config(&self, accounts: &[Account]) -> anyhow::Result<ServerConfig> {
        self.unsupported.check(self.storage.database_url.is_some())?;
        // This refuses a certificate without its key, or the reverse, before the server or `doctor` goes on.
        self.http.tls_files()?;
        self.config_with(self.repos.read()?, accounts)
    }

    /// The config that these flags make with the rules of one `repos.yaml`.
    pub fn config_with(&self, rules: ParsedRepos, accounts: &[Account]) -> anyhow::Result<ServerConfig> {
        self.repos.warn_of_unused_keys(&rules);
        let ParsedRepos { repos, workflows, team_script, policies, digest, .. } = rules;
        Ok(ServerConfig {
            rules_digest: digest,
            forges: accounts.iter().map(|account| (account.host().to_owned(), account.kind)).collect(),
            repo_names: Default::default(),
            rules_cache: Default::default(),
            allowlist: self.repos.allowlist(accounts)?,
            repos,
            workflows,
            policies: Policies { enabled: self.repos.enable_policy_checks, ..policies },
            planning: self.planning.resolve(self.merging.automerge),
            commands: self.commands.resolve(accounts, team_script),
            automerge: self.merging.resolve(),
            statuses: self.statuses.resolve(),
            subscriptions: self.notifications.resolve()?.into_iter().map(|(subscription, _)| subscription).collect(),
        })
    }

    pub fn rules_file(&self) -> Option<&Path> {
        self.repos.repo_config.as_deref()
    }

    /// The bot's own secrets, which no child process may see.
    pub fn secrets(&self) -> Vec<SecretString> {
        let own = [&self.http.api_secret, &self.notifications.slack_token];
        own.into_iter()
            .chain(self.storage.secrets())
            .chain(self.web.secrets())
            .chain(self.forges.secrets())
            .filter_map(nonempty_secret)
            .collect()
    }

    /// The files outside the data directory that no child process may read or change.
    pub fn private_files(&self) -> impl Iterator<Item = PathBuf> {
        let own = [&self.repos.repo_config, &self.http.ssl_key_file].into_iter().chain(self.forges.private_files());
        let keys = self.trust.oidc_key_files.iter().chain(&self.engines.tf_download_key_files);
        own.flatten().chain(keys).cloned().chain(self.storage.private_files())
    }
}

impl HttpFlags {
    /// The certificate chain and its key, if the server is to serve HTTPS. Clap cannot check this pair, because it takes
    /// the values of the `--config` file for defaults.
    pub fn tls_files(&self) -> anyhow::Result<Option<(&Path, &Path)>> {
        match (&self.ssl_cert_file, &self.ssl_key_file) {
            (Some(chain), Some(key)) => Ok(Some((chain, key))),
            (None, None) => Ok(None),
            _ => bail!("HTTPS needs both --ssl-cert-file and --ssl-key-file: give the other one too, or neither"),
        }
    }

    pub fn webhook_url(&self) -> Option<String> {
        self.atlantis_url.as_ref().map(|url| format!("{}/events", url.as_str().trim_end_matches('/')))
    }

    pub fn api_secret(&self) -> Option<SecretString> {
        nonempty_secret(&self.api_secret)
    }
}

impl RepoFlags {
    fn allowlist(&self, accounts: &[Account]) -> anyhow::Result<Allowlist> {
        let allowlist = self.repo_allowlist.clone();
        let allowlist =
            allowlist.context("name the repositories to serve, as in --repo-allowlist='github.com/acme/*'")?;
        let hosts: Vec<_> = accounts.iter().map(Account::host).collect();
        ensure!(
            hosts.iter().any(|host| allowlist.may_match_on(host)),
            "--repo-allowlist matches nothing on {}: start its entries with the host",
            hosts.join(" or ")
        );
        Ok(allowlist)
    }

    fn read(&self) -> anyhow::Result<ParsedRepos> {
        match (&self.repo_config, &self.repo_config_json) {
            (Some(_), Some(_)) => bail!("give --repo-config or --repo-config-json, not both"),
            (Some(path), None) => load_repos(path),
            (None, Some(json)) => repos::parse("--repo-config-json", json.as_bytes()),
            (None, None) => Ok(ParsedRepos::default()),
        }
    }

    fn warn_of_unused_keys(&self, rules: &ParsedRepos) {
        for key in &rules.ignored_keys {
            tracing::warn!("{key} in repos.yaml has no effect: see atlantis-compat.md");
        }
        if !self.enable_policy_checks && !rules.policies.sets.is_empty() {
            tracing::warn!("policies in repos.yaml has no effect without --enable-policy-checks");
        }
    }
}

/// Trims a secret, because one that comes from a file often ends in a newline. An empty secret counts as not set.
fn nonempty_secret(secret: &Option<SecretString>) -> Option<SecretString> {
    secret.as_ref().map(|secret| secret.expose_secret().trim()).filter(|text| !text.is_empty()).map(SecretString::from)
}

/// The trimmed items of a comma-separated list, without the empty ones.
fn items(list: &[String]) -> Vec<String> {
    list.iter().map(|item| item.trim().to_owned()).filter(|item| !item.is_empty()).collect()
}

/// Replaces a leading `~`, which no shell has expanded in a variable or a config file. Returns `None` if that needs a
/// home directory and there is none.
fn expand_home(path: &Path) -> Option<PathBuf> {
    match path.strip_prefix("~") {
        Ok(rest) => Some(std::env::home_dir()?.join(rest)),
        Err(_) => Some(path.to_owned()),
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse::<jiff::SignedDuration>().ok().filter(|time| time.is_positive());
    time.map(|time| time.unsigned_abs()).ok_or("write a time such as 90s, 30m or 2h")
}

fn web_address(text: &str) -> Result<url::Url, &'static str> {
    url::Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))
        .ok_or("write an address that starts with https:// or http://")
}
