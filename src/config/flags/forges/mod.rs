//! The forges that the flags describe. Each forge has one file of flags here.

mod gitea;
mod github;
mod gitlab;

use std::path::PathBuf;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::{nonempty_secret, web_address};
use crate::{
    config::flag_sources::variable,
    domain::base::Login,
    forge::{Forge, Forges},
    system::tls,
};

/// A new forge gets a field here, and a place in [`Self::all`].
#[derive(clap::Args)]
pub struct ForgeFlags {
    #[command(flatten)]
    github: github::GitHubFlags,
    #[command(flatten)]
    gitlab: gitlab::GitLabFlags,
    #[command(flatten)]
    gitea: gitea::GiteaFlags,
}

/// The flags of one forge.
#[async_trait]
trait FlagGroup: Sync {
    /// Returns `None` if the flags do not set up this forge.
    async fn connect(&self, client: &reqwest::Client) -> anyhow::Result<Option<Box<dyn Forge>>>;

    /// The flags that set up this forge, for an operator who has set up none.
    fn minimal_flags(&self) -> &'static str;

    /// The values that are redacted in all output.
    fn secrets(&self) -> Vec<&Option<SecretString>>;

    /// The files that no child process may read.
    fn private_files(&self) -> Vec<&Option<PathBuf>>;
}

impl ForgeFlags {
    fn all(&self) -> Vec<&dyn FlagGroup> {
        vec![&self.github, &self.gitlab, &self.gitea]
    }

    pub async fn connect(&self) -> anyhow::Result<Forges> {
        let client = &tls::client_builder()?.redirect(reqwest::redirect::Policy::none()).build()?;
        let mut forges = Vec::new();
        for flags in self.all() {
            forges.extend(flags.connect(client).await?);
        }
        let choices: Vec<_> = self.all().into_iter().map(FlagGroup::minimal_flags).collect();
        ensure!(!forges.is_empty(), "no forge is set up: give {}", choices.join(", or "));
        Forges::new(forges)
    }

    pub(super) fn private_files(&self) -> impl Iterator<Item = &Option<PathBuf>> {
        self.all().into_iter().flat_map(FlagGroup::private_files)
    }

    pub(super) fn secrets(&self) -> impl Iterator<Item = &Option<SecretString>> {
        self.all().into_iter().flat_map(FlagGroup::secrets)
    }
}

/// What one forge's flags start with, as in `gh`. The methods check the flags that every forge has.
struct Prefix(&'static str);

impl Prefix {
    fn token(&self, token: &Option<SecretString>) -> anyhow::Result<SecretString> {
        let token = self.required_secret("token", token, "the bot signs in with it")?;
        let is_printable = token.expose_secret().bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(is_printable, "--{}-token has a character that no token has", self.0);
        Ok(token)
    }

    fn user(&self, user: &Option<Login>) -> anyhow::Result<Login> {
        user.clone().with_context(|| format!("set --{}-user: the login that the token belongs to", self.0))
    }

    fn url(&self, address: &str) -> anyhow::Result<Url> {
        let with_scheme = if address.contains("://") { address.to_owned() } else { format!("https://{address}") };
        web_address(&with_scheme).ok().filter(|url| url.username().is_empty()).with_context(|| {
            format!("the address for --{}-user must be a host or an http(s) URL, with no login in it", self.0)
        })
    }

    fn webhook_secret(&self, secret: &Option<SecretString>) -> anyhow::Result<SecretString> {
        self.required_secret("webhook-secret", secret, "without it, anyone could send commands")
    }

    fn required_secret(&self, name: &str, value: &Option<SecretString>, why: &str) -> anyhow::Result<SecretString> {
        let flag = format!("{}-{name}", self.0);
        nonempty_secret(value).with_context(|| format!("set {} or --{flag}: {why}", variable("PLANGATE_", &flag)))
    }
}

fn parse_login(text: &str) -> Result<Login, String> {
    text.trim_start_matches('@').parse::<Login>().map_err(|error| error.to_string())
}
