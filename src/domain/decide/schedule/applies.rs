//! The queued applies of one subject, arranged so that finding a prerequisite does not look at all of them.

use super::RunWithRules;
use crate::domain::{records::Run, terraform::RootChange};

#[derive(Default)]
pub(super) struct Applies<'a> {
    /// Oldest first, as are the lists below.
    pub all: Vec<&'a RunWithRules<'a>>,
    /// The applies of one request that have the same environment and `execution_order_group`.
    tiers: Vec<Vec<&'a RunWithRules<'a>>>,
}

impl<'a> Applies<'a> {
    pub fn push(&mut self, apply: &'a RunWithRules<'a>) {
        let tier_of = |one: &'a RunWithRules<'a>| {
            (
                one.run.request.id,
                one.run.root.order,
                one.run.root.change == RootChange::Removed,
                one.rules.environment(),
            )
        };
        match self.tiers.iter_mut().rfind(|tier| tier_of(tier[0]) == tier_of(apply)) {
            Some(tier) => tier.push(apply),
            None => self.tiers.push(vec![apply]),
        }
        self.all.push(apply);
    }

    /// The newest apply that `candidate` must follow.
    pub fn last_prerequisite(&self, candidate: &RunWithRules<'_>) -> Option<&'a Run> {
        let root = &candidate.run.root;
        let has_layers = !root.below.is_empty() || root.change == RootChange::Removed;
        let may_precede = |other: &RunWithRules<'_>| {
            has_layers
                || root.order > other.run.root.order
                || candidate.rules.comes_after(&other.rules)
                || (candidate.rules.is_protected() && !other.rules.is_protected())
        };
        let last_in = |tier: &Vec<&'a RunWithRules<'a>>| {
            let older = &tier[..tier.partition_point(|other| other.run.id < candidate.run.id)];
            older.iter().rfind(|other| candidate.follows(other)).map(|other| other.run)
        };
        self.tiers.iter().filter(|tier| may_precede(tier[0])).filter_map(last_in).max_by_key(|run| run.id)
    }
}
