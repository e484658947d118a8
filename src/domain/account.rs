//! The bot's identity on a forge.

use secrecy::SecretString;

use super::names::{Login, Repo};

/// How the bot signs in to a forge, and how the forge signs its webhooks.
#[derive(Clone)]
pub struct Account {
    pub url: url::Url,
    pub user: Login,
    pub token: SecretString,
    pub webhook_secret: SecretString,
}

/// What git needs to fetch one repository.
pub struct Remote {
    pub url: String,
    pub token: SecretString,
}

impl Account {
    /// Without the port, as repository ids have it.
    pub fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub fn base(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    /// Built from our own settings and never from a payload, so the token goes to no other host.
    pub fn remote(&self, repo: &Repo) -> Remote {
        Remote { url: format!("{}/{}.git", self.base(), repo.full_name()), token: self.token.clone() }
    }
}
