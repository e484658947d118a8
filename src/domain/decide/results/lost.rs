//! The result of an attempt whose server has stopped.

use crate::domain::{
    decide::{ApplyEnding, ApplyOutcome, PlanFailure, Retry, ScanResult, SubjectTx},
    records::{Claim, Drift, Job, NotStarted, Run},
    rules::CheckOutcome,
};

/// The run itself may be what ends its servers, for example by taking all of their memory.
const MAX_LOST_ATTEMPTS: u32 = 5;
const GIVEN_UP: &str = "The server stopped each time that it worked on this root. Ask an operator to look at its log \
                        and its memory, then give the command again.";

impl SubjectTx {
    /// Takes a run back from a server that is gone or has restarted. An apply that has begun is reported as
    /// interrupted. Any other run is queued again, a bounded number of times.
    pub fn reclaim(&mut self, claim: &Claim) {
        let Some(run) = self.queue_tx.queue.claimed_run(claim).cloned() else { return };
        if let Some(plan) = run.applying() {
            let outcome = ApplyOutcome { ending: ApplyEnding::Interrupted, text: String::new(), rescued: None };
            return self.finish_apply(claim, plan, &outcome);
        }
        let lost_attempts = run.lost_attempts + 1;
        if lost_attempts >= MAX_LOST_ATTEMPTS {
            return self.fail_lost_run(claim);
        }
        self.queue_tx.queue.runs.insert(run.id, Run { lost_attempts, ..run });
        self.queue_tx.requeue(claim, Retry::Now);
    }

    fn fail_lost_run(&mut self, claim: &Claim) {
        let (run, text) = (&claim.run, GIVEN_UP.to_owned());
        match &run.job {
            Job::Plan(_) => self.finish_plan(claim, Err(&PlanFailure::Other(text))),
            Job::Apply(_) => self.halt_apply(claim, &NotStarted::Failed { text }.into()),
            Job::ForceUnlock(lock, _) => self.finish_force_unlock(claim, lock, Err(GIVEN_UP)),
            Job::Scan => {
                let drift = Some(Drift::Unknown { cause: text });
                self.finish_scan(claim, &ScanResult::Seen { state: run.root.state.clone(), drift });
            }
            Job::CheckCode | Job::CheckPlan(_) => {
                let mut checks = self.queue_tx.config.checks(&run.subject().repo, &run.root);
                checks.retain(|check| Some(check.target()) == run.job.check_target());
                let broken = checks.iter().map(|check| check.result_of(CheckOutcome::Broken(text.clone())));
                self.finish_checks(claim, &broken.collect::<Vec<_>>());
            }
        }
    }
}
