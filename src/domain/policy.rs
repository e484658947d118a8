//! The server's rules. A pull request changes none of them.

use std::sync::Arc;

use regex::Regex;
use serde::{Deserialize, Serialize};

use super::{
    environment::Environment,
    names::Repo,
    pull::{Origin, PullRequest, PullState},
};

#[derive(Debug)]
pub struct Policy {
    pub allowlist: Allowlist,
    /// In file order: for each setting, the last entry that matches and sets it wins.
    pub repos: Vec<RepoEntry>,
    pub planning: Planning,
}

#[derive(Clone, Copy, Debug)]
pub struct Planning {
    pub drafts: bool,
    pub forks: bool,
    pub checkout: CheckoutStrategy,
    pub max_roots: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CheckoutStrategy {
    /// The head merged into the base's tip.
    Merge,
    /// The head alone.
    Branch,
}

#[derive(Debug)]
pub struct RepoEntry {
    pub id: RepoPattern,
    pub apply_requirements: Option<Vec<Requirement>>,
    pub environments: Option<Vec<Arc<Environment>>>,
}

#[derive(Clone, Debug)]
pub enum RepoPattern {
    Exact(String),
    Regex(Regex),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Requirement {
    Approved,
}

/// What an approval is bound to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Covers {
    /// One plan file.
    Plan,
    /// That plan, and later ones with the same changes.
    Changes,
}

impl RepoPattern {
    fn matches(&self, repo: &Repo) -> bool {
        match self {
            Self::Exact(id) => id.eq_ignore_ascii_case(repo.as_str()),
            Self::Regex(regex) => regex.is_match(repo.as_str()),
        }
    }
}

impl Policy {
    pub fn apply_requirements(&self, repo: &Repo) -> &[Requirement] {
        self.setting(repo, |entry| entry.apply_requirements.as_deref()).unwrap_or(&[Requirement::Approved])
    }

    pub fn environments(&self, repo: &Repo) -> &[Arc<Environment>] {
        self.setting(repo, |entry| entry.environments.as_deref()).unwrap_or_default()
    }

    fn setting<'a, T>(&'a self, repo: &Repo, read: impl Fn(&'a RepoEntry) -> Option<T>) -> Option<T> {
        self.repos.iter().rev().filter(|entry| entry.id.matches(repo)).find_map(read)
    }

    pub fn trusts_origin(&self, pull: &PullRequest) -> bool {
        pull.origin == Origin::SameRepo || pull.is_merged() || self.planning.forks
    }

    pub fn plans_unasked(&self, pull: &PullRequest) -> bool {
        let ready = pull.state == PullState::Open || (pull.state == PullState::Draft && self.planning.drafts);
        ready && self.trusts_origin(pull)
    }

    pub fn applies_into_base(&self, pull: &PullRequest) -> bool {
        pull.base == pull.default_branch
    }
}

/// Patterns on `host/owner/name`, where `*` is anything and a leading `!` excludes.
#[derive(Clone, Debug)]
pub struct Allowlist {
    allowed: Vec<Regex>,
    /// What each of those has before its first `*`.
    starts: Vec<String>,
    excluded: Vec<Regex>,
}

impl std::str::FromStr for Allowlist {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut list = Self { allowed: Vec::new(), starts: Vec::new(), excluded: Vec::new() };
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            if entry.contains(':') || !(entry.trim_start_matches('!').split('/').count() >= 3 || entry.contains('*')) {
                return Err(format!("{entry} would match nothing: write host/owner/name, with no scheme or port"));
            }
            list.starts.extend(entry.split('*').next().filter(|start| !start.starts_with('!')).map(str::to_lowercase));
            let (side, pattern) = match entry.strip_prefix('!') {
                Some(pattern) => (&mut list.excluded, pattern),
                None => (&mut list.allowed, entry),
            };
            let pattern = pattern.split('*').map(regex::escape).collect::<Vec<_>>().join(".*");
            side.push(Regex::new(&format!("(?i)^{pattern}$")).map_err(|error| error.to_string())?);
        }
        if list.allowed.is_empty() {
            return Err("it allows no repository; name one, as in github.com/acme/*".to_owned());
        }
        Ok(list)
    }
}

impl Allowlist {
    pub fn may_match_on(&self, host: &str) -> bool {
        self.starts.iter().any(|start| host.starts_with(start) || start.starts_with(&format!("{host}/")))
    }

    pub fn allows(&self, repo: &Repo) -> bool {
        let any = |patterns: &[Regex]| patterns.iter().any(|pattern| pattern.is_match(repo.as_str()));
        any(&self.allowed) && !any(&self.excluded)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_allowlist_matches_whole_names() {
        let list: Allowlist = "github.com/Acme/*, github.com/*/infra, !github.com/acme/secret".parse().unwrap();
        for (repo, allowed) in [
            ("github.com/acme/app", true),
            ("github.com/other/infra", true),
            ("github.com/acme/Secret", false),
            ("github.com/acme-evil/app", false),
            ("githubxcom/acme/app", false),
            ("evil.test/other/infra", false),
        ] {
            assert_eq!(list.allows(&repo.parse().unwrap()), allowed, "{repo}");
        }
    }
}
