//! The rule that a plan may carry no change which an earlier environment is still owed.

use std::collections::BTreeSet;

use super::Gate;
use crate::domain::{
    decide::{PromotionFacts, promotion::is_own_debt},
    records::{AppliedCode, Debt, InventoryEntry, Obstacle, RootEntry, StuckChange},
};

/// A refusal names at most this many pairs of a change and a root.
const MAX_NAMED: usize = 100;

impl<'a> Gate<'a> {
    pub fn with_promotion(mut self, promotion: &'a PromotionFacts) -> Self {
        let repo = &self.pull.id.repo;
        let outdated =
            promotion.outdated.iter().filter(|root| self.subject.entries.get(&root.id).is_none_or(RootEntry::is_done));
        self.unfinished.extend(outdated.map(|root| (root, self.config.rules(repo, root))));
        self.owed = promotion.owed.iter().map(|entry| (entry, entry.rules(self.config))).collect();
        self.carried = Some(&promotion.carried);
        self
    }

    pub(super) fn promotion_obstacle(&self, entry: &RootEntry) -> Option<Obstacle> {
        let Some(carried) = self.carried?.get(&entry.root.id)? else { return Some(Obstacle::DebtsUnknown) };
        let rules = self.rules(entry);
        let first: BTreeSet<_> = self.prerequisites(entry).into_iter().collect();
        // A root that this one waits for anyway ends its debts when it is applied, and the start asks again.
        let earlier =
            self.owed.iter().filter(|(owed, theirs)| rules.comes_after(theirs) && !first.contains(&owed.root));
        let stuck = earlier.flat_map(|(owed, _)| {
            let debts =
                owed.owed().filter(|debt| carried.contains(&debt.change.position) && !self.has_passed(owed, debt));
            debts.map(|debt| StuckChange {
                change: debt.change.clone(),
                root: owed.root.clone(),
                has_failed: owed.code == AppliedCode::Failed,
            })
        });
        let stuck: Vec<_> = stuck.take(MAX_NAMED).collect();
        (!stuck.is_empty()).then_some(Obstacle::NotPromoted(stuck))
    }

    /// Whether the subject itself has taken the change through the root that it is owed to.
    fn has_passed(&self, owed: &InventoryEntry, debt: &Debt) -> bool {
        let own = self.subject.entries.get(&owed.root).filter(|own| own.matches_its_state());
        is_own_debt(self.subject, owed, debt)
            || own.is_some_and(|own| own.root.base.position >= Some(debt.change.position))
    }
}
