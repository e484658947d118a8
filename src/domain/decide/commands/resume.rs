//! `/resume`: restarts the groups that an interrupted apply has paused.

use super::{Commenter, ReplyOrRefusal};
use crate::domain::{
    decide::SubjectTx,
    records::{AuditEvent, Pause, Reply},
    terraform::Root,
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
        let is_paused = |root: &&Root| {
            let group = self.rules(root).group;
            pauses.iter().any(|pause| pause.stops(&group, root.state_key()))
        };
        let roots = self
            .subject
            .entries
            .values()
            .map(|entry| &entry.root)
            .filter(is_paused)
            .map(|root| root.id.clone())
            .collect();
        Ok(Reply::Resumed { groups: pauses.into_iter().map(|pause| pause.group).collect(), roots })
    }

    pub(super) fn pauses(&self) -> Vec<Pause> {
        self.queue_tx.queue.pauses_of(&self.subject, &self.queue_tx.config).cloned().collect()
    }
}
