//! Promotion: a change reaches an environment with `after` only through the earlier ones, whoever carries it.

use std::collections::{BTreeMap, BTreeSet};

use crate::domain::{
    base::{BranchPosition, RepoPath},
    records::{Debt, InventoryEntry, MergeRecord, SubjectState},
    rules::ServerConfig,
    terraform::{Root, RootId},
};

/// What the gate needs to know of the inventory. The default says that nothing is owed.
#[derive(Clone, Debug, Default)]
pub struct PromotionFacts {
    /// The roots of earlier environments that are owed changes.
    pub owed: Vec<InventoryEntry>,
    /// For each root that is asked about, which of those changes its plan would bring to it. `None` if the inventory
    /// could not follow the default branch.
    pub carried: BTreeMap<RootId, Option<BTreeSet<BranchPosition>>>,
    /// The subject's roots that a recheck would plan. They are not done, whatever their entries say.
    pub outdated: Vec<Root>,
}

impl PromotionFacts {
    pub fn unknown_for(roots: &[&Root]) -> Self {
        Self { carried: roots.iter().map(|root| (root.id.clone(), None)).collect(), ..Self::default() }
    }
}

/// The `entries` that could keep one of the subject's `roots` from being applied.
pub fn owed_earlier(
    mut entries: Vec<InventoryEntry>,
    roots: &[&Root],
    subject: &SubjectState,
    config: &ServerConfig,
) -> Vec<InventoryEntry> {
    let rules = roots.iter().map(|root| config.rules(&subject.id.repo, root));
    let earlier: BTreeSet<_> = rules.flat_map(|rules| rules.after().to_vec()).collect();
    entries.retain(|entry| {
        let rules = entry.rules(config);
        earlier.iter().any(|name| rules.is_in(name))
            && entry.blocking_debts().any(|debt| !is_own_debt(subject, entry, debt))
    });
    entries
}

/// The subject's own change is ordered by its own roots, which know more than the inventory does.
pub(super) fn is_own_debt(subject: &SubjectState, entry: &InventoryEntry, debt: &Debt) -> bool {
    let is_own = (debt.change.pull.is_some() && debt.change.pull == subject.id.number.pull_number())
        || matches!(&subject.header.merge_record, MergeRecord::Recorded(commits) if commits.iter().any(|own| own.commit == debt.change.commit));
    is_own && subject.entries.contains_key(&entry.root)
}

/// The changes of `owed` that a root's tree has up to `position`, and that are not applied to that root yet. `own` is
/// the root's entry, and `reads` says whether one of its inputs is at or below a path.
///
/// The root's own debts would not be enough: a new or moved root, or one that starts to call a module, has none.
pub fn carried_changes(
    own: Option<&InventoryEntry>,
    position: BranchPosition,
    owed: &[InventoryEntry],
    reads: impl Fn(&RepoPath) -> bool,
) -> BTreeSet<BranchPosition> {
    let is_paid = |change: &BranchPosition| own.is_some_and(|own| own.paid.contains(change));
    let debts = owed.iter().flat_map(InventoryEntry::blocking_debts);
    let files: BTreeSet<_> =
        debts.flat_map(|debt| debt.files.iter().map(|path| (debt.change.position, path))).collect();
    let by_inputs =
        files.into_iter().filter(|(change, path)| !is_paid(change) && reads(path)).map(|(change, _)| change);
    let own_debts = own.into_iter().flat_map(|own| &own.debts).map(|debt| debt.change.position);
    own_debts.chain(by_inputs).filter(|change| *change <= position).collect()
}
