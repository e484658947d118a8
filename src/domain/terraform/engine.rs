//! Which engine, Terraform or OpenTofu, and which version of it.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::domain::base::VersionConstraint;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Distribution {
    Terraform,
    OpenTofu,
}

impl Distribution {
    /// Both distributions, with the preferred one first.
    pub const ALL: [Self; 2] = [Self::Terraform, Self::OpenTofu];

    pub fn program(self) -> &'static str {
        match self {
            Self::Terraform => "terraform",
            Self::OpenTofu => "tofu",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EngineVersion {
    pub distribution: Distribution,
    pub version: semver::Version,
}

impl EngineVersion {
    /// The binary's name, such as `terraform1.9.8`. Atlantis uses the same name, so users' scripts rely on it.
    pub fn file_name(&self) -> String {
        format!("{}{}", self.distribution.program(), self.version)
    }

    pub fn is_at_least(&self, major: u64, minor: u64) -> bool {
        (self.version.major, self.version.minor) >= (major, minor)
    }
}

impl fmt::Display for EngineVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.distribution.program(), self.version)
    }
}

/// The engine that a root asks for. The server's default fills in whatever is not set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EngineRequirement {
    pub distribution: Option<Distribution>,
    /// A constraint for each distribution, because a `.terraform-version` says nothing about OpenTofu, and a `.tofu`
    /// file nothing about Terraform.
    pub versions: BTreeMap<Distribution, VersionConstraint>,
}

impl EngineRequirement {
    pub fn new(distribution: Option<Distribution>, version: Option<semver::Version>) -> Self {
        let exactly = |version: &semver::Version| {
            Distribution::ALL.map(|kind| (kind, VersionConstraint::exactly(version.clone())))
        };
        Self { distribution, versions: version.iter().flat_map(exactly).collect() }
    }

    /// The distribution and the versions to look for on a server with this `default`. The default version is used
    /// whenever it meets this requirement.
    pub fn resolve(&self, default: &Self) -> (Distribution, Option<VersionConstraint>) {
        let default_distribution = default.distribution.unwrap_or(Distribution::Terraform);
        let distribution = self.distribution.unwrap_or(default_distribution);
        let own = self.versions.get(&distribution);
        let is_allowed = |default: &&VersionConstraint| {
            own.is_none_or(|own| default.exact().is_some_and(|version| own.admits(version)))
        };
        let default = if distribution == default_distribution { default.versions.get(&distribution) } else { None };
        (distribution, default.filter(is_allowed).or(own).cloned())
    }
}
