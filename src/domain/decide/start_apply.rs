//! The start of an apply that has reached the front of its queue: the last question to the gate, or a halt.

use super::{PlanFailure, PromotionFacts, Retry, SubjectTx};
use crate::domain::{
    base::{BranchPosition, Login, PlanId},
    command::ApplyMode,
    pull::{PullRequest, ReviewFacts},
    records::{
        AuditEvent, BeforeApply, Claim, Effect, Hold, HoldState, InventoryChange, Job, Lease, NotStarted, Obstacle,
        RequestEnd, RootEntry, RootLine, RootStatus, Run, RunState, Staleness, StandingRequest, Withdrawal,
    },
    terraform::{NewPlan, Plan, PlanDiff, Root},
};

/// A plan made during an apply's attempt, because the plan that `/apply` named was stale.
#[derive(Clone, Debug, PartialEq)]
pub struct Replan {
    pub stale: Staleness,
    pub made: NewPlan,
    pub difference: PlanDiff,
}

impl Replan {
    /// Whether the new plan has the changes of the `requested` plan of `root`, under the same rules.
    pub fn repeats(&self, root: &Root, requested: &Plan) -> bool {
        let made = &self.made;
        made.plan.has_same_changes(requested)
            && made.root.protected_alias == root.protected_alias
            && made.root.finding() == root.finding()
    }

    /// The new plan may go on to the gate unseen only if it has the changes of the `requested` plan, under the same
    /// rules. Otherwise the apply stops, and the new plan is shown.
    pub fn check_replaces(self, root: &Root, requested: &Plan) -> Result<Self, Halt> {
        if self.repeats(root, requested) { Ok(self) } else { Err(Halt::Replanned(Box::new(self))) }
    }
}

/// What a worker has found out just before an apply.
pub struct StartFacts {
    /// The pull request as the forge has it now.
    pub pull: PullRequest,
    pub review_facts: ReviewFacts,
    pub promotion: PromotionFacts,
    /// How much of the default branch the plan has been found fresh against.
    pub position: Option<BranchPosition>,
    pub replan: Option<Replan>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum StartDecision {
    Go,
    Halted,
}

/// Why an attempt ends before the apply starts.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    Retry(Retry),
    Refused(Vec<Obstacle>),
    NotStarted(NotStarted),
    /// The replan is shown in place of the stale plan, and needs a review.
    Replanned(Box<Replan>),
    ReplanFailed(PlanFailure),
}

/// What an apply has left its root with, once it has left the queue.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum AttemptResult {
    Done,
    /// The gate has refused, or the root has a new plan.
    Stopped,
    Failed,
}

impl From<NotStarted> for Halt {
    fn from(not_started: NotStarted) -> Self {
        Self::NotStarted(not_started)
    }
}

impl SubjectTx {
    /// Asks the gate for the last time, and marks the plan as used. The engine may start only once a `Go` is stored.
    pub fn begin_apply(&mut self, claim: &Claim, facts: &StartFacts) -> StartDecision {
        let StartFacts { pull, review_facts, promotion, position, replan } = facts;
        let replan = replan.as_ref();
        self.queue_tx.record_deploy_freezes(&pull.id.repo, review_facts.freezes.as_deref());
        let (lease, requested) =
            match (self.queue_tx.queue.claimed_run(claim).map(|run| &run.run_state), &claim.run.job) {
                (Some(RunState::Working(lease)), Job::Apply(requested)) => (lease.clone(), &**requested),
                // The start is already stored, but the worker lost the database's answer and asks again.
                (Some(RunState::Applying { .. }), _) => return StartDecision::Go,
                _ => {
                    self.queue_tx.end_attempt(claim);
                    return StartDecision::Halted;
                }
            };
        let plan = replan.map_or(requested, |replan| &replan.made.plan);
        let entry = self
            .subject
            .entries
            .get(&claim.run.root.id)
            .filter(|entry| entry.plan().is_some_and(|own| own.is_same_plan(requested)));
        let verdict = entry.map_or(Err(vec![Obstacle::NotPlanned]), |entry| {
            self.gate(pull, review_facts).with_promotion(promotion).for_run(&claim.run).check_start(entry, plan)
        });
        let queue = &self.queue_tx.queue;
        // A reopened pull request may have taken its hold again during this attempt.
        let must_wait = queue.stop.is_some() || queue.blocking_hold(&claim.run).is_some();
        let halt = match verdict {
            Ok(_) if must_wait => Halt::Retry(Retry::Now),
            Ok(approved_by) => {
                if let Some(replan) = replan {
                    self.record_plan(&replan.made);
                }
                self.mark_plan_used(&claim.run, lease, requested.id, plan, approved_by);
                self.change_inventory(&claim.run.root.id, InventoryChange::ApplyStarted(claim.run.id, *position));
                self.keep_readers_affected(&claim.run.root);
                return StartDecision::Go;
            }
            // The window has closed during the attempt, so the apply waits in the queue for the next window.
            Err(obstacles) if matches!(obstacles[..], [Obstacle::OutsideWindow(_)]) => Halt::Retry(Retry::Now),
            Err(obstacles) => match replan {
                Some(replan) if self.subject.is_current_for(pull) && !Obstacle::are_only_about_order(&obstacles) => {
                    Halt::Replanned(Box::new(replan.clone()))
                }
                _ => Halt::Refused(obstacles),
            },
        };
        self.record_review_facts(review_facts);
        self.halt_apply(claim, &halt);
        StartDecision::Halted
    }

    fn mark_plan_used(&mut self, run: &Run, lease: Lease, reviewed_plan: PlanId, plan: &Plan, approved_by: Vec<Login>) {
        self.queue_tx.emit(Effect::UsePlan { plan: plan.id, run: run.id });
        let before = BeforeApply {
            hold: run.state_key().and_then(|state| self.queue_tx.queue.holds.get(state)).cloned(),
            applied: self.subject.entries.get(&run.root.id).and_then(|entry| entry.applied.clone()),
        };
        let applying = RunState::Applying {
            lease,
            plan: Box::new(plan.clone()),
            interrupt: false,
            before: Some(Box::new(before)),
        };
        // The hold comes from the queue's copy of the run, which knows of a merge since the claim.
        let hold = self
            .queue_tx
            .set_run_state(run.id, applying, RootLine::Running)
            .and_then(|run| Hold::for_run(run, HoldState::Applied));
        if let Some(hold) = hold {
            self.queue_tx.queue.holds.insert(hold.state.clone(), hold);
        }
        if let Some(entry) = self.subject.entries.get_mut(&run.root.id) {
            entry.status = RootStatus::Applying(run.id);
            entry.applied = Some(plan.source.clone());
            entry.root.source = plan.source.clone();
        }
        let emergency = run.request.mode.emergency().map(str::to_owned);
        let event = AuditEvent::ApplyStarted { run: run.id, plan: plan.into(), reviewed_plan, approved_by, emergency };
        self.queue_tx.audit(run.subject(), &run.root, run.request.by.as_ref(), event);
    }

    /// Ends an attempt in which the apply did not start.
    pub fn halt_apply(&mut self, claim: &Claim, halt: &Halt) {
        let root = &claim.run.root.id;
        let line = match halt {
            Halt::Retry(retry) => return self.queue_tx.requeue(claim, retry.clone()),
            _ if !self.queue_tx.end_attempt(claim) => return,
            Halt::Refused(obstacles) => {
                // Each of these can be news that a lost webhook has kept from the subject.
                let is_news = |obstacle: &Obstacle| {
                    matches!(obstacle, Obstacle::PullChanged | Obstacle::Closed | Obstacle::OthersFirst(_))
                };
                if obstacles.iter().any(is_news) {
                    self.request_resync();
                }
                self.note_refused_start(&claim.run, obstacles);
                let waits = claim.run.request.mode == ApplyMode::WhenReady
                    && obstacles.iter().all(Obstacle::is_worth_waiting_for);
                if waits { RootLine::NotYet(obstacles.clone()) } else { RootLine::Refused(obstacles.clone()) }
            }
            Halt::NotStarted(not_started) => {
                if matches!(not_started, NotStarted::Artifact { .. }) {
                    self.set_status(root, RootStatus::Unplanned);
                }
                RootLine::NotStarted(not_started.clone())
            }
            Halt::Replanned(replan) => {
                let Replan { stale, made, difference } = (**replan).clone();
                self.remove_from_rounds(&[root].into(), &Withdrawal::Replaced);
                self.mark_old_rounds_outdated();
                if let Some(entry) = self.subject.entries.get_mut(root) {
                    entry.awaits_follow_up &= stale == Staleness::LayerChanged;
                    let has_expired = |request: &StandingRequest| request.has_expired(entry.plan(), self.queue_tx.now);
                    if entry.standing_request().is_some_and(has_expired) {
                        self.end_standing_requests(RequestEnd::Expired, None);
                    }
                }
                let shown = self.accept_plan(&claim.run, &made);
                shown.map_or(RootLine::Moved, |shown| RootLine::Replanned { stale, difference, shown })
            }
            Halt::ReplanFailed(failure) => {
                self.set_status(root, RootStatus::PlanFailed);
                RootLine::PlanFailed { text: failure.text().to_owned() }
            }
        };
        self.queue_tx.report_not_started(&claim.run, line);
        let result = match halt {
            Halt::NotStarted(_) | Halt::ReplanFailed(_) => AttemptResult::Failed,
            _ if self.subject.entries.get(root).is_some_and(RootEntry::is_done) => AttemptResult::Done,
            _ => AttemptResult::Stopped,
        };
        self.continue_after_apply(&claim.run, result);
    }

    pub(super) fn continue_after_apply(&mut self, run: &Run, result: AttemptResult) {
        if result == AttemptResult::Done {
            self.plan_deferred();
            self.forget_fulfilled_requests();
            self.resync_if_work_is_due();
            self.rescan_if_done(&run.root.id);
        } else {
            self.queue_tx.withdraw_dependents(std::slice::from_ref(run));
        }
        if result == AttemptResult::Failed {
            self.end_after_failure(&run.root.id, Some(run));
        }
        self.queue_post_hooks(run);
        self.start_recheck_if_due();
    }
}
