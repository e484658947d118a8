//! The bot's identity on a forge.

use std::path::PathBuf;

use secrecy::SecretString;

use crate::domain::base::{Login, Repo, Sha};

/// How the bot signs in to a forge, and how the forge signs its webhooks.
#[derive(Clone)]
pub struct Account<User = Login> {
    pub kind: ForgeKind,
    pub url: url::Url,
    pub user: User,
    pub credential: ForgeCredential,
    pub webhook_secret: SecretString,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(ascii_case_insensitive)]
pub enum ForgeKind {
    GitHub,
    Gitea,
}

#[derive(Clone)]
pub enum ForgeCredential {
    Token(SecretString),
    /// Read for each call, since something else keeps it fresh.
    TokenFile(PathBuf),
    App(GitHubApp),
}

#[derive(Clone, Debug)]
pub struct GitHubApp {
    pub id: u64,
    /// In PEM.
    pub key: SecretString,
    /// The only one to use. Without it, each owner's is looked up.
    pub installation: Option<u64>,
}

/// What git needs to fetch one repository.
pub struct Remote {
    pub url: String,
    pub token: SecretString,
}

impl<User> Account<User> {
    /// Without the port, as repository ids have it.
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub fn base(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    /// The page of a commit's files.
    pub fn code_url(&self, repo: &Repo, commit: &Sha) -> String {
        let route = match self.kind {
            ForgeKind::GitHub => "blob",
            ForgeKind::Gitea => "src/commit",
        };
        format!("{}/{}/{route}/{commit}", self.base(), repo.full_name())
    }

    /// Built from our own settings and never from a payload, so the token goes to no other host.
    pub fn clone_url(&self, repo: &Repo) -> String {
        format!("{}/{}.git", self.base(), repo.full_name())
    }
}
