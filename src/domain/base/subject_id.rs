//! Identifiers of subjects: the pull requests, API requests and drift monitors that runs belong to.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::{InvalidName, Repo};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct SubjectId {
    pub repo: Repo,
    pub number: SubjectNumber,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SubjectNumber {
    Pull(u64),
    /// A random number that identifies one API request.
    #[serde(rename = "call")]
    ApiRequest(u64),
    /// A number that is derived from the name of the monitored environment.
    #[serde(rename = "watch")]
    DriftMonitor(u64),
}

/// Another subject, as a comment refers to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubjectRef {
    /// `None` if the subject is in the same repository as the comment.
    pub repo: Option<Repo>,
    pub number: SubjectNumber,
}

impl SubjectId {
    pub fn reference_from(&self, other: &Self) -> SubjectRef {
        SubjectRef { repo: (self.repo != other.repo).then(|| self.repo.clone()), number: self.number }
    }
}

impl SubjectNumber {
    pub fn pull_number(self) -> Option<u64> {
        match self {
            Self::Pull(number) => Some(number),
            Self::ApiRequest(_) | Self::DriftMonitor(_) => None,
        }
    }
}

impl fmt::Display for SubjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.repo, self.number)
    }
}

impl fmt::Display for SubjectNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pull(number) => number.fmt(f),
            Self::ApiRequest(number) => write!(f, "api-{number}"),
            Self::DriftMonitor(number) => write!(f, "drift-{number}"),
        }
    }
}

impl FromStr for SubjectId {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let parts = || {
            let (repo, number) = text.split_once('#')?;
            let number = match number.split_once('-') {
                Some(("api", number)) => SubjectNumber::ApiRequest(number.parse().ok()?),
                Some(("drift", number)) => SubjectNumber::DriftMonitor(number.parse().ok()?),
                _ => SubjectNumber::Pull(number.parse().ok()?),
            };
            Some(Self { repo: repo.parse().ok()?, number })
        };
        parts().ok_or_else(|| InvalidName::new(text, "a pull request, as in host/owner/name#12"))
    }
}

impl TryFrom<String> for SubjectId {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        text.parse()
    }
}

impl From<SubjectId> for String {
    fn from(id: SubjectId) -> Self {
        id.to_string()
    }
}
