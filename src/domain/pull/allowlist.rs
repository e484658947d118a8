//! Which repositories the server serves.

use regex::Regex;

use crate::domain::base::Repo;

/// Patterns for `host/owner/name`, in which `*` matches anything and a leading `!` excludes.
#[derive(Clone, Debug)]
pub struct Allowlist {
    allowed: Vec<Regex>,
    /// The text of each allowing pattern before its first `*`.
    prefixes: Vec<String>,
    excluded: Vec<Regex>,
}

impl std::str::FromStr for Allowlist {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut list = Self::empty();
        for entry in text.split(',').map(str::trim).filter(|entry| !entry.is_empty()) {
            if entry.contains(':') || !(entry.trim_start_matches('!').split('/').count() >= 3 || entry.contains('*')) {
                return Err(format!("{entry} would match nothing: write host/owner/name, with no scheme or port"));
            }
            if !entry.starts_with('!') {
                list.prefixes.extend(entry.split('*').next().map(str::to_lowercase));
            }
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
    pub fn empty() -> Self {
        Self { allowed: Vec::new(), prefixes: Vec::new(), excluded: Vec::new() }
    }

    pub fn may_match_on(&self, host: &str) -> bool {
        self.prefixes.iter().any(|prefix| host.starts_with(prefix) || prefix.starts_with(&format!("{host}/")))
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
