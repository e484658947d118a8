//! `/resume`: restarts the groups that an interrupted apply has paused.

use super::{Commenter, ReplyOrRefusal};
use crate::domain::{
    decide::SubjectTx,
    records::{AuditEvent, Pause, Reply},
};

impl SubjectTx {
    pub(super) fn resume(&mut self, commenter: &Commenter<'_>) -> ReplyOrRefusal {
        let pauses = self.pauses();
        commenter.require_approver(
            pauses.iter().map(|pause| self.queue_tx.config.rules(&pause.subject.repo, &pause.root)),
        )?;
        for pause in &pauses {
            self.queue_tx.queue.pauses.remove(&pause.run);
            self.queue_tx.audit(
                &pause.subject,
                &pause.root,
                Some(commenter.login),
                AuditEvent::Resumed { run: pause.run },
            );
        }
        Ok(Reply::Resumed { groups: pauses.into_iter().map(|pause| pause.group).collect() })
    }

    pub(super) fn pauses(&self) -> Vec<Pause> {
        self.queue_tx.queue.pauses_of(&self.subject, &self.queue_tx.config).cloned().collect()
    }
}
