//! The apply gate. It is asked at `/apply`, and again when the apply starts.

mod checks;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{
    approval::{Ballot, Count, Discount, Evidence},
    calendar::Closure,
    call::Call,
    checks::CheckName,
    docket::{Docket, Entry, Standing},
    environment::{Approver, Trigger},
    guards::{Alarm, Breach, extra_approvals},
    names::{Branch, Login, Neighbour},
    plan::Plan,
    policy::{Policy, Requirement},
    pull::{PullRequest, PullState},
    root::{Fate, Root, RootId},
    rules::{Rules, must_follow},
    state::StateHome,
    status::Stage,
};

/// The variants' names are the `reasons` of the audit trail.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Obstacle {
    Closed,
    Moved,
    WrongBase {
        base: Branch,
        default: Branch,
    },
    NotMerged(Trigger),
    NotPlanned,
    StillPlanning,
    PlanFailed,
    Deferred,
    PlanUsed,
    /// The plan was not on the pull request when the apply was asked for.
    NotShown,
    StateInCheckout,
    NoPlanFile,
    NotMergeable,
    /// The forge has not said in time whether the pull request can be merged.
    MergeabilityUnknown,
    /// The bot's token may not read the results of these required checks.
    ChecksHidden(Vec<String>),
    NotApprovedToPlan,
    ProtectedFromApi,
    /// A call of the API names a pull request, and other code than that one's.
    OtherCode,
    DestroyNotNamed,
    /// A deleted root's state may be that of this other root, whose own is not known yet.
    MayHaveMoved(RootId),
    Cycle(Vec<RootId>),
    OthersFirst(Vec<RootId>),
    OutsideWindow(Closure),
    /// A check that could stop the apply has no result for this plan.
    CheckUnfinished(CheckName),
    CheckBroken(CheckName),
    CheckFailed(CheckName),
    PolicyFailed {
        set: String,
        owners: Vec<Approver>,
        missing: usize,
    },
    Guard(Breach),
    ChangesRequested(Vec<Login>),
    TooFewApprovals {
        needed: usize,
        from: Vec<Approver>,
        count: Count,
        merged: bool,
        /// The guards that have raised `needed`.
        alarms: Vec<Alarm>,
    },
    /// `holder` holds `theirs`, and waits in turn for `ours`.
    Deadlock {
        holder: Neighbour,
        theirs: RootId,
        ours: RootId,
    },
}

/// How an apply is asked for.
#[derive(Clone, Copy, Debug)]
pub enum Asking {
    /// At a time by the forge's clock, and with or without `-d` or `-p`.
    Comment {
        at: Timestamp,
        by_name: bool,
    },
    Merge,
}

pub struct Gate<'a> {
    policy: &'a Policy,
    docket: &'a Docket,
    /// As the forge has it now.
    pull: &'a PullRequest,
    evidence: &'a Evidence,
    now: Timestamp,
    unsettled: Vec<(&'a Root, Rules)>,
}

impl<'a> Gate<'a> {
    pub fn new(
        policy: &'a Policy,
        docket: &'a Docket,
        pull: &'a PullRequest,
        evidence: &'a Evidence,
        now: Timestamp,
    ) -> Self {
        let unsettled = docket.entries.values().filter(|entry| !entry.is_settled());
        let unsettled = unsettled.map(|entry| (&entry.root, policy.rules(&pull.id.repo, &entry.root))).collect();
        Self { policy, docket, pull, evidence, now, unsettled }
    }

    /// What keeps the entry's plan out of the queue, beside its [`Self::prerequisites`].
    pub fn admit(&self, entry: &Entry, asking: Asking) -> Vec<Obstacle> {
        let plan = match current_plan(entry) {
            Ok(plan) => plan,
            Err(obstacles) => return self.of_the_pull().chain(obstacles).collect(),
        };
        let (shown_by, by_name, closure) = match asking {
            Asking::Comment { at, by_name } => (at, by_name, self.rules(entry).closure(self.now)),
            // A merge waits in the queue for its window. A call of the API does not.
            Asking::Merge => (Timestamp::MAX, false, self.call().and_then(|_| self.rules(entry).closure(self.now))),
        };
        let shown = entry.showing(plan.id).is_some_and(|showing| showing.at.as_second() <= shown_by.as_second());
        let found = [
            (!shown).then_some(Obstacle::NotShown),
            (entry.root.fate == Fate::Removed && !by_name).then_some(Obstacle::DestroyNotNamed),
            closure.map(Obstacle::OutsideWindow),
        ];
        self.judge(entry, plan, found).err().unwrap_or_default()
    }

    /// May `plan` start now? It is the entry's own plan, or one made in its place when that went stale.
    /// Returns whose approvals count.
    pub fn clear(&self, entry: &Entry, plan: &Plan) -> Result<Vec<Login>, Vec<Obstacle>> {
        let reviewed = current_plan(entry)?;
        let shown = entry.showing(reviewed.id).is_some() && (plan == reviewed || plan.has_same_changes(reviewed));
        let first: Vec<_> = self.prerequisites(entry).into_iter().cloned().collect();
        let found = [
            (!shown).then_some(Obstacle::NotShown),
            (!first.is_empty()).then_some(Obstacle::OthersFirst(first)),
            self.rules(entry).closure(self.now).map(Obstacle::OutsideWindow),
        ];
        self.judge(entry, plan, found)
    }

    /// The pull request's roots that are not applied yet, and must be before this one.
    pub fn prerequisites(&self, entry: &Entry) -> Vec<&'a RootId> {
        let rules = self.rules(entry);
        let earlier =
            self.unsettled.iter().filter(|(other, theirs)| must_follow((&entry.root, &rules), (other, theirs)));
        earlier.map(|(other, _)| &other.id).filter(|other| **other != entry.root.id).collect()
    }

    /// What is left to say against a plan once it is shown, whoever approves it.
    pub fn lasting_obstacle(&self, entry: &Entry, plan: &Plan) -> Option<Obstacle> {
        self.of_the_pull()
            .chain(self.of_the_plan(entry, plan))
            .chain(self.of_the_guards(entry, plan))
            .chain(self.possible_move(entry))
            .next()
    }

    pub fn of_the_approvals(&self, entry: &Entry, plan: &Plan) -> Result<Vec<Login>, Vec<Obstacle>> {
        let rules = self.rules(entry);
        let pushers = self.docket.pushers_of(&plan.head);
        let as_pusher = if self.pull.id.is_a_watch() { Discount::AskedToMend } else { Discount::Pusher };
        let ballot =
            Ballot { plan, showings: &entry.showings, author: &self.pull.author, pushers, as_pusher, rules: &rules };
        let alarms = self.alarms(entry, plan);
        let needed = rules.approvals + extra_approvals(&alarms);
        let count = match self.call() {
            None => ballot.count(self.evidence),
            Some(_) if rules.is_protected() => return Err(vec![Obstacle::ProtectedFromApi]),
            Some(_) if needed == 0 || (!self.is_reviewed() && needed == rules.approvals) => return Ok(Vec::new()),
            Some(_) if !self.is_reviewed() => Count::default(),
            // Nobody has seen a call's plan, so there can only be approvals of its code.
            Some(call) => {
                self.evidence.on_the_commit(call.speaks_for(self.pull).ok_or(vec![Obstacle::OtherCode])?, &rules)
            }
        };
        let objection =
            (needed > 0 && !count.objectors.is_empty()).then(|| Obstacle::ChangesRequested(count.objectors.clone()));
        let shortfall = (count.counted.len() < needed).then(|| Obstacle::TooFewApprovals {
            needed,
            from: rules.approvers().to_vec(),
            count: count.clone(),
            merged: self.pull.is_merged(),
            alarms,
        });
        let obstacles: Vec<_> = objection.into_iter().chain(shortfall).collect();
        if obstacles.is_empty() { Ok(count.counted) } else { Err(obstacles) }
    }

    fn rules(&self, entry: &Entry) -> Rules {
        entry.rules(self.policy, &self.pull.id.repo)
    }

    fn call(&self) -> Option<&Call> {
        self.docket.cover.call.as_ref()
    }

    fn is_reviewed(&self) -> bool {
        self.call().is_none_or(|call| call.pull.is_some())
    }

    fn judge(&self, entry: &Entry, plan: &Plan, found: [Option<Obstacle>; 3]) -> Result<Vec<Login>, Vec<Obstacle>> {
        let trigger = self.rules(entry).trigger();
        let approvals = self.of_the_approvals(entry, plan);
        let obstacles: Vec<_> = (self.of_the_pull())
            .chain((trigger != Trigger::Comment && !self.pull.is_merged()).then_some(Obstacle::NotMerged(trigger)))
            .chain(found.into_iter().flatten())
            .chain(self.of_merging(Stage::Apply).filter(|_| self.rules(entry).needs_mergeable))
            .chain(self.of_the_plan(entry, plan))
            .chain(self.of_the_guards(entry, plan))
            .chain(self.of_the_checks(entry, plan))
            .chain(self.possible_move(entry))
            .chain(approvals.clone().err().unwrap_or_default())
            .collect();
        if obstacles.is_empty() { approvals } else { Err(obstacles) }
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

    /// What `plan_requirements` have against planning the root.
    pub fn against_planning(&self, root: &Root) -> Option<Obstacle> {
        let rules = self.policy.rules(&self.pull.id.repo, root);
        let lacks_approval = rules.to_plan.contains(&Requirement::Approved)
            && self.is_reviewed()
            && !self.pull.id.is_a_watch()
            && self.evidence.on_the_commit(self.pull, &rules).counted.is_empty();
        lacks_approval
            .then_some(Obstacle::NotApprovedToPlan)
            .or(self.of_merging(Stage::Plan).filter(|_| rules.to_plan.contains(&Requirement::Mergeable)))
    }

    fn of_merging(&self, stage: Stage) -> Option<Obstacle> {
        if self.pull.is_merged() || !self.is_reviewed() {
            return None;
        }
        self.policy.statuses.merge_obstacle(stage, &self.evidence.mergeability)
    }

    fn of_the_plan(&self, entry: &Entry, plan: &Plan) -> Option<Obstacle> {
        let is_unbound = plan.digest.is_none() && self.rules(entry).is_protected();
        (plan.state == StateHome::Checkout)
            .then_some(Obstacle::StateInCheckout)
            .or(is_unbound.then_some(Obstacle::NoPlanFile))
    }

    fn possible_move(&self, entry: &Entry) -> Option<Obstacle> {
        let mut kept = self
            .docket
            .entries
            .values()
            .filter(|other| entry.root.fate == Fate::Removed && other.root.fate != Fate::Removed);
        let heir = kept.find(|other| other.root.state.is_none() || other.root.state == entry.root.state);
        heir.map(|other| Obstacle::MayHaveMoved(other.root.id.clone()))
    }
}

fn current_plan(entry: &Entry) -> Result<&Plan, Vec<Obstacle>> {
    Err(vec![match &entry.standing {
        Standing::Planned(plan) => return Ok(plan),
        Standing::Unplanned | Standing::Skipped | Standing::Moved | Standing::Unused => Obstacle::NotPlanned,
        Standing::Planning(_) => Obstacle::StillPlanning,
        Standing::PlanFailed => Obstacle::PlanFailed,
        Standing::InCycle(roots) => Obstacle::Cycle(roots.clone()),
        Standing::Deferred(_) => Obstacle::Deferred,
        Standing::Applying(_)
        | Standing::Applied
        | Standing::PartlyApplied
        | Standing::ApplyFailed
        | Standing::Interrupted(_) => Obstacle::PlanUsed,
    }])
}

#[cfg(test)]
mod tests;
