//! Which commands a server accepts, and from whom.

use std::{collections::BTreeMap, str::FromStr};

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::BotName;
use crate::domain::{
    base::{Login, Repo, Team, is_segment, team_slug},
    pull::TeamNames,
};

#[derive(Clone, Debug)]
pub struct CommandSettings {
    pub bot_name: BotName,
    pub allowed: Vec<Permission>,
    pub teams: TeamRule,
    pub bots: Vec<BotGrant>,
    /// Engine flags that the operator forbids in comments, although plangate would allow them.
    pub blocked_args: Vec<String>,
    pub apply_needs_a_name: bool,
    /// If true, `/plan -d` selects only roots that the pull request affects.
    pub only_affected: bool,
    pub project_is_regex: bool,
    pub no_unlock_label: Option<String>,
}

/// The commands that a server or a team can be allowed, under Atlantis's names.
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

#[derive(Clone, Debug)]
pub enum TeamRule {
    /// The allowlist for each forge's host. On a forge with none, everyone with write access may give commands.
    Listed(BTreeMap<String, Vec<TeamGrant>>),
    /// The `team_authz` shell command, which gets the comment's command, the repository and the commenter's teams.
    Script(String),
}

/// One `team:command` entry of `--gh-team-allowlist` or `--gitlab-group-allowlist`. In both fields, `None` stands for `*`.
#[derive(Clone, Debug)]
pub struct TeamGrant {
    team: Option<String>,
    permission: Option<Permission>,
}

/// One `bot:command` entry of `--gh-bot-allowlist`. It lets a GitHub App use that command, although GitHub reports that
/// an App has no write access.
#[derive(Clone, Debug)]
pub struct BotGrant {
    bot: Login,
    /// `None` stands for `*`, which grants every command.
    permission: Option<Permission>,
}

impl Default for CommandSettings {
    fn default() -> Self {
        use Permission::*;
        Self {
            bot_name: BotName::default(),
            allowed: vec![Version, Plan, Apply, Unlock, ApprovePolicies, Cancel],
            teams: TeamRule::Listed(BTreeMap::new()),
            bots: Vec::new(),
            blocked_args: Vec::new(),
            apply_needs_a_name: false,
            only_affected: false,
            project_is_regex: false,
            no_unlock_label: None,
        }
    }
}

impl CommandSettings {
    pub fn allows(&self, permission: Option<Permission>) -> bool {
        permission.is_none_or(|permission| self.allowed.contains(&permission))
    }

    /// Whether `login` is a listed bot that may use a command which needs `permission`.
    pub fn allows_bot(&self, login: &Login, permission: Option<Permission>) -> bool {
        let covers =
            |grant: &BotGrant| permission.is_none() || grant.permission.is_none() || grant.permission == permission;
        self.bots.iter().any(|grant| grant.bot == *login && covers(grant))
    }
}

/// The teams that have `permission` in `repo`. Returns `None` if a `*` entry gives it to everyone.
pub fn teams_with(grants: &[TeamGrant], permission: Permission, repo: &Repo, names: TeamNames) -> Option<Vec<Team>> {
    let granting = grants.iter().filter(|grant| grant.permission.is_none_or(|granted| granted == permission));
    granting.map(|grant| Some(names.team(grant.team.as_deref()?, repo))).collect()
}

impl FromStr for TeamGrant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (team, command) = text.rsplit_once(':').ok_or("write team:command, with * for any")?;
        let permission = permission_or_any(command)?;
        match team.trim() {
            "*" => Ok(Self { team: None, permission }),
            team if team_slug(team).is_empty() => Err("the team has no name: write its slug".to_owned()),
            team => Ok(Self { team: Some(team.to_owned()), permission }),
        }
    }
}

impl FromStr for BotGrant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORM: &str = "write bot:command, as in renovate:plan, with * for any command";
        let (name, command) = text.rsplit_once(':').ok_or(FORM)?;
        let name = name.trim().to_lowercase();
        let name = name.strip_suffix("[bot]").unwrap_or(&name);
        if !is_segment(name, "") {
            return Err(FORM.to_owned());
        }
        let bot = format!("{name}[bot]").parse().map_err(|_| FORM)?;
        Ok(Self { bot, permission: permission_or_any(command)? })
    }
}

fn permission_or_any(command: &str) -> Result<Option<Permission>, String> {
    match command.trim() {
        "*" => Ok(None),
        name => name.parse().map(Some).map_err(|_| {
            let known: Vec<_> = Permission::VARIANTS.iter().map(ToString::to_string).collect();
            format!("{name} is not a command that can be granted: write {}, or * for any", known.join(", "))
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::samples::pull_id;

    #[test]
    fn a_star_stands_for_any_team_or_command() {
        let grants = ["Platform Team:*", "devs:PLAN", "*:version"].map(|grant| grant.parse::<TeamGrant>().unwrap());
        let names = |permission| {
            let teams = teams_with(&grants, permission, &pull_id(1).repo, TeamNames::InOwner)?;
            Some(teams.iter().map(Team::path).collect::<Vec<_>>().join(" "))
        };
        assert_eq!(names(Permission::Plan).unwrap(), "acme/platform-team acme/devs");
        assert_eq!(names(Permission::Apply).unwrap(), "acme/platform-team");
        assert_eq!(names(Permission::Version), None);
        assert!(["devs", "devs:aply", ":plan"].iter().all(|grant| grant.parse::<TeamGrant>().is_err()));
    }

    #[test]
    fn a_listed_bot_has_its_own_commands_and_a_person_of_its_name_has_none() {
        let bots = ["Renovate:plan", " deployer[bot]:*"].map(|grant| grant.parse().unwrap()).into();
        let commands = CommandSettings { bots, ..CommandSettings::default() };
        for (login, permission, expected) in [
            ("renovate[bot]", Some(Permission::Plan), true),
            ("renovate[bot]", None, true),
            ("renovate[bot]", Some(Permission::Apply), false),
            ("renovate", Some(Permission::Plan), false),
            ("deployer[bot]", Some(Permission::Apply), true),
            ("other[bot]", None, false),
        ] {
            assert_eq!(commands.allows_bot(&login.parse().unwrap(), permission), expected, "{login} {permission:?}");
        }
        assert!(
            ["renovate", "*:plan", ":plan", "renovate:aply"].iter().all(|grant| grant.parse::<BotGrant>().is_err())
        );
    }
}
