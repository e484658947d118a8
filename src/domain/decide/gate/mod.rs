//! The gate, which decides whether a plan may be applied. It is asked at `/apply`, and again when the apply starts.
//!
//! A new rule is a variant of `records::Obstacle` and a method that `Gate::check_common` calls. The compiler then
//! points to `render/`, where each obstacle is worded.

mod approvals;
mod checks;
mod mergeable;
mod promotion;
mod requests;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::count_commit_approvals;
use crate::domain::{
    base::{BranchPosition, Login, Stage},
    pull::{PullRequest, PullState, ReviewFacts},
    records::{InventoryEntry, Obstacle, RootEntry, RootStatus, Run, SubjectState},
    rules::{ApplyTrigger, ClosedPeriod, Rules, ServerConfig, must_follow},
    terraform::{Plan, PlanFile, ReportedState, Requirement, Root, RootChange, RootId, StateFinding, StateLocation},
};

/// How an apply is asked for.
#[derive(Clone, Copy, Debug)]
pub enum ApplyOrigin {
    /// A comment written `at` this time by the forge's clock. `by_name` is true if `-d` or `-p` named the root.
    Comment {
        at: Timestamp,
        by_name: bool,
    },
    Automatic,
}

pub struct Gate<'a> {
    config: &'a ServerConfig,
    subject: &'a SubjectState,
    /// The pull request as the forge has it now. For another kind of subject, this only describes the code.
    pull: &'a PullRequest,
    review_facts: &'a ReviewFacts,
    now: Timestamp,
    unfinished: Vec<(&'a Root, Rules)>,
    owed: Vec<(&'a InventoryEntry, Rules)>,
    carried: Option<&'a BTreeMap<RootId, Option<BTreeSet<BranchPosition>>>>,
    /// Who has declared an emergency, if the apply is one.
    emergency_by: Option<&'a Login>,
    /// The queued apply, if the gate is asked about its start.
    run: Option<&'a Run>,
}

impl<'a> Gate<'a> {
    pub fn new(
        config: &'a ServerConfig,
        subject: &'a SubjectState,
        pull: &'a PullRequest,
        review_facts: &'a ReviewFacts,
        now: Timestamp,
    ) -> Self {
        let unfinished = subject.entries.values().filter(|entry| !entry.is_done());
        let unfinished = unfinished.map(|entry| (&entry.root, config.rules(&pull.id.repo, &entry.root))).collect();
        Self {
            config,
            subject,
            pull,
            review_facts,
            now,
            unfinished,
            owed: Vec::new(),
            carried: None,
            emergency_by: None,
            run: None,
        }
    }

    /// The obstacles to queueing an apply of the entry's plan. The caller checks the [`Self::prerequisites`].
    pub fn check_request(&self, entry: &RootEntry, origin: ApplyOrigin) -> Vec<Obstacle> {
        let plan = match current_plan(entry) {
            Ok(plan) => plan,
            Err(obstacles) => return self.pull_obstacles().chain(obstacles).collect(),
        };
        let plan = &*self.with_approved_files(entry, plan);
        let (shown_by, by_name, closed) = match origin {
            ApplyOrigin::Comment { at, by_name } => (at, by_name, self.closed_period(entry)),
            ApplyOrigin::Automatic if self.subject.kind().has_standing_requests() => (Timestamp::MAX, false, None),
            ApplyOrigin::Automatic => (Timestamp::MAX, false, self.closed_period(entry)),
        };
        let shown = entry.first_shown(plan.id).is_some_and(|shown| shown.at.as_second() <= shown_by.as_second());
        let found = [
            (!shown).then_some(Obstacle::NotShown),
            if by_name { None } else { name_obstacle(&entry.root) },
            match origin {
                ApplyOrigin::Automatic if closed.is_none() => self.trigger_obstacle(entry),
                _ => closed.map(Obstacle::OutsideWindow),
            },
        ];
        self.check_common(entry, plan, found).err().unwrap_or_default()
    }

    /// Decides whether `plan` may start now, and returns the people whose approvals count. `plan` is the entry's own
    /// plan, or the replan that replaces it.
    pub fn check_start(&self, entry: &RootEntry, plan: &Plan) -> Result<Vec<Login>, Vec<Obstacle>> {
        let reviewed = current_plan(entry)?;
        let shown = entry.first_shown(reviewed.id).is_some()
            && (plan.is_same_plan(reviewed) || plan.has_same_changes(reviewed));
        let first: Vec<_> = self.prerequisites(entry).into_iter().cloned().collect();
        let found = [
            (!shown).then_some(Obstacle::NotShown),
            (!first.is_empty()).then_some(Obstacle::OthersFirst(first)),
            self.closed_period(entry).map(Obstacle::OutsideWindow),
        ];
        self.check_common(entry, plan, found)
    }

    /// The subject's roots that must be applied before the entry's root, and are not applied yet.
    pub fn prerequisites(&self, entry: &RootEntry) -> Vec<&'a RootId> {
        let rules = self.rules(entry);
        let earlier =
            self.unfinished.iter().filter(|(other, theirs)| must_follow((&entry.root, &rules), (other, theirs)));
        earlier.map(|(other, _)| &other.id).filter(|other| **other != entry.root.id).collect()
    }

    /// The first obstacle that no approval can remove, for the plan's comment to name.
    pub fn obstacle_despite_approval(&self, entry: &RootEntry, plan: &Plan) -> Option<Obstacle> {
        self.pull_obstacles()
            .chain(self.plan_file_obstacle(entry, plan))
            .chain(self.guard_obstacles(entry, plan))
            .chain(self.possible_move(entry))
            .next()
    }

    fn rules(&self, entry: &RootEntry) -> Rules {
        let rules = entry.rules(self.config, &self.pull.id.repo);
        if self.is_in_emergency() { rules.in_emergency() } else { rules }
    }

    fn closed_period(&self, entry: &RootEntry) -> Option<ClosedPeriod> {
        self.rules(entry).closed_period(self.now, self.review_facts.freezes.as_deref().unwrap_or_default())
    }

    /// Whether the subject has a pull request on the forge, with reviews and a mergeability.
    fn is_reviewed(&self) -> bool {
        self.subject.kind().reviewed_pull(self.pull).is_some()
    }

    /// The rules that hold both at `/apply` and at the start. `found` are the obstacles that the caller has found.
    fn check_common(
        &self,
        entry: &RootEntry,
        plan: &Plan,
        found: [Option<Obstacle>; 3],
    ) -> Result<Vec<Login>, Vec<Obstacle>> {
        let rules = self.rules(entry);
        let mut obstacles: Vec<_> = self.pull_obstacles().collect();
        if rules.trigger() != ApplyTrigger::Comment && !self.pull.is_merged() {
            obstacles.push(Obstacle::NotMerged(rules.trigger()));
        }
        obstacles.extend(found.into_iter().flatten());
        obstacles.extend(self.emergency_obstacle(&rules).into_iter().chain(self.queued_request_obstacle(entry)));
        if rules.needs_mergeable {
            obstacles.extend(self.mergeable_obstacle(Stage::Apply));
        }
        obstacles.extend(self.plan_file_obstacle(entry, plan));
        obstacles.extend(self.guard_obstacles(entry, plan));
        obstacles.extend(self.failed_check_obstacles(entry, plan));
        obstacles.extend(self.possible_move(entry));
        obstacles.extend(self.promotion_obstacle(entry));
        obstacles.extend(self.destroyed_earlier(entry, plan));
        let approvals = self.check_approvals(entry, plan);
        obstacles.extend(approvals.clone().err().unwrap_or_default());
        if obstacles.is_empty() { approvals } else { Err(obstacles) }
    }

    fn pull_obstacles(&self) -> impl Iterator<Item = Obstacle> {
        let pull = self.pull;
        let outdated = outdated_obstacle(self.subject, pull);
        let wrong_base = (!self.config.applies_into_base(pull))
            .then(|| Obstacle::WrongBase { base: pull.base.clone(), default: pull.default_branch.clone() });
        outdated.into_iter().chain(wrong_base)
    }

    /// The obstacle that `plan_requirements` put in the way of planning the root, if there is one.
    pub fn plan_obstacle_for(&self, root: &Root) -> Option<Obstacle> {
        let rules = self.config.rules(&self.pull.id.repo, root);
        let lacks_approval = rules.to_plan.contains(&Requirement::Approved)
            && self.is_reviewed()
            && count_commit_approvals(self.review_facts, self.pull, &rules).counted.is_empty();
        if lacks_approval {
            Some(Obstacle::NotApprovedToPlan)
        } else if rules.to_plan.contains(&Requirement::Mergeable) {
            self.mergeable_obstacle(Stage::Plan)
        } else {
            None
        }
    }

    fn mergeable_obstacle(&self, stage: Stage) -> Option<Obstacle> {
        if self.pull.is_merged() || !self.is_reviewed() {
            return None;
        }
        mergeable::obstacle(&self.config.statuses, stage, &self.review_facts.mergeability)
    }

    fn plan_file_obstacle(&self, entry: &RootEntry, plan: &Plan) -> Option<Obstacle> {
        let is_unbound = plan.file == PlanFile::Absent && self.rules(entry).is_protected();
        (plan.state == StateLocation::Checkout)
            .then_some(Obstacle::StateInCheckout)
            .or(is_unbound.then_some(Obstacle::NoPlanFile))
    }

    fn possible_move(&self, entry: &RootEntry) -> Option<Obstacle> {
        if let Some(StateFinding::MayHaveMovedTo(other)) = entry.root.finding() {
            return Some(Obstacle::MayHaveMoved(other.clone()));
        }
        if entry.root.change != RootChange::Removed {
            return None;
        }
        let mut kept = self.subject.entries.values().filter(|other| other.root.change != RootChange::Removed);
        let successor = kept.find(|other| other.root.state.is_none() || other.root.state == entry.root.state);
        successor.map(|other| Obstacle::MayHaveMoved(other.root.id.clone()))
    }
}

/// Why the subject's plans are no longer those of `pull`, which is the pull request as the forge has it now.
pub fn outdated_obstacle(subject: &SubjectState, pull: &PullRequest) -> Option<Obstacle> {
    match pull.state {
        PullState::Closed => Some(Obstacle::Closed),
        _ => (!subject.is_current_for(pull)).then_some(Obstacle::PullChanged),
    }
}

/// Why the root's plan is applied only by a command that names the root, if it is.
pub(super) fn name_obstacle(root: &Root) -> Option<Obstacle> {
    match &root.reported {
        _ if root.change == RootChange::Removed => Some(Obstacle::DestroyNotNamed),
        Some(ReportedState { finding: Some(StateFinding::ResourcesAreAt(former)), address, .. }) => {
            Some(Obstacle::NewStateNotNamed { former: former.clone(), present: address.clone() })
        }
        _ => None,
    }
}

pub(super) fn ids_that_must_be_named<'a>(roots: impl Iterator<Item = &'a Root>) -> Vec<RootId> {
    roots.filter(|root| name_obstacle(root).is_some()).map(|root| root.id.clone()).collect()
}

fn current_plan(entry: &RootEntry) -> Result<&Plan, Vec<Obstacle>> {
    Err(vec![match &entry.status {
        RootStatus::Planned(plan) => return Ok(plan),
        RootStatus::Unplanned | RootStatus::Skipped | RootStatus::Moved | RootStatus::Unused => Obstacle::NotPlanned,
        RootStatus::Planning(_) => Obstacle::StillPlanning,
        RootStatus::PlanFailed => Obstacle::PlanFailed,
        RootStatus::InCycle(roots) => Obstacle::Cycle(roots.clone()),
        RootStatus::Deferred(_) => Obstacle::Deferred,
        RootStatus::Applying(_)
        | RootStatus::Applied
        | RootStatus::PartlyApplied
        | RootStatus::ApplyFailed
        | RootStatus::Interrupted(_) => Obstacle::PlanUsed,
    }])
}

#[cfg(test)]
mod tests;
