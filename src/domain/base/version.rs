//! Version constraints, as `required_version` writes them. They are not semver's: `1.5` means exactly 1.5.0.

use std::{cmp::Ordering, fmt, str::FromStr};

use semver::Version;
use serde::{Deserialize, Serialize};

use super::InvalidName;

/// A list of bounds, all of which a version must meet.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct VersionConstraint(Vec<(Relation, Version)>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
enum Relation {
    #[strum(to_string = "=", serialize = "")]
    Is,
    #[strum(serialize = "!=")]
    IsNot,
    #[strum(serialize = ">")]
    Above,
    #[strum(serialize = ">=")]
    AtLeast,
    #[strum(serialize = "<")]
    Below,
    #[strum(serialize = "<=")]
    AtMost,
}

impl VersionConstraint {
    pub fn exactly(version: Version) -> Self {
        Self(vec![(Relation::Is, version)])
    }

    pub fn and(self, other: Self) -> Self {
        Self([self.0, other.0].concat())
    }

    /// The version that an `=` bound names, if there is such a bound.
    pub fn exact(&self) -> Option<&Version> {
        self.0.iter().find(|(relation, _)| *relation == Relation::Is).map(|(_, version)| version)
    }

    /// Whether `version` meets the constraint. A pre-release does so only if an `=` bound names it.
    pub fn admits(&self, version: &Version) -> bool {
        let holds = |(relation, bound): &(Relation, Version)| {
            let order: Ordering = version.cmp(bound);
            match relation {
                Relation::Is => order.is_eq(),
                Relation::IsNot => order.is_ne(),
                Relation::Above => order.is_gt(),
                Relation::AtLeast => order.is_ge(),
                Relation::Below => order.is_lt(),
                Relation::AtMost => order.is_le(),
            }
        };
        (version.pre.is_empty() || self.exact().is_some()) && self.0.iter().all(holds)
    }
}

/// Parses a version that may start with `v` and may be short: `v1.5` is 1.5.0.
pub fn parse_version(text: &str) -> Option<Version> {
    let number = text.trim().trim_start_matches(['v', 'V']);
    ["", ".0", ".0.0"].iter().find_map(|zeros| format!("{number}{zeros}").parse().ok())
}

fn bounds(text: &str) -> Option<Vec<(Relation, Version)>> {
    let (sign, number) = text.split_at(text.find(|c: char| c.is_ascii_alphanumeric())?);
    let version = parse_version(number)?;
    if sign.trim() != "~>" {
        return Some(vec![(sign.trim().parse().ok()?, version)]);
    }
    // With `~>`, only the last number that is written may grow.
    let limit = match number.matches('.').count() {
        0 => None,
        1 => Some(Version::new(version.major.checked_add(1)?, 0, 0)),
        _ => Some(Version::new(version.major, version.minor.checked_add(1)?, 0)),
    };
    Some([(Relation::AtLeast, version)].into_iter().chain(limit.map(|limit| (Relation::Below, limit))).collect())
}

impl FromStr for VersionConstraint {
    type Err = InvalidName;

    fn from_str(text: &str) -> Result<Self, InvalidName> {
        let all = text.split(',').map(bounds).collect::<Option<Vec<_>>>();
        all.map(|all| Self(all.concat())).ok_or_else(|| InvalidName::new(text, "a version constraint"))
    }
}

impl fmt::Display for VersionConstraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().map(|(relation, version)| format!("{relation} {version}")).collect::<Vec<_>>().join(", ").fmt(f)
    }
}

impl TryFrom<String> for VersionConstraint {
    type Error = InvalidName;

    fn try_from(text: String) -> Result<Self, InvalidName> {
        text.parse()
    }
}

impl From<VersionConstraint> for String {
    fn from(constraint: VersionConstraint) -> Self {
        constraint.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constraints_allow_the_same_versions_as_in_the_engines() {
        let releases = ["0.13.7", "1.5.0", "1.5.7", "1.6.0-rc1", "1.9.8", "2.0.0"];
        for (text, expected) in [
            ("1.5", "1.5.0"),
            ("= v1.5.7", "1.5.7"),
            ("~> 1.5", "1.5.0 1.5.7 1.9.8"),
            ("~>1.5.0", "1.5.0 1.5.7"),
            ("~> 1", "1.5.0 1.5.7 1.9.8 2.0.0"),
            (">= 0.13, <2, != 1.5.0", "0.13.7 1.5.7 1.9.8"),
            ("> 1.5.0, <= 1.9.8", "1.5.7 1.9.8"),
            ("1.6.0-rc1", "1.6.0-rc1"),
        ] {
            let constraint: VersionConstraint = text.parse().unwrap();
            let admitted: Vec<_> =
                releases.into_iter().filter(|release| constraint.admits(&release.parse().unwrap())).collect();
            assert_eq!(admitted.join(" "), expected, "{text}");
            assert_eq!(constraint.to_string().parse::<VersionConstraint>().unwrap(), constraint);
        }
        assert!(["", "latest", "^1.5", ">= 1,"].iter().all(|text| text.parse::<VersionConstraint>().is_err()));
    }
}
