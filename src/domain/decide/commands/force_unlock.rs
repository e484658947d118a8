//! `/force-unlock`: queues a run that removes the engine's lock on a state.

use super::Commenter;
use crate::domain::{
    base::Stage,
    command::{LockId, Selector},
    decide::SubjectTx,
    pull::PullRequest,
    records::{Job, Reply, ReportHeading},
    terraform::Concurrency,
};

impl SubjectTx {
    pub(super) fn force_unlock(
        &mut self,
        pull: &PullRequest,
        commenter: &Commenter<'_>,
        asked: &Selector,
        lock: &LockId,
    ) -> Result<(), Reply> {
        let (root, has_passed_gate) = match &self.selected(asked)[..] {
            [] => return Err(self.no_such_root(asked)),
            [entry] => (entry.root.clone(), entry.has_passed_gate()),
            several => return Err(Reply::SeveralRoots(several.iter().map(|entry| entry.root.id.clone()).collect())),
        };
        commenter.require_approver([self.rules(&root)])?;
        let state = root.state_key().ok_or(Reply::StateUnknown)?;
        if let Some(user) = self
            .queue_tx
            .queue
            .runs
            .values()
            .find(|run| run.lease().is_some() && !run.is_check() && run.state_key() == Some(state))
        {
            return Err(Reply::StateInUse(user.subject().reference_from(&pull.id)));
        }
        // `init` runs the pull request's code, which gets an apply's credentials only if it has passed the gate.
        let stage = if has_passed_gate { Stage::Apply } else { Stage::Plan };
        let request = self.new_request(pull, Some(commenter.login), Concurrency::Sequential);
        let report = self.queue_tx.open_report(&pull.id, ReportHeading::ForceUnlock);
        self.enqueue(&request, report, root, Job::ForceUnlock(lock.clone(), stage));
        Ok(())
    }
}
