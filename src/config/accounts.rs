//! The forge accounts that the flags describe.

use anyhow::{Context, bail, ensure};
use secrecy::{ExposeSecret, SecretString};

use super::{ServerFlags, layers::variable};
use crate::domain::{account::Account, names::Login};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ForgeKind {
    GitHub,
    Gitea,
}

impl ServerFlags {
    pub fn accounts(&self) -> anyhow::Result<Vec<(ForgeKind, Account)>> {
        let (github, gitea) = (&self.github, &self.gitea);
        let github = account("gh", &github.gh_hostname, &github.gh_user, &github.gh_token, &github.gh_webhook_secret)?;
        let gitea = account(
            "gitea",
            &gitea.gitea_base_url,
            &gitea.gitea_user,
            &gitea.gitea_token,
            &gitea.gitea_webhook_secret,
        )?;
        match (&github, &gitea) {
            (None, None) => {
                bail!("no forge is set up: give --gh-user and --gh-token, or --gitea-user and --gitea-token")
            }
            (Some(one), Some(other)) if one.url.host() == other.url.host() => {
                bail!("GitHub and Gitea need different hosts")
            }
            _ => {}
        }
        let accounts = [(ForgeKind::GitHub, github), (ForgeKind::Gitea, gitea)];
        Ok(accounts.into_iter().filter_map(|(kind, account)| Some((kind, account?))).collect())
    }

    /// Every secret that the server has been given.
    pub fn secrets(&self) -> Vec<&str> {
        let (github, gitea) = (&self.github, &self.gitea);
        [
            &github.gh_token,
            &github.gh_webhook_secret,
            &gitea.gitea_token,
            &gitea.gitea_webhook_secret,
            &self.storage.artifact_key,
            &self.storage.database_url,
        ]
        .into_iter()
        .flatten()
        .map(|secret| secret.expose_secret().trim())
        .filter(|secret| !secret.is_empty())
        .collect()
    }
}

fn account(
    prefix: &str,
    address: &str,
    user: &Option<Login>,
    token: &Option<SecretString>,
    webhook_secret: &Option<SecretString>,
) -> anyhow::Result<Option<Account>> {
    if user.is_none() && token.is_none() {
        return Ok(None);
    }
    // A secret that comes from a file tends to end in a newline.
    let required = |secret: &Option<SecretString>, flag: &str, why: &str| {
        let text = secret.as_ref().map(|secret| secret.expose_secret().trim()).filter(|text| !text.is_empty());
        let variable = variable("PLANGATE_", &format!("{prefix}-{flag}"));
        text.map(SecretString::from).with_context(|| format!("set {variable} or --{prefix}-{flag}: {why}"))
    };
    let token = required(token, "token", "the bot signs in with it")?;
    ensure!(
        token.expose_secret().bytes().all(|byte| byte.is_ascii_graphic()),
        "--{prefix}-token has a character that no token has"
    );
    let with_scheme = if address.contains("://") { address.to_owned() } else { format!("https://{address}") };
    let url = url::Url::parse(&with_scheme)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.username().is_empty());
    Ok(Some(Account {
        url: url.with_context(|| {
            format!("the address for --{prefix}-user must be a host or an http(s) URL, with no login in it")
        })?,
        user: user.clone().with_context(|| format!("set --{prefix}-user: the login that the token belongs to"))?,
        token,
        webhook_secret: required(webhook_secret, "webhook-secret", "without it, anyone could send commands")?,
    }))
}
