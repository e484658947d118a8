//! The names by which a comment can address this bot.

use crate::domain::base::Login;

#[derive(Clone, Debug, Default)]
pub struct BotName {
    /// The value of `--executable-name`. A server that has one shares its repositories with other servers, so it leaves
    /// slash commands such as `/plan` to them.
    pub own_name: Option<String>,
    pub logins: Vec<Login>,
}

impl BotName {
    pub fn accepts_slash_commands(&self) -> bool {
        self.own_name.is_none()
    }

    pub fn is_addressed_by(&self, word: &str) -> bool {
        let is = |name: &str| name.eq_ignore_ascii_case(word);
        let mentioned = word.strip_prefix('@').and_then(|login| login.parse().ok());
        self.own_name.as_deref().map_or(is("plangate") || is("atlantis"), is)
            || mentioned.is_some_and(|login| self.logins.contains(&login))
    }
}
