//! `/cancel`: withdraws waiting runs and stops plans. With `--running` it also interrupts applies.

use std::collections::BTreeSet;

use super::{Commenter, ReplyOrRefusal};
use crate::domain::{
    base::Login,
    command::CancelScope,
    decide::SubjectTx,
    records::{AuditEvent, Reply, RequestEnd, RootStatus, Run, RunState, Withdrawal},
    rules::CheckProgress,
};

impl SubjectTx {
    pub(super) fn cancel(&mut self, commenter: &Commenter<'_>, reach: CancelScope) -> ReplyOrRefusal {
        let subject_id = self.subject.id.clone();
        let applying: Vec<Run> =
            self.queue_tx.queue.runs_of(&subject_id).filter(|run| run.has_started_applying()).cloned().collect();
        if reach == CancelScope::RunningToo {
            commenter.require_approver(applying.iter().map(|run| self.rules(&run.root)))?;
            applying.iter().for_each(|run| self.interrupt(run, commenter.login));
        }
        let withdrawn = self.queue_tx.withdraw(&subject_id, &Withdrawal::Cancelled(commenter.login.clone()), |_| true);
        let standing = self.end_standing_requests(RequestEnd::Command, None);
        for entry in self.subject.entries.values_mut() {
            entry.checks.retain(|_, progress| *progress != CheckProgress::Running);
            if matches!(entry.status, RootStatus::Planning(_)) {
                entry.status = RootStatus::Unplanned;
            }
        }
        let roots = |runs: Vec<Run>| runs.into_iter().map(|run| run.root.id).collect::<BTreeSet<_>>();
        let withdrawn = roots(withdrawn).into_iter().chain(standing).collect::<BTreeSet<_>>();
        Ok(Reply::Cancelled { withdrawn: Vec::from_iter(withdrawn), applying: Vec::from_iter(roots(applying)), reach })
    }

    fn interrupt(&mut self, run: &Run, by: &Login) {
        if let Some(Run { run_state: RunState::Applying { interrupt, .. }, .. }) =
            self.queue_tx.queue.runs.get_mut(&run.id)
        {
            *interrupt = true;
        }
        self.queue_tx.audit(run.subject(), &run.root, Some(by), AuditEvent::InterruptRequested { run: run.id });
    }
}
