//! The forge accounts that the flags describe.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::Args;
use secrecy::{ExposeSecret, SecretString};

use super::given;
use crate::{
    config::layers::variable,
    domain::{
        base::Login,
        pull::{Account, ForgeCredential, ForgeKind, GitHubApp},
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
    /// Sign in as this GitHub App, in place of a user
    #[arg(long, value_name = "ID")]
    gh_app_id: Option<u64>,
    /// The App's private key, in PEM
    #[arg(long, value_name = "KEY", allow_hyphen_values = true)]
    gh_app_key: Option<SecretString>,
    /// A file with that key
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
    credential: Option<ForgeCredential>,
    webhook_secret: &'a Option<SecretString>,
}

impl ForgeFlags {
    /// Only an App may lack its login.
    pub fn accounts(&self) -> anyhow::Result<Vec<Account<Option<Login>>>> {
        let accounts: Vec<_> = self.github.account()?.into_iter().chain(self.gitea.account()?).collect();
        match &accounts[..] {
            [] => bail!(
                "no forge is set up: give --gh-user and --gh-token, --gh-app-id and --gh-app-key-file, or \
                 --gitea-user and --gitea-token"
            ),
            [one, other] if one.host() == other.host() => bail!("GitHub and Gitea need different hosts"),
            _ => Ok(accounts),
        }
    }

    pub(super) fn files(&self) -> [&Option<PathBuf>; 2] {
        [&self.github.gh_token_file, &self.github.gh_app_key_file]
    }

    pub(super) fn secrets(&self) -> [&Option<SecretString>; 5] {
        [
            &self.github.gh_app_key,
            &self.github.gh_token,
            &self.github.gh_webhook_secret,
            &self.gitea.gitea_token,
            &self.gitea.gitea_webhook_secret,
        ]
    }
}

impl GitHubFlags {
    fn account(&self) -> anyhow::Result<Option<Account<Option<Login>>>> {
        let credential = match (given(&self.gh_token), &self.gh_token_file) {
            (Some(_), Some(_)) => bail!("give --gh-token or --gh-token-file, not both"),
            (_, Some(file)) if !file.is_file() => bail!("--gh-token-file names {}, which is no file", file.display()),
            (token, file) => token.map(ForgeCredential::Token).or(file.clone().map(ForgeCredential::TokenFile)),
        };
        let (user, credential) = match (self.app()?, credential) {
            (Some(_), Some(_)) => bail!("give --gh-app-id or a token, not both"),
            (Some(app), None) => {
                let own = self.gh_app_slug.as_ref().map(|slug| login(&format!("{slug}[bot]"))).transpose();
                (own.map_err(anyhow::Error::msg).context("--gh-app-slug is wrong")?, Some(ForgeCredential::App(app)))
            }
            (None, credential) => (self.gh_user.clone(), credential),
        };
        Given {
            prefix: "gh",
            address: &self.gh_hostname,
            user: &user,
            credential,
            webhook_secret: &self.gh_webhook_secret,
        }
        .account(ForgeKind::GitHub)
    }

    /// To Atlantis, an id of 0 is none.
    fn app(&self) -> anyhow::Result<Option<GitHubApp>> {
        let key = match (given(&self.gh_app_key), &self.gh_app_key_file) {
            (Some(_), Some(_)) => bail!("give --gh-app-key or --gh-app-key-file, not both"),
            (_, Some(file)) => {
                Some(std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?.into())
            }
            (key, None) => key,
        };
        match (self.gh_app_id.filter(|id| *id > 0), key) {
            (Some(id), Some(key)) => {
                Ok(Some(GitHubApp { id, key, installation: self.gh_app_installation_id.filter(|id| *id > 0) }))
            }
            (None, None) => Ok(None),
            _ => bail!("a GitHub App takes both --gh-app-id and its key, from --gh-app-key or --gh-app-key-file"),
        }
    }
}

impl GiteaFlags {
    fn account(&self) -> anyhow::Result<Option<Account<Option<Login>>>> {
        let credential = given(&self.gitea_token).map(ForgeCredential::Token);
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
    fn account(self, kind: ForgeKind) -> anyhow::Result<Option<Account<Option<Login>>>> {
        let Self { prefix, address, user, credential, webhook_secret } = self;
        if user.is_none() && credential.is_none() {
            return Ok(None);
        }
        let missing = |flag: &str, why: &str| {
            format!("set {} or --{prefix}-{flag}: {why}", variable("PLANGATE_", &format!("{prefix}-{flag}")))
        };
        let credential = credential.with_context(|| missing("token", "the bot signs in with it"))?;
        if let ForgeCredential::Token(token) = &credential {
            ensure!(
                token.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()),
                "--{prefix}-token has a character that no token has"
            );
        }
        ensure!(
            user.is_some() || matches!(credential, ForgeCredential::App(_)),
            "set --{prefix}-user: the login that the token belongs to"
        );
        let with_scheme = if address.contains("://") { address.to_owned() } else { format!("https://{address}") };
        let url = url::Url::parse(&with_scheme)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.username().is_empty());
        Ok(Some(Account {
            kind,
            url: url.with_context(|| {
                format!("the address for --{prefix}-user must be a host or an http(s) URL, with no login in it")
            })?,
            user: user.clone(),
            credential,
            webhook_secret: given(webhook_secret)
                .with_context(|| missing("webhook-secret", "without it, anyone could send commands"))?,
        }))
    }
}

fn login(text: &str) -> Result<Login, String> {
    text.trim_start_matches('@').parse::<Login>().map_err(|error| error.to_string())
}
