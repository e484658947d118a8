//! Teams on a forge, and approvers, who are people or teams.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InvalidName, Login, is_segment};

/// A team as `org/name`, or a GitLab group by its whole path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Team(String);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum Approver {
    Person(Login),
    Team(Team),
}

impl Team {
    pub fn in_org(org: &str, name: &str) -> Self {
        Self(format!("{org}/{name}"))
    }

    pub fn at_path(path: &str) -> Self {
        Self(path.trim_start_matches('@').to_lowercase())
    }

    pub fn path(&self) -> &str {
        &self.0
    }

    /// `None` for a path of another depth, which only a forge with nested groups can have.
    pub fn org_and_name(&self) -> Option<(&str, &str)> {
        self.0.split_once('/').filter(|(_, name)| !name.contains('/'))
    }
}

impl Approver {
    /// The team whose members this entry stands for. GitLab's users and top-level groups share one set of names, so
    /// there a single name may be either.
    pub fn as_team(&self) -> Team {
        match self {
            Self::Team(team) => team.clone(),
            Self::Person(login) => Team::at_path(login.as_str()),
        }
    }
}

impl TryFrom<String> for Approver {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        let name = text.trim().trim_start_matches('@').to_ascii_lowercase();
        let is_path = name.contains('/') && name.split('/').all(|part| is_segment(part, ""));
        let approver =
            if is_path { Some(Self::Team(Team::at_path(&name))) } else { name.parse().ok().map(Self::Person) };
        approver.ok_or_else(|| InvalidName::new(&text, "a login or a team, as in @acme/sre"))
    }
}

impl From<Approver> for String {
    fn from(approver: Approver) -> Self {
        approver.to_string()
    }
}

impl fmt::Display for Approver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Person(login) => login.fmt(f),
            Self::Team(team) => write!(f, "@{}", team.path()),
        }
    }
}

/// Normalizes a team's name from the settings. A name that is valid in a URL only loses its case, because on Gitea
/// `ops.prod` and `ops-prod` are two teams. Any other name is a GitHub display name, which Atlantis accepts too.
pub fn team_name(text: &str) -> String {
    if is_segment(text, "") { text.to_lowercase() } else { team_slug(text) }
}

/// The slug that GitHub derives from a team's display name.
pub fn team_slug(name: &str) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("-").to_lowercase()
}
