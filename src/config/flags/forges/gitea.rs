//! The flags for Gitea.

use std::path::PathBuf;

use async_trait::async_trait;
use secrecy::SecretString;

use super::{FlagGroup, Prefix, nonempty_secret, parse_login};
use crate::{
    domain::base::Login,
    forge::{
        Forge,
        gitea::{Gitea, Settings},
    },
};

const PREFIX: Prefix = Prefix("gitea");

#[derive(clap::Args)]
#[command(next_help_heading = "Gitea")]
pub struct GiteaFlags {
    /// The address of Gitea's web pages
    #[arg(long, value_name = "URL", default_value = "https://gitea.com")]
    gitea_base_url: String,
    /// The login of the bot's account
    #[arg(long, value_name = "LOGIN", value_parser = parse_login)]
    gitea_user: Option<Login>,
    /// The bot's access token
    #[arg(long, value_name = "TOKEN")]
    gitea_token: Option<SecretString>,
    /// The secret that Gitea signs webhooks with
    #[arg(long, value_name = "SECRET")]
    gitea_webhook_secret: Option<SecretString>,
}

#[async_trait]
impl FlagGroup for GiteaFlags {
    async fn connect(&self, client: &reqwest::Client) -> anyhow::Result<Option<Box<dyn Forge>>> {
        if self.gitea_user.is_none() && nonempty_secret(&self.gitea_token).is_none() {
            return Ok(None);
        }
        let settings = Settings {
            token: PREFIX.token(&self.gitea_token)?,
            user: PREFIX.user(&self.gitea_user)?,
            url: PREFIX.url(&self.gitea_base_url)?,
            webhook_secret: PREFIX.webhook_secret(&self.gitea_webhook_secret)?,
        };
        Ok(Some(Box::new(Gitea::new(settings, client))))
    }

    fn minimal_flags(&self) -> &'static str {
        "--gitea-user and --gitea-token"
    }

    fn secrets(&self) -> Vec<&Option<SecretString>> {
        vec![&self.gitea_token, &self.gitea_webhook_secret]
    }

    fn private_files(&self) -> Vec<&Option<PathBuf>> {
        Vec::new()
    }
}
