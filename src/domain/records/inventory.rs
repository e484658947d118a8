//! The inventory: what the server remembers of each root and its state, across pull requests.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::domain::{
    base::{BranchPosition, EnvName, Login, Repo, RepoPath, RunId, Sha},
    rules::{Rules, ServerConfig},
    terraform::{KnownState, MergedChange, RootId, RulesRoot, StateKey},
};

/// The last commit of a repository's default branch that the inventory has recorded.
#[derive(Clone, Debug, PartialEq)]
pub struct BranchMark {
    pub commit: Sha,
    pub position: BranchPosition,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InventoryEntry {
    pub repo: Repo,
    pub root: RootId,
    /// The names that decide the root's environment.
    pub rules_root: RulesRoot,
    /// False for a root that only a pull request has, a deleted root, and a workspace that no file names.
    pub is_on_default_branch: bool,
    pub state: Option<KnownState>,
    /// True if the server has seen resources in the state, or has applied some there.
    pub has_resources: bool,
    pub code: AppliedCode,
    pub last_apply: Option<LastApply>,
    /// The latest successful apply of other code before `last_apply`. It is where to go back to after a bad apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_good: Option<LastApply>,
    /// The apply that has begun last, and how much of the default branch it contains.
    pub started: Option<(RunId, Option<BranchPosition>)>,
    /// The changes of the root's inputs that are not applied there, oldest first.
    pub debts: Vec<Debt>,
    /// The latest debts that have ended.
    pub paid: Vec<BranchPosition>,
}

/// An entry with the environment that the server's rules gave it.
pub struct InventoryRow {
    pub entry: InventoryEntry,
    pub environment: Option<EnvName>,
}

/// As much of an entry as it takes to search and order all of a repository's roots.
pub struct RootSummary {
    pub root: RootId,
    pub environment: Option<EnvName>,
    pub status: InventoryStatus,
}

/// Which code the root's resources were last seen to match.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AppliedCode {
    Unknown,
    /// The default branch's code, apart from the root's debts.
    DefaultBranch,
    /// Code that is not on the default branch. The number is that of its pull request, if it has one.
    Unmerged(Option<u64>),
    /// Other code than the default branch has, as after a partial apply or the root's deletion.
    Other,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LastApply {
    pub run: RunId,
    /// The head commit that the plan was made for.
    pub commit: Sha,
    pub pull: Option<u64>,
    pub by: Option<Login>,
    pub at: Timestamp,
    pub result: ApplyResult,
}

/// The variants' names are public, as the `result` of `plangate inventory`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApplyResult {
    Succeeded,
    Failed,
    Interrupted,
}

/// A merged change that is owed to a root.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Debt {
    pub change: MergedChange,
    /// Paths that cover the files which the commit has changed, whichever roots read them.
    pub files: BTreeSet<RepoPath>,
    pub status: DebtStatus,
}

/// Whatever the status is, the root's next apply of the default branch's code carries the change.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DebtStatus {
    Owed,
    /// The change was applied with unmerged code that changes the same files again, as a fix does. It is no longer owed,
    /// but what the default branch has of those files has not passed here.
    AppliedWithOtherChanges,
    /// The pull request with this number has skipped it.
    Skipped(u64),
}

/// The variants' names are public, in `plangate inventory` and the metrics. The most urgent comes first.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum InventoryStatus {
    Failed,
    Behind,
    Ahead,
    Unknown,
    Current,
}

/// Something by which entries can be found without reading all of a repository's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum InventoryKey {
    /// The entry knows something that the default branch's code does not show.
    BeyondCode,
    /// The root has a debt that nobody has skipped.
    Owed,
    /// The root has a debt of this commit, whose pull request is not known.
    OwedWithoutPull(Sha),
    State(StateKey),
}

impl InventoryEntry {
    pub fn new(repo: Repo, root: RootId) -> Self {
        Self {
            repo,
            rules_root: root.clone().into(),
            root,
            is_on_default_branch: false,
            state: None,
            has_resources: false,
            code: AppliedCode::Unknown,
            last_apply: None,
            last_good: None,
            started: None,
            debts: Vec::new(),
            paid: Vec::new(),
        }
    }

    pub fn status(&self) -> InventoryStatus {
        match self.code {
            AppliedCode::Failed => InventoryStatus::Failed,
            AppliedCode::Unmerged(_) => InventoryStatus::Ahead,
            AppliedCode::Other => InventoryStatus::Behind,
            _ if !self.debts.is_empty() => InventoryStatus::Behind,
            AppliedCode::DefaultBranch => InventoryStatus::Current,
            AppliedCode::Unknown => InventoryStatus::Unknown,
        }
    }

    pub fn rules(&self, config: &ServerConfig) -> Rules {
        config.rules_of(&self.repo, &self.rules_root)
    }

    pub fn owed(&self) -> impl Iterator<Item = &Debt> {
        self.debts.iter().filter(|debt| debt.status == DebtStatus::Owed)
    }

    /// The debts that keep their changes out of the environments after this root's.
    pub fn blocking_debts(&self) -> impl Iterator<Item = &Debt> {
        self.debts.iter().filter(|debt| !matches!(debt.status, DebtStatus::Skipped(_)))
    }

    /// Whether the root has resources although the default branch does not list it, as a workspace that no file names.
    pub fn is_applied_but_unlisted(&self) -> bool {
        !self.is_on_default_branch && self.has_resources
    }

    pub fn state_key(&self) -> Option<&StateKey> {
        self.state.as_ref().map(|state| &state.key)
    }

    pub fn keys(&self) -> BTreeSet<InventoryKey> {
        let is_beyond_code =
            !self.is_on_default_branch || self.state.as_ref().is_some_and(|state| state.is_beyond_code);
        let without_pull = self.debts.iter().filter(|debt| debt.change.pull.is_none());
        without_pull
            .map(|debt| InventoryKey::OwedWithoutPull(debt.change.commit.clone()))
            .chain(is_beyond_code.then_some(InventoryKey::BeyondCode))
            .chain(self.blocking_debts().next().map(|_| InventoryKey::Owed))
            .chain(self.state_key().cloned().map(InventoryKey::State))
            .collect()
    }
}

impl RootSummary {
    /// The root's name with `*` for each word that spells its environment. The same root in other environments has the same
    /// name then, as `live/dev/app` and `live/prod/app` have `live/*/app`.
    pub fn name_across_environments(&self) -> String {
        let mut name = self.root.to_string();
        for spelling in self.environment.iter().flat_map(EnvName::spellings) {
            let lower = name.to_ascii_lowercase();
            let is_a_word = |start: &usize| {
                !lower[..*start].ends_with(char::is_alphanumeric)
                    && !lower[start + spelling.len()..].starts_with(char::is_alphanumeric)
            };
            for start in lower.rmatch_indices(spelling).map(|(start, _)| start).filter(is_a_word) {
                name.replace_range(start..start + spelling.len(), "*");
            }
        }
        name
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::samples::root_id;

    #[test]
    fn only_whole_words_stand_for_the_environment() {
        for (dir, workspace, environment, expected) in [
            ("live/prod/app", "default", Some("prod"), "live/*/app"),
            ("Production/products", "default", Some("prod"), "*/products"),
            ("é/app-prod-eu", "default", Some("prod-eu"), "é/app-*"),
            ("app", "stg", Some("staging"), "app (*)"),
            ("accounts/111/app", "default", Some("dev"), "accounts/111/app"),
            ("live/dev/app", "default", None, "live/dev/app"),
        ] {
            let root = RootId { workspace: workspace.parse().unwrap(), ..root_id(dir) };
            let summary = RootSummary {
                root,
                environment: environment.map(|name| name.parse().unwrap()),
                status: InventoryStatus::Current,
            };
            assert_eq!(summary.name_across_environments(), expected);
        }
    }
}
