//! The result of an apply that has passed the gate.

use crate::domain::{
    base::PlanId,
    decide::{SubjectTx, start_apply::AttemptResult},
    records::{
        ApplyResult, AuditEvent, Claim, Effect, Hold, HoldState, Interest, InventoryChange, Job, NotStarted, Pause,
        RootLine, RootStatus, Run, RunState,
    },
    terraform::{Plan, Root, RootChange, StateKey},
};

#[derive(Clone, Debug, PartialEq)]
pub struct ApplyOutcome {
    pub ending: ApplyEnding,
    pub text: String,
    /// Set if the backend refused the new state. plangate has then stored the state under this plan's id.
    pub rescued: Option<PlanId>,
}

/// How an apply ended. The variants' names are public, as the `result` of the audit trail.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ApplyEnding {
    Succeeded,
    Failed,
    /// The engine would not begin, because someone else has written the state.
    Stale,
    /// The engine would not begin, because someone else has the state's lock.
    Locked,
    /// The apply's end was not observed, as when its machine died.
    Interrupted,
}

impl SubjectTx {
    /// Records how the apply of `plan` ended. A worker that has lost its lease may still call this, because only that
    /// worker knows the true result.
    pub fn finish_apply(&mut self, claim: &Claim, plan: &Plan, outcome: &ApplyOutcome) {
        let run = &claim.run;
        let ending = outcome.ending;
        let ApplyOutcome { text, rescued, .. } = outcome.clone();
        let (status, line) = match (ending, self.queue_tx.queue.claimed_run(claim).cloned()) {
            // The run was already reported as interrupted, but its engine may have written the state since then.
            (ApplyEnding::Interrupted, None) => return self.record_state_write(run, plan, true),
            (ApplyEnding::Stale | ApplyEnding::Locked, None) => return,
            (ApplyEnding::Stale, Some(run)) => return self.finish_stale_apply(run, plan),
            (ApplyEnding::Locked, Some(run)) => {
                self.mark_plan_unused(&run, plan, ending);
                return self.report_engine_refusal(&run, NotStarted::Locked { text });
            }
            (ApplyEnding::Succeeded, _) => {
                let status = if plan.args.is_partial() { RootStatus::PartlyApplied } else { RootStatus::Applied };
                (status, RootLine::Applied { plan: Box::new(plan.clone()), replanned: !run.is_for_plan(plan), text })
            }
            (ApplyEnding::Failed, _) => (RootStatus::ApplyFailed, RootLine::ApplyFailed { text, rescued }),
            (ApplyEnding::Interrupted, _) => (RootStatus::Interrupted(run.id), RootLine::Interrupted { text, rescued }),
        };
        let succeeded = ending == ApplyEnding::Succeeded;
        self.end_apply_run(run, plan, ending);
        self.record_state_write(run, plan, plan.changes_outputs() || !succeeded);
        self.pause_if_in_doubt(run, outcome);
        let result = match ending {
            ApplyEnding::Succeeded => ApplyResult::Succeeded,
            ApplyEnding::Interrupted => ApplyResult::Interrupted,
            _ => ApplyResult::Failed,
        };
        self.record_apply_in_inventory(run, plan, result);
        if let Some(entry) = self.subject.entries.get_mut(&run.root.id) {
            entry.is_destroyed = plan.args.destroys_everything() && run.root.change != RootChange::Removed;
            entry.applied_root = Some(Box::new(Root { state: Some(plan.state.clone()), ..run.root.clone() }));
        }
        if self.is_current(run) {
            self.set_status(&run.root.id, status);
        }
        self.queue_tx.write_line(run.report, &run.root.id, line);
        self.queue_notifications(run, succeeded);
        let changes_outputs = plan.changes_outputs() || run.root.changed_outputs().is_some();
        if changes_outputs {
            self.defer_roots_above(&run.root.id);
        }
        if succeeded {
            self.expect_follow_ups(&run.root.id, changes_outputs);
        }
        self.look_for_late_readers(&run.root, plan.id);
        self.recheck_gained_inputs(&run.root.id, plan.id);
        self.continue_after_apply(run, if succeeded { AttemptResult::Done } else { AttemptResult::Failed });
    }

    /// Whether the root's entry is still about this apply. A push or a new plan may have replaced it.
    fn is_current(&self, run: &Run) -> bool {
        let status = self.subject.entries.get(&run.root.id).map(|entry| &entry.status);
        matches!(status, Some(RootStatus::Applying(id) | RootStatus::Interrupted(id)) if *id == run.id)
    }

    fn end_apply_run(&mut self, run: &Run, plan: &Plan, ending: ApplyEnding) {
        self.queue_tx.queue.runs.remove(&run.id);
        let event = AuditEvent::ApplyFinished { run: run.id, plan: plan.into(), result: ending.into() };
        self.queue_tx.audit(run.subject(), &run.root, run.request.by.as_ref(), event);
    }

    fn record_state_write(&mut self, run: &Run, plan: &Plan, outputs_too: bool) {
        for state in
            plan.state.key().cloned().into_iter().chain([StateKey::of_unit(&run.subject().repo, &run.root.id.dir)])
        {
            let at = self.queue_tx.next_id();
            self.queue_tx.emit(Effect::StateWritten {
                state: state.clone(),
                at,
                by: run.hold_owner().clone(),
                outputs_too,
            });
            self.announce(Interest::State(state));
        }
    }

    fn pause_if_in_doubt(&mut self, run: &Run, outcome: &ApplyOutcome) {
        if outcome.ending == ApplyEnding::Interrupted || outcome.rescued.is_some() {
            let pause = Pause {
                run: run.id,
                subject: run.subject().clone(),
                root: run.root.clone(),
                group: self.rules(&run.root).group,
            };
            self.queue_tx.queue.pauses.insert(run.id, pause);
        } else {
            // An apply that was reported as interrupted has a known result after all.
            self.queue_tx.queue.pauses.remove(&run.id);
        }
    }

    /// Records the write to the state that the engine has found, so that the run's next attempt makes a replan. A run
    /// gets only one such attempt, or a state that keeps changing would keep it busy for ever.
    fn finish_stale_apply(&mut self, run: Run, plan: &Plan) {
        let gets_another_attempt = self.is_current(&run) && run.is_for_plan(plan);
        self.mark_plan_unused(&run, plan, ApplyEnding::Stale);
        self.record_state_write(&run, plan, true);
        if gets_another_attempt {
            self.queue_tx.write_line(run.report, &run.root.id, RootLine::Queued(None));
            self.queue_tx.queue.runs.insert(run.id, Run { run_state: RunState::Queued(None), ..run });
        } else {
            self.report_engine_refusal(&run, NotStarted::Stale);
        }
    }

    /// Undoes [`Self::mark_plan_used`], because the engine has refused `plan` before it touched any resource.
    fn mark_plan_unused(&mut self, run: &Run, plan: &Plan, ending: ApplyEnding) {
        self.end_apply_run(run, plan, ending);
        self.queue_tx.emit(Effect::ReturnPlan { plan: plan.id, run: run.id });
        self.change_inventory(&run.root.id, InventoryChange::ApplyRefused(run.id));
        let is_current = self.is_current(run);
        let Some(entry) = self.subject.entries.get_mut(&run.root.id) else { return };
        entry.rejected_by_engine = Some(plan.source.clone());
        if let Job::Apply(requested) = &run.job
            && is_current
        {
            entry.status = RootStatus::Planned(requested.clone());
            entry.last_plan = Some(requested.id);
        }
        let RunState::Applying { before: Some(before), .. } = &run.run_state else { return };
        entry.applied = before.applied.clone();
        // A merge or an unlock may have released the hold meanwhile. A reserved hold is released with its last run.
        let hold = run.state_key().and_then(|state| self.queue_tx.queue.holds.get_mut(state));
        if let Some(hold) = hold.filter(|hold| hold.holder == *run.hold_owner()) {
            *hold = before.hold.clone().unwrap_or_else(|| Hold { hold_state: HoldState::Reserved, ..hold.clone() });
        }
    }

    fn report_engine_refusal(&mut self, run: &Run, not_started: NotStarted) {
        self.queue_tx.write_line(run.report, &run.root.id, RootLine::NotStarted(not_started));
        self.queue_notifications(run, false);
        self.continue_after_apply(run, AttemptResult::Failed);
    }
}
