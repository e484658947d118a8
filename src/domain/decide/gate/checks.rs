//! The obstacles that checks, policy sets and guards put in a plan's way.

use crate::domain::{
    decide::Gate,
    records::{Obstacle, RootEntry},
    rules::{BuiltInTool, Check, CheckMode, CheckTool, CheckVerdict, Guard, GuardAction, TriggeredGuard},
    terraform::Plan,
};

impl Gate<'_> {
    pub fn triggered_guards(&self, entry: &RootEntry, plan: &Plan) -> Vec<TriggeredGuard> {
        self.rules(entry).guards().iter().filter_map(|guard| guard.check(plan, entry.cost())).collect()
    }

    pub(super) fn guard_obstacles(&self, entry: &RootEntry, plan: &Plan) -> impl Iterator<Item = Obstacle> + use<> {
        let refusing =
            self.triggered_guards(entry, plan).into_iter().filter(|guard| guard.action == GuardAction::Refuse);
        refusing.map(|guard| Obstacle::Guard(guard.violation))
    }

    /// A replan has the same changes as the stale plan that it replaces, so that plan's check results count for it.
    pub fn failed_check_obstacles(&self, entry: &RootEntry, plan: &Plan) -> Vec<Obstacle> {
        let checks = self.config.checks(&self.pull.id.repo, &entry.root);
        checks.iter().filter_map(|check| self.failed_check_obstacle(check, entry, Some(plan))).collect()
    }

    pub fn failed_check_obstacle(&self, check: &Check, entry: &RootEntry, plan: Option<&Plan>) -> Option<Obstacle> {
        let rules = self.rules(entry);
        let is_needed = matches!(check.tool, CheckTool::BuiltIn(BuiltInTool::Infracost))
            && rules.guards().iter().any(Guard::needs_cost);
        if !check.applies_to(&entry.root, plan) || !(check.mode == CheckMode::Block || is_needed) {
            return None;
        }
        let name = check.name.clone();
        let summary = entry.check_summary(check).filter(|summary| summary.mode == check.mode);
        match (summary.map(|summary| &summary.verdict), check.policy_set().zip(plan)) {
            (None, _) => Some(Obstacle::CheckUnfinished(name)),
            (Some(CheckVerdict::Passed), _) => None,
            (Some(CheckVerdict::Broken), _) => Some(Obstacle::CheckBroken(name)),
            (Some(CheckVerdict::Failed(_)), None) => Some(Obstacle::CheckFailed(name)),
            (Some(CheckVerdict::Failed(items)), Some((set, plan))) => {
                let waivers = set.waived_by(&self.subject.header.waivers, &entry.root.id, plan, rules.covers, items);
                let missing = set.waivers_needed.saturating_sub(waivers.len());
                (missing > 0).then(|| Obstacle::PolicyFailed {
                    set: set.name.clone(),
                    owners: set.owners(self.config, &self.pull.id.repo),
                    missing,
                })
            }
        }
    }
}
