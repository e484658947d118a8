//! The forge accounts that the flags describe.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::Args;
use secrecy::{ExposeSecret, SecretString};

use super::given;
use crate::{
    config::layers::variable,
    domain::{
        account::{Account, Credential, ForgeKind},
        names::Login,
    },
};

#[derive(Args)]
pub struct ForgeFlags {
    #[command(flatten)]
    github: GitHubFlags,
    #[command(flatten)]
    gitea: GiteaFlags,
}

#[derive(Args)]
#[command(next_help_heading = "GitHub")]
struct GitHubFlags {
    /// github.com, or the host or URL of GitHub Enterprise
    #[arg(long, value_name = "HOST", default_value = "github.com")]
    gh_hostname: String,
    /// The login that the token belongs to
    #[arg(long, value_name = "LOGIN", value_parser = login)]
    gh_user: Option<Login>,
    /// That user's access token
    #[arg(long, value_name = "TOKEN")]
    gh_token: Option<SecretString>,
    /// A file with that token, which is read anew for each call
    #[arg(long, value_name = "FILE")]
    gh_token_file: Option<PathBuf>,
    /// The secret that GitHub signs webhooks with
    #[arg(long, value_name = "SECRET")]
    gh_webhook_secret: Option<SecretString>,
}

#[derive(Args)]
#[command(next_help_heading = "Gitea")]
struct GiteaFlags {
    /// The address of Gitea's web pages
    #[arg(long, value_name = "URL", default_value = "https://gitea.com")]
    gitea_base_url: String,
    /// The login that the token belongs to
    #[arg(long, value_name = "LOGIN", value_parser = login)]
    gitea_user: Option<Login>,
    /// That user's access token
    #[arg(long, value_name = "TOKEN")]
    gitea_token: Option<SecretString>,
    /// The secret that Gitea signs webhooks with
    #[arg(long, value_name = "SECRET")]
    gitea_webhook_secret: Option<SecretString>,
}

/// One forge's flags, which all start with `prefix`.
struct Given<'a> {
    prefix: &'a str,
    address: &'a str,
    user: &'a Option<Login>,
    credential: Option<Credential>,
    webhook_secret: &'a Option<SecretString>,
}

impl ForgeFlags {
    pub fn accounts(&self) -> anyhow::Result<Vec<Account>> {
        let accounts: Vec<_> = self.github.account()?.into_iter().chain(self.gitea.account()?).collect();
        match &accounts[..] {
            [] => bail!("no forge is set up: give --gh-user and --gh-token, or --gitea-user and --gitea-token"),
            [one, other] if one.host() == other.host() => bail!("GitHub and Gitea need different hosts"),
            _ => Ok(accounts),
        }
    }

    pub(super) fn secrets(&self) -> [&Option<SecretString>; 4] {
        [
            &self.github.gh_token,
            &self.github.gh_webhook_secret,
            &self.gitea.gitea_token,
            &self.gitea.gitea_webhook_secret,
        ]
    }
}

impl GitHubFlags {
    fn account(&self) -> anyhow::Result<Option<Account>> {
        let credential = match (given(&self.gh_token), &self.gh_token_file) {
            (Some(_), Some(_)) => bail!("give --gh-token or --gh-token-file, not both"),
            (_, Some(file)) if !file.is_file() => bail!("--gh-token-file names {}, which is no file", file.display()),
            (token, file) => token.map(Credential::Token).or(file.clone().map(Credential::TokenFile)),
        };
        Given {
            prefix: "gh",
            address: &self.gh_hostname,
            user: &self.gh_user,
            credential,
            webhook_secret: &self.gh_webhook_secret,
        }
        .account(ForgeKind::GitHub)
    }
}

impl GiteaFlags {
    fn account(&self) -> anyhow::Result<Option<Account>> {
        let credential = given(&self.gitea_token).map(Credential::Token);
        Given {
            prefix: "gitea",
            address: &self.gitea_base_url,
            user: &self.gitea_user,
            credential,
            webhook_secret: &self.gitea_webhook_secret,
        }
        .account(ForgeKind::Gitea)
    }
}

impl Given<'_> {
    fn account(self, kind: ForgeKind) -> anyhow::Result<Option<Account>> {
        let Self { prefix, address, user, credential, webhook_secret } = self;
        if user.is_none() && credential.is_none() {
            return Ok(None);
        }
        let missing = |flag: &str, why: &str| {
            format!("set {} or --{prefix}-{flag}: {why}", variable("PLANGATE_", &format!("{prefix}-{flag}")))
        };
        let credential = credential.with_context(|| missing("token", "the bot signs in with it"))?;
        if let Credential::Token(token) = &credential {
            ensure!(
                token.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()),
                "--{prefix}-token has a character that no token has"
            );
        }
        let with_scheme = if address.contains("://") { address.to_owned() } else { format!("https://{address}") };
        let url = url::Url::parse(&with_scheme)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.username().is_empty());
        Ok(Some(Account {
            kind,
            url: url.with_context(|| {
                format!("the address for --{prefix}-user must be a host or an http(s) URL, with no login in it")
            })?,
            user: user.clone().with_context(|| format!("set --{prefix}-user: the login that the token belongs to"))?,
            credential,
            webhook_secret: given(webhook_secret)
                .with_context(|| missing("webhook-secret", "without it, anyone could send commands"))?,
        }))
    }
}

fn login(text: &str) -> Result<Login, String> {
    text.trim_start_matches('@').parse::<Login>().map_err(|error| error.to_string())
}
