//! What checks, policies and guards have against a plan.

use super::{Gate, Obstacle};
use crate::domain::{
    checks::{BuiltIn, Check, Mark, Mode, Tool},
    docket::Entry,
    guards::{Alarm, Guard, Sanction},
    plan::Plan,
};

impl Gate<'_> {
    pub fn alarms(&self, entry: &Entry, plan: &Plan) -> Vec<Alarm> {
        self.rules(entry).guards().iter().filter_map(|guard| guard.alarm(plan, entry.cost())).collect()
    }

    pub(super) fn of_the_guards(&self, entry: &Entry, plan: &Plan) -> impl Iterator<Item = Obstacle> + use<> {
        let refusing = self.alarms(entry, plan).into_iter().filter(|alarm| alarm.sanction == Sanction::Refuse);
        refusing.map(|alarm| Obstacle::Guard(alarm.breach))
    }

    /// A plan that stands in for a stale one has the same changes, and so that one's results.
    pub fn of_the_checks(&self, entry: &Entry, plan: &Plan) -> Vec<Obstacle> {
        let checks = self.policy.checks(&self.pull.id.repo, &entry.root);
        checks.iter().filter_map(|check| self.of_the_check(check, entry, Some(plan))).collect()
    }

    pub fn of_the_check(&self, check: &Check, entry: &Entry, plan: Option<&Plan>) -> Option<Obstacle> {
        let rules = self.rules(entry);
        let is_needed =
            matches!(check.tool, Tool::BuiltIn(BuiltIn::Infracost)) && rules.guards().iter().any(Guard::needs_a_price);
        if !check.applies_to(&entry.root, plan) || !(check.mode == Mode::Block || is_needed) {
            return None;
        }
        let name = check.name.clone();
        let grade = entry.grade(check).filter(|grade| grade.mode == check.mode);
        match (grade.map(|grade| &grade.mark), check.policy_set().zip(plan)) {
            (None, _) => Some(Obstacle::CheckUnfinished(name)),
            (Some(Mark::Passed), _) => None,
            (Some(Mark::Broken), _) => Some(Obstacle::CheckBroken(name)),
            (Some(Mark::Failed(_)), None) => Some(Obstacle::CheckFailed(name)),
            (Some(Mark::Failed(items)), Some((set, plan))) => {
                let waivers = set.waived_by(&self.docket.cover.waivers, &entry.root.id, plan, rules.covers, items);
                let missing = set.waivers_needed.saturating_sub(waivers.len());
                (missing > 0).then(|| Obstacle::PolicyFailed {
                    set: set.name.clone(),
                    owners: set.owners(&self.pull.id.repo),
                    missing,
                })
            }
        }
    }
}
