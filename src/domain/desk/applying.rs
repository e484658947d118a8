//! An apply's turn, from the front of the queue to its result.

use super::{Desk, PlanFailure};
use crate::domain::{
    approval::Evidence,
    audit::Deed,
    board::{Effect, Retry},
    docket::{Entry, Standing},
    freshness::Staleness,
    gate::Obstacle,
    holds::{Grip, Hold},
    ids::PlanId,
    names::Login,
    plan::{Difference, MadePlan, Plan},
    pull::PullRequest,
    queue::{BeforeApply, Claim, Job, Lease, Pause, Phase, Run},
    report::{Line, Setback, Withdrawal},
    root::Root,
    state::StateKey,
};

/// A plan made within an apply's turn, because the one that `/apply` named was stale.
#[derive(Clone, Debug, PartialEq)]
pub struct Renewal {
    pub stale: Staleness,
    pub made: MadePlan,
    pub difference: Difference,
}

impl Renewal {
    /// Whether the gate may be asked about it without its being shown: the same changes, under the same rules.
    pub fn may_stand_in_for(&self, root: &Root, named: &Plan) -> bool {
        self.made.plan.has_same_changes(named) && self.made.root.twin == root.twin
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    Go,
    Halted,
}

/// Why a turn ends before the apply starts.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    Again(Retry),
    Refused(Vec<Obstacle>),
    SetBack(Setback),
    /// The new plan is shown in place of the stale one.
    Renewed(Box<Renewal>),
    RenewalFailed(PlanFailure),
}

impl From<Setback> for Halt {
    fn from(setback: Setback) -> Self {
        Self::SetBack(setback)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ApplyOutcome {
    pub ending: Ending,
    pub text: String,
    /// The backend did not take the state, and it is stored under this plan's number.
    pub rescued: Option<PlanId>,
}

/// The variants' names are the `result` of the audit trail.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Ending {
    Succeeded,
    Failed,
    /// The engine would not begin, because someone else has written the state.
    Stale,
    /// The engine would not begin, because someone else has the state's lock.
    Locked,
    /// Nobody saw it end.
    Interrupted,
}

impl Desk {
    /// Asks the gate for the last time and uses the plan up. The engine may start only once a `Go` is stored.
    pub fn begin_apply(
        &mut self,
        claim: &Claim,
        pull: &PullRequest,
        evidence: &Evidence,
        renewal: Option<&Renewal>,
    ) -> Start {
        let (lease, named) = match (self.board.queue.held_by(claim).map(|run| &run.phase), &claim.run.job) {
            (Some(Phase::Working(lease)), Job::Apply(named)) => (lease.clone(), &**named),
            // The worker did not hear that this was stored, and asks again.
            (Some(Phase::Applying { .. }), _) => return Start::Go,
            _ => {
                self.board.end_turn(claim);
                return Start::Halted;
            }
        };
        let plan = renewal.map_or(named, |renewal| &renewal.made.plan);
        let entry = self.docket.entries.get(&claim.run.root.id).filter(|entry| entry.plan() == Some(named));
        let verdict =
            entry.map_or(Err(vec![Obstacle::NotPlanned]), |entry| self.gate(pull, evidence).clear(entry, plan));
        let renewed =
            renewal.filter(|_| self.docket.describes(pull)).map(|renewal| Halt::Renewed(Box::new(renewal.clone())));
        let halt = match verdict {
            Ok(_) if self.board.queue.stop.is_some() => Halt::Again(Retry::Now),
            Ok(approved_by) => {
                if let Some(renewal) = renewal {
                    self.record(&renewal.made);
                }
                self.use_up(&claim.run, lease, named.id, plan, approved_by);
                return Start::Go;
            }
            // The window has closed during the turn.
            Err(obstacles) if matches!(obstacles[..], [Obstacle::OutsideWindow(_)]) => Halt::Again(Retry::Now),
            Err(obstacles) => renewed.unwrap_or(Halt::Refused(obstacles)),
        };
        self.halt_apply(claim, &halt);
        Start::Halted
    }

    fn use_up(&mut self, run: &Run, lease: Lease, reviewed_plan: PlanId, plan: &Plan, approved_by: Vec<Login>) {
        self.board.emit(Effect::UsePlan { plan: plan.id, run: run.id });
        let before = BeforeApply {
            hold: run.state().and_then(|state| self.board.queue.holds.get(state)).cloned(),
            applied: self.docket.entries.get(&run.root.id).and_then(|entry| entry.applied.clone()),
        };
        let applying =
            Phase::Applying { lease, plan: Box::new(plan.clone()), interrupt: false, before: Some(Box::new(before)) };
        // From the queue's copy of the run, which knows of a merge since the claim.
        let hold =
            self.board.move_to(run.id, applying, Line::Running).and_then(|run| Hold::for_run(run, Grip::Applied));
        self.board.queue.holds.extend(hold.map(|hold| (hold.state.clone(), hold)));
        if let Some(entry) = self.docket.entries.get_mut(&run.root.id) {
            entry.standing = Standing::Applying(run.id);
            (entry.applied, entry.root.source) = (Some(plan.source.clone()), plan.source.clone());
        }
        let deed = Deed::ApplyStarted { run: run.id, plan: plan.into(), reviewed_plan, approved_by };
        self.board.audit(run.pull(), &run.root, run.request.by.as_ref(), deed);
    }

    /// Ends a turn in which the apply did not start.
    pub fn halt_apply(&mut self, claim: &Claim, halt: &Halt) {
        let root = &claim.run.root.id;
        let line = match halt {
            Halt::Again(retry) => return self.board.give_back(claim, retry.clone()),
            _ if !self.board.end_turn(claim) => return,
            Halt::Refused(obstacles) => {
                if obstacles.iter().any(|obstacle| matches!(obstacle, Obstacle::Moved | Obstacle::Closed)) {
                    self.board.emit(Effect::Revisit(self.docket.pull.clone()));
                }
                Line::Refused(obstacles.clone())
            }
            Halt::SetBack(setback) => {
                if matches!(setback, Setback::Artifact { .. }) {
                    self.set_standing(root, Standing::Unplanned);
                }
                Line::NotStarted(setback.clone())
            }
            Halt::Renewed(renewal) => {
                let Renewal { stale, made, difference } = (**renewal).clone();
                self.leave_rounds(&[root].into(), &Withdrawal::Replaced);
                self.retire_rounds();
                let shown = self.adopt(&claim.run, &made);
                shown.map_or(Line::Moved, |shown| Line::Replanned { stale, difference, shown })
            }
            Halt::RenewalFailed(failure) => {
                self.set_standing(root, Standing::PlanFailed);
                Line::PlanFailed { text: failure.text().to_owned() }
            }
        };
        self.board.tell_end(&claim.run, line);
        self.go_on_after(&claim.run, self.docket.entries.get(root).is_some_and(Entry::is_settled));
    }

    fn go_on_after(&mut self, run: &Run, is_done: bool) {
        if is_done {
            self.plan_deferred();
            self.revisit_if_owed();
            self.confirm_mending(&run.root.id);
        } else {
            self.board.stop_followers(std::slice::from_ref(run));
        }
        self.call_post_hooks(run);
    }

    /// Records how the apply of `plan` ended. A worker that has lost its lease may do so too: it knows best.
    pub fn finish_apply(&mut self, claim: &Claim, plan: &Plan, outcome: &ApplyOutcome) {
        let (run, ending) = (&claim.run, outcome.ending);
        let ApplyOutcome { text, rescued, .. } = outcome.clone();
        let (standing, line) = match (ending, self.board.queue.held_by(claim).cloned()) {
            // The run has been reported as interrupted, and none of these says more.
            (Ending::Interrupted | Ending::Stale | Ending::Locked, None) => return,
            (Ending::Stale, Some(run)) => return self.finish_stale_apply(run, plan),
            (Ending::Locked, Some(run)) => {
                self.give_back_plan(&run, plan, ending);
                return self.report_refusal(&run, Setback::Locked { text });
            }
            (Ending::Succeeded, _) => {
                let standing = if plan.args.is_partial() { Standing::PartlyApplied } else { Standing::Applied };
                (standing, Line::Applied { plan: Box::new(plan.clone()), replanned: !run.names(plan), text })
            }
            (Ending::Failed, _) => (Standing::ApplyFailed, Line::ApplyFailed { text, rescued }),
            (Ending::Interrupted, _) => (Standing::Interrupted(run.id), Line::Interrupted { text, rescued }),
        };
        self.end_run(run, plan, ending);
        self.note_the_write(run, plan, plan.changes_outputs() || ending != Ending::Succeeded);
        self.pause_if_in_doubt(run, outcome);
        if self.is_current(run) {
            self.set_standing(&run.root.id, standing);
        }
        self.board.write(run.report, &run.root.id, line);
        self.notify(run, ending == Ending::Succeeded);
        if plan.changes_outputs() {
            self.doubt_clean_plans_above(&run.root.id);
        }
        self.go_on_after(run, ending == Ending::Succeeded);
    }

    /// After a push or a new plan, the root's entry is about something newer than this apply.
    fn is_current(&self, run: &Run) -> bool {
        let standing = self.docket.entries.get(&run.root.id).map(|entry| &entry.standing);
        matches!(standing, Some(Standing::Applying(id) | Standing::Interrupted(id)) if *id == run.id)
    }

    fn end_run(&mut self, run: &Run, plan: &Plan, ending: Ending) {
        self.board.queue.runs.remove(&run.id);
        let deed = Deed::ApplyFinished { run: run.id, plan: plan.into(), result: ending.into() };
        self.board.audit(run.pull(), &run.root, run.request.by.as_ref(), deed);
    }

    fn note_the_write(&mut self, run: &Run, plan: &Plan, outputs_too: bool) {
        for state in
            plan.state.key().cloned().into_iter().chain([StateKey::of_unit(&run.pull().repo, &run.root.id.dir)])
        {
            let at = self.board.next_id();
            self.board.emit(Effect::StateWritten { state, at, outputs_too });
        }
    }

    fn pause_if_in_doubt(&mut self, run: &Run, outcome: &ApplyOutcome) {
        if outcome.ending == Ending::Interrupted || outcome.rescued.is_some() {
            let pause = Pause {
                run: run.id,
                pull: run.pull().clone(),
                root: run.root.clone(),
                group: self.rules(&run.root).group,
            };
            self.board.queue.pauses.insert(run.id, pause);
        } else {
            // If it was taken for interrupted, its end is known after all.
            self.board.queue.pauses.remove(&run.id);
        }
    }

    /// The write that the engine has found goes on record, so the run's next turn makes a new plan. A run gets only one
    /// such turn, or a state that keeps changing would keep it busy for good.
    fn finish_stale_apply(&mut self, run: Run, plan: &Plan) {
        let gets_another_turn = self.is_current(&run) && run.names(plan);
        self.give_back_plan(&run, plan, Ending::Stale);
        self.note_the_write(&run, plan, true);
        if gets_another_turn {
            self.board.write(run.report, &run.root.id, Line::Queued(None));
            self.board.queue.runs.insert(run.id, Run { phase: Phase::Queued(None), ..run });
        } else {
            self.report_refusal(&run, Setback::Stale);
        }
    }

    /// Undoes [`Self::use_up`], because the engine has refused `plan` before it touched any resource.
    fn give_back_plan(&mut self, run: &Run, plan: &Plan, ending: Ending) {
        self.end_run(run, plan, ending);
        self.board.emit(Effect::ReturnPlan { plan: plan.id, run: run.id });
        let is_current = self.is_current(run);
        let Some(entry) = self.docket.entries.get_mut(&run.root.id) else { return };
        entry.refused = Some(plan.source.clone());
        if let Job::Apply(named) = &run.job
            && is_current
        {
            entry.standing = Standing::Planned(named.clone());
            entry.last_plan = Some(named.id);
        }
        let Phase::Applying { before: Some(before), .. } = &run.phase else { return };
        entry.applied = before.applied.clone();
        // A merge or an unlock may have released the hold meanwhile. One that is only reserved goes with its last run.
        let hold = run.state().and_then(|state| self.board.queue.holds.get_mut(state));
        if let Some(hold) = hold.filter(|hold| hold.pull == *run.owner()) {
            *hold = before.hold.clone().unwrap_or_else(|| Hold { grip: Grip::Reserved, ..hold.clone() });
        }
    }

    fn report_refusal(&mut self, run: &Run, setback: Setback) {
        self.board.write(run.report, &run.root.id, Line::NotStarted(setback));
        self.notify(run, false);
        self.go_on_after(run, false);
    }

    /// Takes a run from a server that is gone. What can be done again is queued again, and an apply never is.
    pub fn reclaim(&mut self, claim: &Claim) {
        match self.board.queue.held_by(claim).map(|run| run.phase.clone()) {
            Some(Phase::Applying { plan, .. }) => {
                self.finish_apply(
                    claim,
                    &plan,
                    &ApplyOutcome { ending: Ending::Interrupted, text: String::new(), rescued: None },
                );
            }
            _ => self.board.give_back(claim, Retry::Now),
        }
    }
}
