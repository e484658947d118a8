//! The server's flags. Their names are Atlantis's wherever they mean the same.

use std::{net::IpAddr, num::NonZeroUsize, path::PathBuf, time::Duration};

use clap::{Args, ValueEnum};
use secrecy::SecretString;

use super::{StorageFlags, manifest::Version};
use crate::domain::{
    allowlist::Allowlist, automerge::MergeMethod, manifest::DiscoveryMode, names::Login, plan::Distribution,
    policy::CheckoutStrategy,
};

#[derive(Args)]
#[command(after_help = "Each flag is also read from PLANGATE_<FLAG>, then ATLANTIS_<FLAG>, then the --config file.\n\
    Give secrets in one of those ways: a flag is briefly visible to every process.")]
pub struct ServerFlags {
    #[command(flatten)]
    pub storage: StorageFlags,
    /// The port for webhooks and /healthz
    #[arg(long, default_value = "4141")]
    pub port: u16,
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0")]
    pub bind: IpAddr,
    /// The address at which the forge reaches this server
    #[arg(long, value_name = "URL")]
    pub atlantis_url: Option<url::Url>,
    /// error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: tracing::Level,
    /// How log lines are written
    #[arg(long, value_name = "FORMAT", default_value = "json", ignore_case = true)]
    pub log_format: LogFormat,

    /// The repositories to serve, as in github.com/acme/*,!github.com/acme/secret
    #[arg(long, value_name = "PATTERNS", help_heading = "Repositories")]
    pub repo_allowlist: Option<Allowlist>,
    /// The server's rules for repositories: repos.yaml
    #[arg(long, value_name = "FILE", help_heading = "Repositories")]
    pub repo_config: Option<PathBuf>,
    /// The same as JSON
    #[arg(long, value_name = "JSON", help_heading = "Repositories")]
    pub repo_config_json: Option<String>,
    /// Merge a pull request once all of it is applied, unless its atlantis.yaml says otherwise
    #[arg(long, help_heading = "Repositories")]
    pub automerge: bool,
    /// merge, rebase or squash [default: the first of those that the forge takes]
    #[arg(long, value_name = "HOW", help_heading = "Repositories")]
    pub automerge_method: Option<MergeMethod>,
    /// Plan drafts without being asked
    #[arg(long, help_heading = "Repositories")]
    pub allow_draft_prs: bool,
    /// Plan pull requests from forks, which runs their code
    #[arg(long, help_heading = "Repositories")]
    pub allow_fork_prs: bool,
    /// What the commit statuses start with: atlantis if the program is called by that name
    #[arg(long, value_name = "NAME", default_value = program_name(), help_heading = "Repositories")]
    pub vcs_status_name: String,

    /// merge plans the head merged into the base, and branch plans the head alone
    #[arg(long, value_name = "HOW", default_value = "merge", value_parser = checkout_strategy, help_heading = "Planning")]
    pub checkout_strategy: CheckoutStrategy,
    /// terraform or opentofu [default: whichever is on PATH, and terraform if both are]
    #[arg(long, value_name = "ENGINE", value_parser = distribution, alias = "tf-distribution", help_heading = "Planning")]
    pub default_tf_distribution: Option<Distribution>,
    /// The engine's version for roots that name none. It must be on PATH, as in terraform1.9.8
    #[arg(long, value_name = "VERSION", value_parser = version, help_heading = "Planning")]
    pub default_tf_version: Option<semver::Version>,
    /// Plan only when asked
    #[arg(long, help_heading = "Planning")]
    pub disable_autoplan: bool,
    /// Whether to look for roots that atlantis.yaml does not list: auto (if it lists none), enabled or disabled
    #[arg(long, value_name = "MODE", default_value = "auto", help_heading = "Planning")]
    pub autodiscover_mode: DiscoveryMode,
    /// Plan nothing after a pre-workflow hook has failed
    #[arg(long, help_heading = "Planning")]
    pub fail_on_pre_workflow_hook_error: bool,
    /// How many plans this server runs at once, and how many applies
    #[arg(long, value_name = "N", default_value = "15", help_heading = "Planning")]
    pub parallel_pool_size: NonZeroUsize,
    /// The most roots that one pull request may plan
    #[arg(long, value_name = "N", default_value = "1000", help_heading = "Planning")]
    pub max_roots: NonZeroUsize,
    /// How long a plan may take. An apply has no limit
    #[arg(long, value_name = "TIME", default_value = "60m", value_parser = duration, help_heading = "Planning")]
    pub plan_timeout: Duration,

    #[command(flatten)]
    pub github: GitHubFlags,
    #[command(flatten)]
    pub gitea: GiteaFlags,
}

#[derive(Args)]
#[command(next_help_heading = "GitHub")]
pub struct GitHubFlags {
    /// github.com, or the host or URL of GitHub Enterprise
    #[arg(long, value_name = "HOST", default_value = "github.com")]
    pub gh_hostname: String,
    /// The login that the token belongs to
    #[arg(long, value_name = "LOGIN", value_parser = login)]
    pub gh_user: Option<Login>,
    /// That user's access token
    #[arg(long, value_name = "TOKEN")]
    pub gh_token: Option<SecretString>,
    /// The secret that GitHub signs webhooks with
    #[arg(long, value_name = "SECRET")]
    pub gh_webhook_secret: Option<SecretString>,
}

#[derive(Args)]
#[command(next_help_heading = "Gitea")]
pub struct GiteaFlags {
    /// The address of Gitea's web pages
    #[arg(long, value_name = "URL", default_value = "https://gitea.com")]
    pub gitea_base_url: String,
    /// The login that the token belongs to
    #[arg(long, value_name = "LOGIN", value_parser = login)]
    pub gitea_user: Option<Login>,
    /// That user's access token
    #[arg(long, value_name = "TOKEN")]
    pub gitea_token: Option<SecretString>,
    /// The secret that Gitea signs webhooks with
    #[arg(long, value_name = "SECRET")]
    pub gitea_webhook_secret: Option<SecretString>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

fn program_name() -> &'static str {
    let called = std::env::args_os().next().map(PathBuf::from);
    if called.is_some_and(|path| path.ends_with("atlantis")) { "atlantis" } else { "plangate" }
}

fn version(text: &str) -> Result<semver::Version, String> {
    Version::try_from(text.to_owned()).map(|version| version.0)
}

fn login(text: &str) -> Result<Login, String> {
    text.trim_start_matches('@').parse::<Login>().map_err(|error| error.to_string())
}

fn checkout_strategy(text: &str) -> Result<CheckoutStrategy, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "merge" => Ok(CheckoutStrategy::Merge),
        "branch" => Ok(CheckoutStrategy::Branch),
        _ => Err("write merge or branch"),
    }
}

fn distribution(text: &str) -> Result<Distribution, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "terraform" => Ok(Distribution::Terraform),
        "opentofu" | "tofu" => Ok(Distribution::OpenTofu),
        _ => Err("write terraform or opentofu"),
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse::<jiff::SignedDuration>().ok().filter(|time| time.is_positive());
    time.map(|time| time.unsigned_abs()).ok_or("write a time such as 90s, 30m or 2h")
}
