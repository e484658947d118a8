//! The bot's account on a forge, as plain data. Its secrets stay in the forge's adapter.

use secrecy::SecretString;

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

/// What differs between forges in names and links. Each folder in `forge/` defines one such value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ForgeKind {
    /// The product's name. `--web-forge` and the API's `Type` take it in any letter case.
    pub name: &'static str,
    /// The number that Atlantis's notifications have for this forge in `VCSHost.Type`.
    pub atlantis_host_type: u8,
    /// The part of a link to code that lies between the repository and the commit.
    pub code_route: &'static str,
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

impl ForgeKind {
    pub fn is_named(&self, name: &str) -> bool {
        self.name.eq_ignore_ascii_case(name)
    }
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
        let kind = ForgeKind { name: "Forge", atlantis_host_type: 0, code_route: "blob" };
        Self { kind, url: url.parse().unwrap(), user: "bot".parse().unwrap() }
    }
}
