//! Everything that can happen to an entry of the inventory, and what each does to it.

use std::collections::{BTreeMap, BTreeSet};

use super::{AppliedCode, ApplyResult, Debt, DebtStatus, InventoryEntry, LastApply};
use crate::domain::{
    base::{BranchPosition, Repo, RepoPath, RunId, Sha},
    terraform::{KnownState, RootId, RulesRoot},
};

/// A root remembers this many of its ended debts. An older one that an earlier environment still has counts as carried.
const REMEMBERED_PAYMENTS: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub enum InventoryChange {
    /// The default branch has the root, under these names.
    Listed(RulesRoot),
    /// The default branch has the root's code, and no longer takes it as a root.
    Unlisted,
    /// The default branch no longer has the root's code.
    Deleted,
    /// An apply of this root has written the state, which another root may have too.
    StateWrittenBy(RootId),
    /// The default branch's code of this root has the state, which a deleted root may have left behind.
    StateUsedBy(RootId),
    /// The root has taken over the state of this deleted root.
    MovedFrom(Box<InventoryEntry>),
    /// The root's state is now another root's, or its workspace is not in use.
    Forgotten,
    Owed(Vec<Debt>),
    /// This pull request has merged this commit.
    MergedBy(Sha, u64),
    /// The `/skip` of this pull request covers its own debts, and those up to the position that have no pull request.
    Skipped(u64, Option<BranchPosition>),
    /// A `/plan` on this pull request has taken its `/skip` back.
    SkipUndone(u64),
    /// This pull request was merged although what it has is not what it has applied to the root.
    MergedUnapplied(u64),
    /// The engine has told where the default branch's code keeps the root's state.
    Located(KnownState),
    ApplyStarted(RunId, Option<BranchPosition>),
    /// The engine has refused to begin this apply.
    ApplyRefused(RunId),
    ApplyEnded(LastApply, Box<Observation>),
    /// A plan of the default branch's code had no changes, or the code that was applied or clean has been merged.
    Confirmed(Option<BranchPosition>, Box<Observation>),
    /// The audit trail has this apply from before the inventory.
    Recalled(LastApply, AppliedCode),
}

/// What a run has shown of a root.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    pub rules_root: RulesRoot,
    pub state: Option<KnownState>,
    pub has_resources: bool,
    pub code: AppliedCode,
    /// True if the resources match the whole tree of the run, and not only some of it.
    pub is_whole: bool,
    /// The merged pull request whose change is in that tree, wherever its merge is on the default branch.
    pub merged_pull: Option<u64>,
    /// Paths that cover the root's inputs which that tree changes, if it is not merged.
    pub unmerged_inputs: BTreeSet<RepoPath>,
}

impl InventoryChange {
    /// Changes the entry of `root` among `entries`, which are of one repository.
    pub fn apply_to(&self, entries: &mut BTreeMap<RootId, InventoryEntry>, repo: &Repo, root: &RootId) {
        let entry = entries.remove(root).unwrap_or_else(|| InventoryEntry::new(repo.clone(), root.clone()));
        entries.extend(entry.changed_by(self).map(|entry| (root.clone(), entry)));
    }
}

impl InventoryEntry {
    /// Returns `None` once the entry has neither a root nor resources.
    fn changed_by(mut self, change: &InventoryChange) -> Option<Self> {
        match change.clone() {
            InventoryChange::Listed(rules_root) => (self.rules_root, self.is_on_default_branch) = (rules_root, true),
            InventoryChange::Unlisted => self.is_on_default_branch = false,
            InventoryChange::StateWrittenBy(root) if root != self.root && self.code == AppliedCode::DefaultBranch => {
                self.code = AppliedCode::Other
            }
            InventoryChange::StateUsedBy(root)
                if root != self.root && !self.is_on_default_branch && self.debts.is_empty() =>
            {
                return None;
            }
            InventoryChange::StateWrittenBy(_) | InventoryChange::StateUsedBy(_) => {}
            InventoryChange::Deleted => {
                self.is_on_default_branch = false;
                self.debts.clear();
                if self.code != AppliedCode::Failed {
                    self.code = AppliedCode::Other;
                }
            }
            InventoryChange::MovedFrom(former) => self.take_over(*former),
            InventoryChange::Forgotten => return None,
            InventoryChange::Owed(debts) => self.add_debts(debts),
            InventoryChange::MergedBy(commit, pull) => {
                for debt in self.debts.iter_mut().filter(|debt| debt.change.commit == commit) {
                    debt.change.pull = Some(pull);
                    // Another pull request's skip has taken this merge for a direct push.
                    if matches!(debt.status, DebtStatus::Skipped(by) if by != pull) {
                        debt.status = DebtStatus::Owed;
                    }
                }
            }
            InventoryChange::Skipped(pull, position) => {
                let is_covered = |debt: &&mut Debt| {
                    debt.change.pull.map_or(Some(debt.change.position) <= position, |own| own == pull)
                };
                self.debts.iter_mut().filter(is_covered).for_each(|debt| debt.status = DebtStatus::Skipped(pull));
            }
            InventoryChange::SkipUndone(pull) => {
                let skipped = self.debts.iter_mut().filter(|debt| debt.status == DebtStatus::Skipped(pull));
                skipped.for_each(|debt| debt.status = DebtStatus::Owed);
            }
            InventoryChange::MergedUnapplied(pull) if self.code == AppliedCode::Unmerged(Some(pull)) => {
                self.code = AppliedCode::Other;
            }
            InventoryChange::MergedUnapplied(_) => {}
            // A state with resources stays on record, so that a root which has been pointed elsewhere is noticed.
            InventoryChange::Located(_) if self.has_resources && self.state.is_some() => {}
            InventoryChange::Located(state) => self.state = Some(state),
            InventoryChange::ApplyStarted(run, position) => self.started = Some((run, position)),
            InventoryChange::ApplyRefused(run) => _ = self.started.take_if(|(started, _)| *started == run),
            InventoryChange::ApplyEnded(apply, seen) => self.end_apply(apply, *seen),
            InventoryChange::Confirmed(position, seen) => self.observe(position, *seen),
            InventoryChange::Recalled(apply, code) if self.last_apply.is_none() => {
                self.last_apply = Some(apply);
                self.has_resources = true;
                if self.code == AppliedCode::Unknown {
                    self.code = code;
                }
            }
            InventoryChange::Recalled(..) => {}
        }
        let is_applying =
            self.started.is_some_and(|(run, _)| self.last_apply.as_ref().is_none_or(|last| last.run != run));
        (self.is_on_default_branch || self.has_resources || is_applying || !self.debts.is_empty()).then_some(self)
    }

    /// Two servers can record the same commits at the same time, so a debt that is already there stays as it is.
    fn add_debts(&mut self, debts: Vec<Debt>) {
        let known: BTreeSet<_> = self.debts.iter().map(|debt| debt.change.position).collect();
        self.debts.extend(debts.into_iter().filter(|debt| !known.contains(&debt.change.position)));
        self.debts.sort_by_key(|debt| debt.change.position);
    }

    fn take_over(&mut self, former: Self) {
        self.add_debts(former.debts);
        if self.last_apply.is_none() && self.code == AppliedCode::Unknown {
            let Self { state, has_resources, code, last_apply, last_good, paid, .. } = former;
            *self = Self { state, has_resources, code, last_apply, last_good, paid, ..self.clone() };
        }
    }

    fn end_apply(&mut self, apply: LastApply, seen: Observation) {
        let position = match self.started {
            // The true result of an apply that was reported as interrupted can come after a later apply has begun.
            Some((run, _)) if run != apply.run => return,
            Some((_, position)) => position,
            None => None,
        };
        // No revert leads back to the code of another pull request that was never merged.
        let was_abandoned = matches!(self.code, AppliedCode::Unmerged(pull) if pull != apply.pull);
        let is_other_and_good = |earlier: &LastApply| {
            earlier.result == ApplyResult::Succeeded && earlier.commit != apply.commit && !was_abandoned
        };
        self.last_good = self.last_apply.take().filter(is_other_and_good).or(self.last_good.take());
        self.last_apply = Some(apply);
        self.observe(position, seen);
    }

    fn observe(&mut self, position: Option<BranchPosition>, seen: Observation) {
        if seen.is_whole {
            let is_applied = |Debt { change, .. }: &Debt| {
                Some(change.position) <= position || (change.pull.is_some() && change.pull == seen.merged_pull)
            };
            let is_changed_again = |debt: &Debt| {
                debt.files.iter().any(|path| seen.unmerged_inputs.iter().any(|other| path.overlaps(other)))
            };
            let paid = self.debts.extract_if(.., |debt| is_applied(debt) && !is_changed_again(debt));
            self.paid.extend(paid.map(|debt| debt.change.position));
            for debt in self.debts.iter_mut().filter(|debt| is_applied(debt) && debt.status == DebtStatus::Owed) {
                debt.status = DebtStatus::AppliedWithOtherChanges;
            }
            self.paid.drain(..self.paid.len().saturating_sub(REMEMBERED_PAYMENTS));
        }
        self.rules_root = seen.rules_root;
        self.state = seen.state.or(self.state.take());
        self.has_resources = seen.has_resources;
        self.code = seen.code;
    }
}
