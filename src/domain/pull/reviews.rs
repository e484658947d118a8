//! Reviews, and what the forge reports about the reviewers.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{DeployFreeze, Mergeability};
use crate::domain::base::{Approver, EnvName, Login, Sha, Team};

/// A review or an `/approve` comment. A review that only comments is not recorded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Review {
    pub by: Login,
    pub verdict: Verdict,
    /// The head that was reviewed, or `None` if the forge cannot tell.
    pub commit: Option<Sha>,
    /// When the review was submitted, by the forge's clock.
    pub at: Timestamp,
    /// The environment that `/approve -e` named.
    #[serde(rename = "only")]
    pub environment: Option<EnvName>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    ChangesRequested,
    Dismissed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Access {
    Write,
    NoWrite,
    /// The forge will not tell. Such a reviewer's approval does not count, but their request for changes does.
    Unknown,
}

/// The reviews and the reviewers' rights, fetched from the forge for one decision.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ReviewFacts {
    /// `/approve` comments come first and reviews second, each oldest first. So if both fall in the same second, the
    /// review wins.
    pub reviews: Vec<Review>,
    pub access: BTreeMap<Login, Access>,
    pub memberships: BTreeSet<(Team, Login)>,
    #[serde(skip)]
    pub mergeability: Mergeability,
    /// The forge's own deploy freezes. They are read only if a root is protected.
    #[serde(skip)]
    pub freezes: Option<Vec<DeployFreeze>>,
}

impl ReviewFacts {
    pub fn is_empty(&self) -> bool {
        self.reviews.is_empty()
    }

    pub fn is_listed_in(&self, login: &Login, people: &[Approver]) -> bool {
        let includes = |approver: &Approver| {
            matches!(approver, Approver::Person(person) if person == login)
                || self.memberships.contains(&(approver.as_team(), login.clone()))
        };
        people.iter().any(includes)
    }
}
