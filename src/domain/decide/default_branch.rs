//! What new commits of the default branch mean for the inventory. Debts come from git and not from webhooks, so a lost
//! webhook loses none.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::{
    base::{Repo, RepoPath, Sha},
    records::{BranchMark, Debt, DebtStatus, InventoryChange, InventoryEntry},
    rules::ServerConfig,
    terraform::{MergedChange, RootId, RulesRoot},
};

/// What has become of one root between the inventory's mark and the default branch's tip.
#[derive(Clone, Debug, PartialEq)]
pub enum RootHistory {
    Present {
        /// `None` for a workspace that only the inventory knows.
        rules_root: Option<RulesRoot>,
        /// Each commit that has changed the root's inputs, with paths that cover all that it has changed.
        changes: Vec<(BranchMark, BTreeSet<RepoPath>)>,
        origin: RootOrigin,
    },
    /// The code is still there, and is no longer a root. Its debts stay, or unlisting a root would let them pass.
    Unlisted,
    Deleted,
}

/// Whether a root has taken over the state of a root that the same commits have deleted.
#[derive(Clone, Debug, PartialEq)]
pub enum RootOrigin {
    NotMoved,
    MovedFrom(Box<RootId>),
    /// The root is new, and may stand in for a deleted root, under the same state or another.
    MayHaveMoved,
}

/// A commit as `git log` describes it.
#[derive(Clone, Debug, PartialEq)]
pub struct LoggedCommit {
    pub id: Sha,
    pub parents: Vec<Sha>,
    /// The commit's author, time of writing and first line, all of which a rebase keeps.
    pub authorship: String,
}

/// The changes that bring the inventory up to date with `roots`. `former` has the entries of the deleted roots.
///
/// A root's new entry comes before its old one is forgotten, so that its debts are on record at every moment. A root
/// that may have moved takes the debts of its environment's deleted roots, or a move would let them pass.
pub fn inventory_changes(
    roots: BTreeMap<RootId, RootHistory>,
    former: &BTreeMap<RootId, InventoryEntry>,
    config: &ServerConfig,
    repo: &Repo,
) -> Vec<(RootId, InventoryChange)> {
    let environment = |root: &RulesRoot| config.rules_of(repo, root).environment().map(|name| name.key().to_owned());
    let mut left_behind: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for entry in former.values() {
        let debts = entry.debts.iter().map(|debt| (debt.change.position, debt.clone()));
        left_behind.entry(environment(&entry.rules_root)).or_default().extend(debts);
    }
    let mut present = Vec::new();
    let mut deleted = BTreeMap::new();
    for (root, history) in roots {
        let RootHistory::Present { rules_root, changes, origin } = history else {
            deleted.entry(root).or_insert(if history == RootHistory::Deleted {
                InventoryChange::Deleted
            } else {
                InventoryChange::Unlisted
            });
            continue;
        };
        let debt = |(BranchMark { commit, position }, files)| Debt {
            change: MergedChange { position, commit, pull: None },
            files,
            status: DebtStatus::Owed,
        };
        let taken_over = match origin {
            RootOrigin::NotMoved => None,
            RootOrigin::MovedFrom(old) => {
                deleted.insert((*old).clone(), InventoryChange::Forgotten);
                former.get(&old).map(|entry| InventoryChange::MovedFrom(Box::new(entry.clone())))
            }
            RootOrigin::MayHaveMoved => {
                let debts = rules_root.as_ref().and_then(|root| left_behind.get(&environment(root)));
                debts.map(|debts| InventoryChange::Owed(debts.values().cloned().collect()))
            }
        };
        let owed = (!changes.is_empty()).then(|| InventoryChange::Owed(changes.into_iter().map(debt).collect()));
        let changes = [rules_root.map(InventoryChange::Listed), taken_over, owed];
        present.extend(changes.into_iter().flatten().map(|change| (root.clone(), change)));
    }
    present.into_iter().chain(deleted).collect()
}

/// The commits from `mark` to `tip`, both included, oldest first. `log` is the first-parent line from `tip` backwards. If
/// that does not lead to `mark`, as after a force-push, all that lies between the two counts as one change.
pub fn line_since(mark: &Sha, tip: &Sha, log: &[LoggedCommit]) -> Vec<Sha> {
    if log.last().is_some_and(|first| first.parents.first() == Some(mark)) {
        [mark].into_iter().chain(log.iter().rev().map(|commit| &commit.id)).cloned().collect()
    } else {
        vec![mark.clone(), tip.clone()]
    }
}

/// The commits that a merge has put on the base's first-parent line, newest first. `line` is that line from the merge's
/// last commit backwards, and `own` are the pull request's commits. Only a rebase or a fast-forward leaves several.
pub fn commits_of_merge<'a>(line: &'a [LoggedCommit], own: &[LoggedCommit]) -> &'a [LoggedCommit] {
    let is_copied =
        |commit: &&LoggedCommit| commit.parents.len() == 1 && own.iter().any(|own| own.authorship == commit.authorship);
    &line[..line.iter().take_while(is_copied).count().min(own.len()).max(1).min(line.len())]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::samples::sha;

    fn commit(id: char, parents: &str, authorship: &str) -> LoggedCommit {
        LoggedCommit { id: sha(id), parents: parents.chars().map(sha).collect(), authorship: authorship.to_owned() }
    }

    #[test]
    fn only_a_rebase_adds_several_commits() {
        let own = [commit('b', "a", "second"), commit('a', "0", "first")];
        let earlier = commit('1', "0", "first");
        let added = |line: &[LoggedCommit]| commits_of_merge(line, &own).len();
        assert_eq!(added(&[commit('3', "2", "second"), commit('2', "1", "first"), earlier.clone()]), 2);
        assert_eq!(added(&[commit('2', "1", "squashed"), earlier.clone()]), 1);
        assert_eq!(added(&[commit('2', "1b", "second"), earlier]), 1);
        assert_eq!(added(&[]), 0);
    }

    #[test]
    fn a_rewritten_branch_is_one_change() {
        let log = [commit('3', "2", ""), commit('2', "1", "")];
        assert_eq!(line_since(&sha('1'), &sha('3'), &log), ['1', '2', '3'].map(sha));
        assert_eq!(line_since(&sha('a'), &sha('3'), &log), ['a', '3'].map(sha));
        assert_eq!(line_since(&sha('a'), &sha('3'), &[]), ['a', '3'].map(sha));
    }
}
