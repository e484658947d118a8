//! The apply gate. It is asked at `/apply`, and again when the apply starts.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    approval::{Ballot, Count, Evidence},
    docket::{Docket, Entry, Standing},
    names::{Branch, Login},
    plan::Plan,
    policy::{Policy, Rules},
    pull::{PullRequest, PullState},
    state::StateHome,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    Closed,
    Moved,
    WrongBase {
        base: Branch,
        default: Branch,
    },
    NotPlanned,
    StillPlanning,
    PlanFailed,
    PlanUsed,
    /// The plan was not on the pull request when the apply was asked for.
    NotShown,
    StateInCheckout,
    ChangesRequested(Vec<Login>),
    TooFewApprovals {
        needed: usize,
        count: Count,
    },
}

/// Proof that the gate opened, and on whose word.
#[derive(Clone, Debug, PartialEq)]
pub struct Clearance {
    pub approvers: Vec<Login>,
    pub rules: Rules,
}

pub struct Gate<'a> {
    pub policy: &'a Policy,
    pub docket: &'a Docket,
    /// As the forge has it now.
    pub pull: &'a PullRequest,
    pub evidence: &'a Evidence,
}

impl<'a> Gate<'a> {
    /// May the entry's plan be queued, for a command written at `asked_at` by the forge's clock?
    pub fn admit(&self, entry: &'a Entry, asked_at: Timestamp) -> Result<&'a Plan, Vec<Obstacle>> {
        let plan = current_plan(entry).map_err(|obstacle| self.of_the_pull().chain([obstacle]).collect::<Vec<_>>())?;
        let shown = entry.showing(plan.id).is_some_and(|showing| showing.at.as_second() <= asked_at.as_second());
        self.judge(entry, plan, (!shown).then_some(Obstacle::NotShown)).map(|_| plan)
    }

    /// May `plan` start now? It is the entry's own plan, or one made in its place when that went stale.
    pub fn clear(&self, entry: &Entry, plan: &Plan) -> Result<Clearance, Vec<Obstacle>> {
        let reviewed = current_plan(entry).map_err(|obstacle| vec![obstacle])?;
        let shown = entry.showing(reviewed.id).is_some() && (plan == reviewed || plan.has_same_changes(reviewed));
        self.judge(entry, plan, (!shown).then_some(Obstacle::NotShown))
    }

    fn judge(&self, entry: &Entry, plan: &Plan, found: Option<Obstacle>) -> Result<Clearance, Vec<Obstacle>> {
        let rules = self.policy.rules(&self.pull.id.repo, &entry.root);
        let pushers = self.docket.pushers_of(&plan.head);
        let ballot = Ballot { plan, showings: &entry.showings, author: &self.pull.author, pushers, rules: &rules };
        let count = ballot.count(self.evidence);
        let obstacles: Vec<_> = (self.of_the_pull())
            .chain(found)
            .chain((plan.state == StateHome::Checkout).then_some(Obstacle::StateInCheckout))
            .chain(of_the_approvals(&count, rules.approvals))
            .collect();
        if obstacles.is_empty() { Ok(Clearance { approvers: count.counted, rules }) } else { Err(obstacles) }
    }

    fn of_the_pull(&self) -> impl Iterator<Item = Obstacle> {
        let pull = self.pull;
        let outdated = match pull.state {
            PullState::Closed => Some(Obstacle::Closed),
            _ => (!self.docket.describes(pull)).then_some(Obstacle::Moved),
        };
        let wrong_base = (!self.policy.applies_into_base(pull))
            .then(|| Obstacle::WrongBase { base: pull.base.clone(), default: pull.default_branch.clone() });
        outdated.into_iter().chain(wrong_base)
    }
}

fn current_plan(entry: &Entry) -> Result<&Plan, Obstacle> {
    match &entry.standing {
        Standing::Planned(plan) => Ok(plan),
        Standing::Unplanned => Err(Obstacle::NotPlanned),
        Standing::Planning(_) => Err(Obstacle::StillPlanning),
        Standing::PlanFailed => Err(Obstacle::PlanFailed),
        Standing::Applying(_)
        | Standing::Applied
        | Standing::PartlyApplied
        | Standing::ApplyFailed
        | Standing::Interrupted(_) => Err(Obstacle::PlanUsed),
    }
}

fn of_the_approvals(count: &Count, needed: usize) -> impl Iterator<Item = Obstacle> {
    let objection =
        (needed > 0 && !count.objectors.is_empty()).then(|| Obstacle::ChangesRequested(count.objectors.clone()));
    let shortfall = (count.counted.len() < needed).then(|| Obstacle::TooFewApprovals { needed, count: count.clone() });
    objection.into_iter().chain(shortfall)
}

#[cfg(test)]
mod tests;
