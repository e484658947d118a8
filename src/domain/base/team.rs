//! Teams on a forge, and approvers, who are people or teams.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InvalidName, Login, is_segment};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Team {
    pub org: String,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub enum Approver {
    Person(Login),
    Team(Team),
}

impl Approver {
    pub fn team(&self) -> Option<&Team> {
        match self {
            Self::Team(team) => Some(team),
            Self::Person(_) => None,
        }
    }
}

impl TryFrom<String> for Approver {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        let name = text.trim().trim_start_matches('@').to_ascii_lowercase();
        let approver = match name.split_once('/') {
            Some((org, name)) if is_segment(org, "") && is_segment(name, "") => {
                Some(Self::Team(Team { org: org.to_owned(), name: name.to_owned() }))
            }
            _ => name.parse().ok().map(Self::Person),
        };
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
            Self::Team(Team { org, name }) => write!(f, "@{org}/{name}"),
        }
    }
}
