//! Which commands a server takes, under which name, and from whom.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{
    environment::Team,
    names::{Login, Repo},
};

#[derive(Clone, Debug)]
pub struct Commands {
    pub address: Address,
    pub allowed: Vec<Permission>,
    pub teams: TeamRule,
    /// Engine flags that a comment may not give, though they are on our allowlist.
    pub blocked_args: Vec<String>,
    pub apply_needs_a_name: bool,
    /// `/plan -d` takes only roots that the pull request affects.
    pub only_affected: bool,
    pub project_is_regex: bool,
    pub no_unlock_label: Option<String>,
}

/// How a comment speaks to this bot.
#[derive(Clone, Debug, Default)]
pub struct Address {
    /// A server with a name of its own shares repositories with others, and leaves `/plan` to them.
    pub own_name: Option<String>,
    pub logins: Vec<Login>,
}

/// Atlantis's names for what a server or a team may do.
#[derive(
    Clone, Copy, Debug, PartialEq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum Permission {
    Version,
    Plan,
    Apply,
    Unlock,
    ApprovePolicies,
    Cancel,
    Import,
    State,
}

#[derive(Clone, Debug, Default)]
pub enum TeamRule {
    #[default]
    AnyWriter,
    Listed(Vec<Grant>),
    /// `team_authz`: a shell command that gets the command, the repository and the person's teams.
    Script(String),
}

/// `team:command`, where `None` is `*`.
#[derive(Clone, Debug)]
pub struct Grant {
    team: Option<String>,
    permission: Option<Permission>,
}

impl Default for Commands {
    fn default() -> Self {
        use Permission::*;
        Self {
            address: Address::default(),
            allowed: vec![Version, Plan, Apply, Unlock, ApprovePolicies, Cancel],
            teams: TeamRule::default(),
            blocked_args: Vec::new(),
            apply_needs_a_name: false,
            only_affected: false,
            project_is_regex: false,
            no_unlock_label: None,
        }
    }
}

impl Commands {
    pub fn allows(&self, permission: Option<Permission>) -> bool {
        permission.is_none_or(|permission| self.allowed.contains(&permission))
    }
}

impl Address {
    pub fn takes_slashes(&self) -> bool {
        self.own_name.is_none()
    }

    pub fn wakes_at(&self, word: &str) -> bool {
        let is = |name: &str| name.eq_ignore_ascii_case(word);
        let mentioned = word.strip_prefix('@').and_then(|login| login.parse().ok());
        self.own_name.as_deref().map_or(is("plangate") || is("atlantis"), is)
            || mentioned.is_some_and(|login| self.logins.contains(&login))
    }
}

/// The teams of the repository's owner that have `permission`. `None` if everyone has it.
pub fn teams_with(grants: &[Grant], permission: Permission, repo: &Repo) -> Option<Vec<Team>> {
    let granting = grants.iter().filter(|grant| grant.permission.is_none_or(|granted| granted == permission));
    granting.map(|grant| Some(Team { org: repo.owner().to_owned(), name: grant.team.clone()? })).collect()
}

impl FromStr for Grant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (team, command) = text.rsplit_once(':').ok_or("write team:command, with * for any")?;
        let given = |text: &'_ str| Some(text.trim().to_lowercase()).filter(|text| text != "*");

        let permission = given(command).map(|name| name.parse().map_err(|_| format!("{name} is not a command")));
        match given(team).map(|name| team_slug(&name)) {
            Some(team) if team.is_empty() => Err("the team has no name: write its slug".to_owned()),
            team => Ok(Self { team, permission: permission.transpose()? }),
        }
    }
}

/// Atlantis takes a team's name as well as its slug.
pub fn team_slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::samples::pull_id;

    #[test]
    fn a_star_stands_for_any_team_or_command() {
        let grants = ["Platform Team:*", "devs:PLAN", "*:version"].map(|grant| grant.parse::<Grant>().unwrap());
        let names = |permission| {
            let teams = teams_with(&grants, permission, &pull_id(1).repo)?;
            Some(teams.iter().map(|team| format!("{}/{}", team.org, team.name)).collect::<Vec<_>>().join(" "))
        };
        assert_eq!(names(Permission::Plan).unwrap(), "acme/platform-team acme/devs");
        assert_eq!(names(Permission::Apply).unwrap(), "acme/platform-team");
        assert_eq!(names(Permission::Version), None);
        assert!(["devs", "devs:aply", ":plan"].iter().all(|grant| grant.parse::<Grant>().is_err()));
    }
}
