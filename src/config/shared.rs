//! The values that `atlantis.yaml` and `repos.yaml` have in common.

use globset::{Glob, GlobBuilder, GlobSet};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::domain::{
    base::{RepoPath, parse_version},
    terraform::{Autodiscover, AutodiscoverMode},
};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Version(pub semver::Version);

impl TryFrom<String> for Version {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        parse_version(&text).map(Self).ok_or_else(|| format!("{text:?} is not an exact version, such as 1.9.8"))
    }
}

/// A regex between slashes, as in /^main$/.
#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct SlashedRegex(pub String);

impl TryFrom<String> for SlashedRegex {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let inner = text.strip_prefix('/').and_then(|rest| rest.strip_suffix('/'));
        inner
            .map(|inner| Self(inner.to_owned()))
            .ok_or_else(|| format!("{text:?} must be a regex between slashes, as in /^main$/"))
    }
}

impl SlashedRegex {
    pub fn compile(&self) -> Result<Regex, String> {
        Regex::new(&self.0).map_err(|error| error.to_string())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiscoveryEntry {
    /// With `auto`, the default, roots are looked for only if no project is listed.
    mode: Option<AutodiscoverMode>,
    /// Globs of directories that are no roots.
    ignore_paths: Option<Vec<String>>,
}

impl DiscoveryEntry {
    pub fn resolve(&self) -> Result<Autodiscover, String> {
        let globs = self.ignore_paths.iter().flatten().map(|pattern| glob(&RepoPath::top(), pattern));
        let ignored = GlobSet::new(globs.collect::<Result<Vec<_>, _>>()?).map_err(|error| error.to_string())?;
        Ok(Autodiscover { mode: self.mode.unwrap_or_default(), ignored })
    }
}

/// Compiles `pattern` relative to `dir`. A `*` stays within one folder, and `**` crosses folders.
pub fn glob(dir: &RepoPath, pattern: &str) -> Result<Glob, String> {
    let path =
        dir.join(pattern.trim().trim_start_matches('/')).ok_or_else(|| format!("{pattern:?} leaves the repository"))?;
    // As in a .dockerignore, `**.tf` reaches into subfolders.
    let expand = |segment: &str| {
        segment
            .strip_prefix("**")
            .filter(|rest| !rest.is_empty())
            .map_or(segment.to_owned(), |rest| format!("**/*{rest}"))
    };
    let text = path.as_str().split('/').map(expand).collect::<Vec<_>>().join("/");
    GlobBuilder::new(if path.is_top() { "**" } else { &text })
        .literal_separator(true)
        .build()
        .map_err(|error| error.to_string())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RepoLocks {
    #[serde(rename = "mode")]
    _mode: Option<LockMode>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum LockMode {
    OnPlan,
    OnApply,
    Disabled,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Silenced {
    Plan,
    Apply,
}
