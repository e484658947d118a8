//! The rule that a plan may carry no change which an earlier environment is still owed.

use std::collections::BTreeSet;

use super::Gate;
use crate::domain::{
    decide::{PromotionFacts, promotion::is_own_debt},
    records::{
        AppliedCode, Debt, DebtStatus, InventoryEntry, Obstacle, RootEntry, RootStatus, StuckCause, StuckChange,
    },
    terraform::Plan,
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
        let rules = self.rules(entry);
        if rules.after().is_empty() {
            return None;
        }
        let Some(carried) = self.carried?.get(&entry.root.id)? else { return Some(Obstacle::DebtsUnknown) };
        let first: BTreeSet<_> = self.prerequisites(entry).into_iter().collect();
        // A root that this one waits for anyway ends its debts when it is applied, and the start asks again.
        let earlier =
            self.owed.iter().filter(|(owed, theirs)| rules.comes_after(theirs) && !first.contains(&owed.root));
        let stuck = earlier.flat_map(|(owed, _)| {
            let debts = owed
                .blocking_debts()
                .filter(|debt| carried.contains(&debt.change.position) && !self.has_passed(owed, debt));
            debts.map(|debt| StuckChange {
                change: debt.change.clone(),
                root: owed.root.clone(),
                cause: match (&owed.code, debt.status) {
                    (AppliedCode::Failed, _) => StuckCause::Failed,
                    (AppliedCode::Unmerged(pull), DebtStatus::AppliedWithOtherChanges) => {
                        StuckCause::UnmergedFix(*pull)
                    }
                    _ => StuckCause::NotApplied,
                },
            })
        });
        let stuck: Vec<_> = stuck.take(MAX_NAMED).collect();
        (!stuck.is_empty()).then_some(Obstacle::NotPromoted(stuck))
    }

    /// A root that was emptied with `-destroy` has nothing left to apply, but has not run the change either.
    pub(super) fn destroyed_earlier(&self, entry: &RootEntry, plan: &Plan) -> Option<Obstacle> {
        let rules = self.rules(entry);
        let destroyed =
            self.subject.entries.values().filter(|other| other.is_destroyed && other.status == RootStatus::Applied);
        let earlier: Vec<_> = destroyed
            .filter(|other| rules.comes_after(&self.rules(other)))
            .map(|other| other.root.id.clone())
            .collect();
        (!earlier.is_empty() && !plan.args.destroys_everything()).then_some(Obstacle::OthersFirst(earlier))
    }

    /// Whether the subject itself has taken the change through the root that it is owed to.
    fn has_passed(&self, owed: &InventoryEntry, debt: &Debt) -> bool {
        let own = self.subject.entries.get(&owed.root).filter(|own| own.matches_its_state() && !own.is_destroyed);
        is_own_debt(self.subject, owed, debt)
            || own.is_some_and(|own| own.root.base.position >= Some(debt.change.position))
    }
}
