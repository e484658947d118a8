//! Drift: the differences between an environment's infrastructure and the default branch.
//!
//! Each environment of each repository has one drift monitor, which is a subject. Its scans go through the queues, its
//! comments go to the drift issue, and commands on that issue pass the same gate as on a pull request.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Unplannable;
use crate::domain::{
    base::{Branch, Digest, EnvName, Login, Repo, Sha, SubjectId, SubjectNumber},
    pull::{PullDetails, PullOrigin, PullRequest, PullState},
    terraform::{Action, Change, ChangeCounts, RootId},
};

/// At most this many addresses are kept in each list of one root's drift.
const MAX_ADDRESSES: usize = 50;

/// A request to scan an environment for drift.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScanRequest {
    pub environment: EnvName,
    /// An empty list means every root of the environment.
    pub roots: Vec<RootId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DriftMonitor {
    pub environment: EnvName,
    pub findings: Vec<(RootId, Drift)>,
    /// Why the last scan could not list the environment's roots.
    #[serde(rename = "obstacle")]
    pub unplannable: Option<Unplannable>,
    /// How many roots the environment had at the last scan.
    pub roots: usize,
    pub skipped: BTreeSet<RootId>,
    pub scanned: Option<(Sha, Timestamp)>,
    /// Digest of the findings that the last notification reported.
    #[serde(rename = "told")]
    pub notified: Option<Digest>,
    pub issue: Option<DriftIssue>,
    /// True if a request to open the issue got no answer, so the issue may exist without being on record.
    pub in_doubt: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DriftIssue {
    pub number: u64,
    pub url: String,
    /// Digest of the issue's title and body. `None` once the issue is closed.
    #[serde(rename = "says")]
    pub text_digest: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Drift {
    Found {
        #[serde(rename = "tally")]
        counts: ChangeCounts,
        /// The resources that were changed outside the engine, and those that depend on them.
        outside: Vec<String>,
        /// The resources whose code has changed since it was last applied.
        unapplied: Vec<String>,
        /// Digest of all the addresses and their actions. Values are left out, because some change with every plan.
        digest: Digest,
    },
    Unknown {
        cause: String,
    },
}

impl ScanRequest {
    pub fn monitor_id(&self, repo: &Repo) -> SubjectId {
        let digest = Digest::of([self.environment.key()]);
        let number = digest.as_str().get(..16).and_then(|start| u64::from_str_radix(start, 16).ok());
        SubjectId { repo: repo.clone(), number: SubjectNumber::DriftMonitor(number.unwrap_or_default()) }
    }
}

/// Describes the default branch's tip with the type that checkouts and scripts take. It counts as merged code.
pub fn default_branch_as_pull(id: SubjectId, default_branch: Branch, tip: Sha, bot: &Login) -> PullRequest {
    PullRequest {
        author: bot.clone(),
        state: PullState::Merged { commit: None },
        origin: PullOrigin::SameRepo,
        head: tip,
        base: default_branch.clone(),
        labels: Vec::new(),
        merge_base: None,
        pipeline: None,
        updated_at: None,
        details: PullDetails {
            head_repo: id.repo.full_name().to_owned(),
            head_branch: default_branch.to_string(),
            ..PullDetails::default()
        },
        default_branch,
        id,
    }
}

impl Drift {
    /// Tells changes made outside the engine from code that was never applied.
    ///
    /// `changes` come from a normal plan, whose refresh found the `refreshed` resources to differ from their state.
    /// `without_refresh` come from a plan with `-refresh=false`.
    pub fn of(counts: ChangeCounts, changes: &[Change], refreshed: &[String], without_refresh: &[Change]) -> Self {
        let without_refresh: BTreeMap<_, _> = without_refresh.iter().map(|change| (&change.address, change)).collect();
        let (refreshed, changes): (BTreeSet<_>, Vec<_>) =
            (refreshed.iter().collect(), changes.iter().filter(|change| change.actions != [Action::Read]).collect());
        let is_outside =
            |change: &Change| refreshed.contains(&change.address) || !without_refresh.contains_key(&change.address);
        // A script may ignore `-refresh=false`, and then both plans have the same change for a drifted resource.
        let is_unapplied = |change: &Change| {
            without_refresh
                .get(&change.address)
                .is_some_and(|own| !refreshed.contains(&change.address) || *own != change)
        };
        let list = |is_one: &dyn Fn(&Change) -> bool| {
            changes
                .iter()
                .filter(|change| is_one(change))
                .take(MAX_ADDRESSES)
                .map(|change| change.address.clone())
                .collect()
        };
        let digest = Digest::of(
            changes.iter().map(|change| format!("{} {:?} {}", change.address, change.actions, is_outside(change))),
        );
        Self::Found { counts, outside: list(&is_outside), unapplied: list(&is_unapplied), digest }
    }
}

impl DriftMonitor {
    pub fn new(environment: EnvName) -> Self {
        Self {
            environment,
            findings: Vec::new(),
            unplannable: None,
            roots: 0,
            skipped: BTreeSet::new(),
            scanned: None,
            notified: None,
            issue: None,
            in_doubt: false,
        }
    }

    pub fn is_clear(&self) -> bool {
        self.findings.is_empty() && self.unplannable.is_none()
    }

    /// True if the scan found no root in the environment, as happens when its name is mistyped.
    pub fn has_no_roots(&self) -> bool {
        self.roots == 0 && self.unplannable.is_none()
    }

    /// A name for the latest scan. It has the form of a UUID, as Atlantis's `detection_id` has.
    pub fn scan_id(&self, repo: &Repo) -> Option<String> {
        let (_, at) = self.scanned.as_ref()?;
        let digest = Digest::of([repo.in_lower_case().as_str(), self.environment.as_str(), &at.to_string()]);
        let hex = digest.as_str();
        // The two eights mark it as a UUID of version 8, whose other digits are free to choose.
        Some(format!("{}-{}-8{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30]))
    }

    pub fn drifted(&self) -> usize {
        self.findings.iter().filter(|(_, drift)| matches!(drift, Drift::Found { .. })).count()
    }

    pub fn open_issue(&self) -> Option<&DriftIssue> {
        self.issue.as_ref().filter(|issue| issue.text_digest.is_some())
    }

    pub fn record(&mut self, root: &RootId, drift: Option<Drift>) {
        self.skipped.remove(root);
        self.findings.retain(|(known, _)| known != root);
        self.findings.extend(drift.map(|drift| (root.clone(), drift)));
        self.findings.sort_by(|(one, _), (other, _)| one.cmp(other));
    }

    /// A digest that changes only when the findings are worth a new notification. `None` if there is no drift.
    pub fn findings_digest(&self) -> Option<Digest> {
        let key = |(root, drift): &(RootId, Drift)| match drift {
            Drift::Found { digest, .. } => format!("{root} {}", digest.as_str()),
            Drift::Unknown { .. } => root.to_string(),
        };
        (!self.is_clear())
            .then(|| Digest::of(self.findings.iter().map(key).chain(self.unplannable.iter().map(|_| String::new()))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_only_a_refresh_brings_is_from_outside() {
        let change = |address: &str, values: &str| Change {
            address: address.to_owned(),
            actions: vec![Action::Change],
            values: Digest::of([values]),
        };
        let plain = ["edited", "dependent", "merged", "both"].map(|address| change(address, "plain"));
        let without_refresh = [change("merged", "plain"), change("both", "other")];
        let found =
            Drift::of(ChangeCounts::default(), &plain, &["edited".to_owned(), "both".to_owned()], &without_refresh);
        let Drift::Found { outside, unapplied, .. } = found else { panic!() };
        assert_eq!([outside.join(" "), unapplied.join(" ")], ["edited dependent both", "merged both"]);
    }
}
