//! The bot's account on a forge, as plain data. Its secrets stay in the forge's adapter.

use secrecy::SecretString;

use super::ForgeKind;
use crate::domain::base::{Login, Repo, Sha};

/// The size limit of a comment on every forge. GitHub's limit is the lowest, at 65,536 characters. Counting bytes is on
/// the safe side, and the remainder is for the comment's hidden marker.
pub const MAX_COMMENT_BYTES: usize = 65_000;

#[derive(Clone)]
pub struct Account {
    pub kind: ForgeKind,
    /// The address of the forge's web pages.
    pub url: url::Url,
    pub user: Login,
}

/// What git needs to fetch one repository.
pub struct Remote {
    pub url: String,
    pub login: GitLogin,
}

/// The user name and password for git and Git LFS over HTTP.
pub struct GitLogin {
    pub user: &'static str,
    pub token: SecretString,
}

impl Account {
    /// The forge's host without the port, as it appears in a [`Repo`].
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    /// The forge's address without a trailing slash.
    pub fn base_url(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    /// The address under which the forge shows a commit's files.
    pub fn code_url(&self, repo: &Repo, commit: &Sha) -> String {
        format!("{}/{}/{}/{commit}", self.base_url(), repo.full_name(), self.kind.code_route)
    }

    /// The URL comes from the server's settings and never from a webhook, so the token goes to no other host.
    pub fn clone_url(&self, repo: &Repo) -> String {
        format!("{}/{}.git", self.base_url(), repo.full_name())
    }
}

#[cfg(test)]
impl Account {
    pub fn sample(url: &str) -> Self {
        Self { kind: ForgeKind::UNKNOWN, url: url.parse().unwrap(), user: "bot".parse().unwrap() }
    }
}
