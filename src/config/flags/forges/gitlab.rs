//! The flags for GitLab.

use std::path::PathBuf;

use async_trait::async_trait;
use secrecy::SecretString;

use super::{FlagGroup, Prefix, nonempty_secret, parse_login};
use crate::{
    domain::base::Login,
    forge::{
        Forge,
        gitlab::{GitLab, Settings},
    },
};

const PREFIX: Prefix = Prefix("gitlab");

#[derive(clap::Args)]
#[command(next_help_heading = "GitLab")]
pub struct GitLabFlags {
    /// gitlab.com, or the host or URL of a self-managed GitLab, with its path if it has one
    #[arg(long, value_name = "HOST", default_value = "gitlab.com")]
    gitlab_hostname: String,
    /// The login of the bot's account
    #[arg(long, value_name = "LOGIN", value_parser = parse_login)]
    gitlab_user: Option<Login>,
    /// The bot's access token, with the scope api
    #[arg(long, value_name = "TOKEN")]
    gitlab_token: Option<SecretString>,
    /// The secret token of GitLab's webhooks
    #[arg(long, value_name = "SECRET")]
    gitlab_webhook_secret: Option<SecretString>,
}

#[async_trait]
impl FlagGroup for GitLabFlags {
    async fn connect(&self, client: &reqwest::Client) -> anyhow::Result<Option<Box<dyn Forge>>> {
        if self.gitlab_user.is_none() && nonempty_secret(&self.gitlab_token).is_none() {
            return Ok(None);
        }
        let settings = Settings {
            token: PREFIX.token(&self.gitlab_token)?,
            user: PREFIX.user(&self.gitlab_user)?,
            url: PREFIX.url(&self.gitlab_hostname)?,
            webhook_secret: PREFIX.webhook_secret(&self.gitlab_webhook_secret)?,
        };
        Ok(Some(Box::new(GitLab::new(settings, client))))
    }

    fn minimal_flags(&self) -> &'static str {
        "--gitlab-user and --gitlab-token"
    }

    fn secrets(&self) -> Vec<&Option<SecretString>> {
        vec![&self.gitlab_token, &self.gitlab_webhook_secret]
    }

    fn private_files(&self) -> Vec<&Option<PathBuf>> {
        Vec::new()
    }
}
