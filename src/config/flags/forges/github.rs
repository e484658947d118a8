//! The flags for GitHub.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use async_trait::async_trait;
use secrecy::SecretString;

use super::{FlagGroup, Prefix, nonempty_secret, parse_login};
use crate::{
    domain::base::Login,
    forge::{
        Forge,
        github::{AppCredential, Credential, GitHub, Settings},
    },
};

const PREFIX: Prefix = Prefix("gh");

#[derive(clap::Args)]
#[command(next_help_heading = "GitHub")]
pub struct GitHubFlags {
    /// github.com, or the host or URL of GitHub Enterprise
    #[arg(long, value_name = "HOST", default_value = "github.com")]
    gh_hostname: String,
    /// The login of the bot's account
    #[arg(long, value_name = "LOGIN", value_parser = parse_login)]
    gh_user: Option<Login>,
    /// The bot's access token
    #[arg(long, value_name = "TOKEN")]
    gh_token: Option<SecretString>,
    /// A file with the bot's access token, which is read anew for each call
    #[arg(long, value_name = "FILE")]
    gh_token_file: Option<PathBuf>,
    /// Sign in as this GitHub App, in place of a user
    #[arg(long, value_name = "ID")]
    gh_app_id: Option<u64>,
    /// The App's private key, in PEM
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    gh_app_key: Option<SecretString>,
    /// A file with the App's private key
    #[arg(long, value_name = "FILE")]
    gh_app_key_file: Option<PathBuf>,
    /// The App's name in its address [default: as GitHub says at the start]
    #[arg(long, value_name = "NAME")]
    gh_app_slug: Option<String>,
    /// Use only this installation [default: that of each repository's owner]
    #[arg(long, value_name = "ID")]
    gh_app_installation_id: Option<u64>,
    /// The secret that GitHub signs webhooks with
    #[arg(long, value_name = "SECRET")]
    gh_webhook_secret: Option<SecretString>,
}

#[async_trait]
impl FlagGroup for GitHubFlags {
    async fn connect(&self, client: &reqwest::Client) -> anyhow::Result<Option<Box<dyn Forge>>> {
        let Some(credential) = self.credential()? else { return Ok(None) };
        let settings = Settings {
            credential,
            url: PREFIX.url(&self.gh_hostname)?,
            webhook_secret: PREFIX.webhook_secret(&self.gh_webhook_secret)?,
        };
        Ok(Some(Box::new(GitHub::connect(settings, client).await?)))
    }

    fn minimal_flags(&self) -> &'static str {
        "--gh-user and --gh-token, --gh-app-id and --gh-app-key-file"
    }

    fn secrets(&self) -> Vec<&Option<SecretString>> {
        vec![&self.gh_app_key, &self.gh_token, &self.gh_webhook_secret]
    }

    fn private_files(&self) -> Vec<&Option<PathBuf>> {
        vec![&self.gh_token_file, &self.gh_app_key_file]
    }
}

impl GitHubFlags {
    fn credential(&self) -> anyhow::Result<Option<Credential>> {
        let has_token = nonempty_secret(&self.gh_token).is_some();
        if let Some(file) = &self.gh_token_file {
            ensure!(!has_token, "give --gh-token or --gh-token-file, not both");
            ensure!(file.is_file(), "--gh-token-file names {}, which is no file", file.display());
        }
        if let Some(app) = self.app()? {
            ensure!(!has_token && self.gh_token_file.is_none(), "give --gh-app-id or a token, not both");
            return Ok(Some(Credential::App(app)));
        }
        if let Some(file) = &self.gh_token_file {
            return Ok(Some(Credential::TokenFile(PREFIX.user(&self.gh_user)?, file.clone())));
        }
        if !has_token && self.gh_user.is_none() {
            return Ok(None);
        }
        let token = PREFIX.token(&self.gh_token)?;
        Ok(Some(Credential::Token(PREFIX.user(&self.gh_user)?, token)))
    }

    /// As in Atlantis, an id of 0 means that no id is given.
    fn app(&self) -> anyhow::Result<Option<AppCredential>> {
        let key = match (nonempty_secret(&self.gh_app_key), &self.gh_app_key_file) {
            (Some(_), Some(_)) => bail!("give --gh-app-key or --gh-app-key-file, not both"),
            (_, Some(file)) => {
                Some(std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?.into())
            }
            (key, None) => key,
        };
        let (id, key) = match (self.gh_app_id.filter(|id| *id > 0), key) {
            (Some(id), Some(key)) => (id, key),
            (None, None) => return Ok(None),
            _ => bail!("a GitHub App takes both --gh-app-id and its key, from --gh-app-key or --gh-app-key-file"),
        };
        let login = self.gh_app_slug.as_ref().map(|slug| parse_login(&format!("{slug}[bot]"))).transpose();
        let login = login.map_err(anyhow::Error::msg).context("--gh-app-slug is wrong")?;
        Ok(Some(AppCredential { id, key, login, installation: self.gh_app_installation_id.filter(|id| *id > 0) }))
    }
}
