//! The result of `/force-unlock`.

use crate::domain::{
    command::LockId,
    decide::SubjectTx,
    records::{AuditEvent, Claim, RootLine},
};

impl SubjectTx {
    /// The error of `outcome` is the engine's output.
    pub fn finish_force_unlock(&mut self, claim: &Claim, lock: &LockId, outcome: Result<(), &str>) {
        let run = &claim.run;
        if self.queue_tx.queue.claimed_run(claim).is_none() {
            return;
        }
        // The result is reported even if the run was withdrawn meanwhile, because the lock may be gone.
        self.queue_tx.end_attempt(claim);
        let event = AuditEvent::ForceUnlocked { lock: lock.to_string(), succeeded: outcome.is_ok() };
        self.queue_tx.audit(run.subject(), &run.root, run.request.by.as_ref(), event);
        let line = outcome.map_or_else(|text| RootLine::LockKept { text: text.to_owned() }, |()| RootLine::LockRemoved);
        self.queue_tx.write_line(run.report, &run.root.id, line);
    }
}
