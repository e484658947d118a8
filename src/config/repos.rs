//! The server's `repos.yaml`.

use std::path::Path;

use regex::Regex;
use serde::Deserialize;

use super::{
    environments::{self, EnvironmentEntry, Groups},
    yaml,
};
use crate::domain::policy::{RepoEntry, RepoPattern, Requirement};

/// Unknown keys are refused: a rule that was silently ignored would be worse than a server that does not start.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    repos: Option<Vec<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    id: Id,
    apply_requirements: Option<Vec<Requirement>>,
    environments: Option<Vec<EnvironmentEntry>>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct Id(RepoPattern);

impl TryFrom<String> for Id {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.strip_prefix('/').and_then(|rest| rest.strip_suffix('/')) {
            Some(pattern) => Regex::new(pattern).map(RepoPattern::Regex).map(Self).map_err(|error| error.to_string()),
            None if text.split('/').count() >= 3 && !text.contains(['*', ':']) => Ok(Self(RepoPattern::Exact(text))),
            None => Err(format!("the id {text:?} would match no repository: write host/owner/name, or a /regex/")),
        }
    }
}

pub fn load(path: &Path) -> anyhow::Result<Vec<RepoEntry>> {
    parse(&path.display().to_string(), &yaml::read(path)?)
}

pub fn parse(name: &str, bytes: &[u8]) -> anyhow::Result<Vec<RepoEntry>> {
    let mut groups = Groups::default();
    let resolve = |entry: Entry| {
        let environments = entry.environments.map(|listed| environments::resolve(&listed, &mut groups)).transpose();
        let environments = environments.map_err(|mistake| mistake.in_file(name))?;
        Ok(RepoEntry { id: entry.id.0, apply_requirements: entry.apply_requirements, environments })
    };
    yaml::parse::<Option<File>>(name, bytes)?.unwrap_or_default().repos.into_iter().flatten().map(resolve).collect()
}
