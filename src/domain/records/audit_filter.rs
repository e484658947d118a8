//! Which audit records someone asks for. The page, its exports and `plangate audit` all use this one filter.

use jiff::civil::Date;

use crate::domain::base::{EnvName, InvalidName, Login, Repo, RepoPath, RunId};

/// A record must meet every condition that is set.
#[derive(Clone, Debug, Default)]
pub struct AuditFilter {
    pub repo: Option<Repo>,
    pub pull: Option<i64>,
    pub environment: Option<EnvName>,
    /// Exactly this directory, whatever the workspaces and names of its roots.
    pub dir: Option<RepoPath>,
    pub event: Option<String>,
    pub by: Option<Login>,
    pub run: Option<RunId>,
    /// The first day, in UTC.
    pub since: Option<Date>,
    /// The last day, in UTC.
    pub until: Option<Date>,
}

impl AuditFilter {
    /// Refuses a time of day, which the filter would otherwise ignore without a word.
    pub fn parse_day(text: &str) -> Result<Date, &'static str> {
        let day = text.trim().parse::<Date>().ok().filter(|day| day.to_string() == text.trim());
        day.ok_or("write a day as YYYY-MM-DD, such as 2026-03-31")
    }

    /// `known` are the repositories whose names work without the host.
    pub fn parse_repo(name: &str, known: &[Repo]) -> Result<Repo, &'static str> {
        let mut named = known.iter().filter(|repo| repo.full_name().eq_ignore_ascii_case(name));
        match named.next() {
            Some(first) if named.all(|other| other == first) => Ok(first.clone()),
            Some(_) => Err("several forges have that name, so write it as host/owner/name"),
            None => name.parse().map_err(|_| "no such repository is known: write owner/name, or host/owner/name"),
        }
    }

    pub fn parse_pull(text: &str) -> Result<i64, &'static str> {
        text.trim_start_matches(['#', '!']).parse().ok().filter(|number| *number > 0).ok_or("write its number")
    }

    pub fn parse_login(text: &str) -> Result<Login, InvalidName> {
        text.trim_start_matches('@').parse()
    }

    pub fn check_days(&self) -> Result<(), &'static str> {
        match self.since.zip(self.until) {
            Some((since, until)) if since > until => Err("the first day is after the last day: swap them"),
            _ => Ok(()),
        }
    }
}
