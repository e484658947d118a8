//! The `policies` key of `repos.yaml`.

use std::{num::NonZeroUsize, sync::Arc};

use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    quotable::Quotable,
    shared::Version,
    yaml::{LineError, Spanned},
};
use crate::domain::{
    base::Login,
    rules::{Policies, PolicySet},
};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PoliciesEntry {
    /// Prefers an installed program such as `conftest0.56.0`.
    conftest_version: Option<Version>,
    /// Who may waive any failed set.
    owners: Option<Owners>,
    /// The waivers that a failed set needs. Default: 1.
    approve_count: Option<Quotable<usize>>,
    /// Keeps a waiver for later plans with no new failure.
    sticky_policy_approvals: Option<Quotable<bool>>,
    /// Picks the failures that a kept waiver compares.
    policy_item_regex: Option<Spanned<String>>,
    /// The policies that check each plan.
    policy_sets: Option<Vec<Spanned<SetEntry>>>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SetEntry {
    /// The name for `--policy-set`.
    name: String,
    /// The folder with its Rego files.
    path: String,
    /// Where the files are.
    source: Option<Source>,
    /// Who else may waive it.
    owners: Option<Owners>,
    /// Overrides that of `policies`.
    approve_count: Option<Quotable<usize>>,
    /// Forbids the author to waive it.
    prevent_self_approve: Option<Quotable<bool>>,
    /// Overrides that of `policies`.
    sticky_policy_approvals: Option<Quotable<bool>>,
    /// Overrides that of `policies`.
    policy_item_regex: Option<Spanned<String>>,
}

/// Only `local` is accepted. Atlantis skips a set from any other source, which would leave plans unchecked.
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Source {
    Local,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Owners {
    /// Logins.
    users: Option<Vec<Login>>,
    /// Team names.
    teams: Option<Vec<String>>,
}

impl PoliciesEntry {
    pub fn resolve(&self) -> Result<Policies, LineError> {
        let entries = self.policy_sets.as_deref().unwrap_or_default();
        let set = |(index, entry): (usize, &Spanned<SetEntry>)| {
            if entries[..index].iter().any(|earlier| earlier.value.name == entry.value.name) {
                return Err(LineError::at(
                    entry,
                    format!("the policy set {} is listed twice: rename one", entry.value.name),
                ));
            }
            self.set(&entry.value)
        };
        Ok(Policies {
            enabled: false,
            sets: entries.iter().enumerate().map(set).collect::<Result<_, _>>()?,
            fallback_set: Some(self.set(&SetEntry { name: "Custom".to_owned(), ..SetEntry::default() })?),
            conftest_version: self.conftest_version.clone().map(|version| version.0),
        })
    }

    fn set(&self, entry: &SetEntry) -> Result<Arc<PolicySet>, LineError> {
        let SetEntry { name, path, source: None | Some(Source::Local), .. } = entry;
        let owners = || self.owners.iter().chain(&entry.owners);
        let everything = Spanned { value: "(?s).+".to_owned(), line: 1 };
        let pattern = entry.policy_item_regex.as_ref().or(self.policy_item_regex.as_ref()).unwrap_or(&everything);
        let pattern = LineError::check(pattern, |text| Regex::new(text).map_err(|error| error.to_string()))?;
        // As in Atlantis, 0 means the default.
        let count =
            [entry.approve_count, self.approve_count].into_iter().find_map(|count| NonZeroUsize::new(count?.get()));
        Ok(Arc::new(PolicySet {
            name: name.clone(),
            path: path.clone(),
            users: owners().flat_map(|owners| owners.users.iter().flatten().cloned()).collect(),
            teams: owners().flat_map(|owners| owners.teams.iter().flatten()).cloned().collect(),
            waivers_needed: count.map_or(1, NonZeroUsize::get),
            prevent_self_approve: entry.prevent_self_approve.is_some_and(Quotable::get),
            sticky: entry
                .sticky_policy_approvals
                .or(self.sticky_policy_approvals)
                .is_some_and(Quotable::get)
                .then_some(pattern),
        }))
    }
}
