//! `/unlock`: discards plans and releases holds.

use std::collections::BTreeSet;

use super::{Commenter, ReplyOrRefusal};
use crate::domain::{
    command::Selector,
    decide::SubjectTx,
    records::{Hold, HoldState, Reply, RequestEnd, RootStatus, Withdrawal},
    terraform::RootId,
};

impl SubjectTx {
    pub(super) fn unlock(&mut self, commenter: &Commenter<'_>, asked: &Selector) -> ReplyOrRefusal {
        let subject_id = self.subject.id.clone();
        let roots: BTreeSet<RootId> = self.selected(asked).into_iter().map(|entry| entry.root.id.clone()).collect();
        let is_named = |hold: &&Hold| {
            hold.hold_state == HoldState::Applied
                && asked.matches(&hold.root, hold.rules(&self.queue_tx.config).environment())
        };
        let holds: Vec<Hold> = self.queue_tx.queue.holds_of(&subject_id).filter(is_named).cloned().collect();
        if roots.is_empty() && holds.is_empty() && !asked.is_everything() {
            return Err(self.no_such_root(asked));
        }
        commenter.require_approver(holds.iter().map(|hold| hold.rules(&self.queue_tx.config)))?;

        let withdrawn = self.queue_tx.withdraw(&subject_id, &Withdrawal::Unlocked, |run| roots.contains(&run.root.id));
        let mut stopped: BTreeSet<_> = withdrawn.into_iter().map(|run| run.root.id).collect();
        stopped.extend(self.end_standing_requests(RequestEnd::Command, None));
        let planned = roots
            .iter()
            .filter(|root| self.subject.entries.get(*root).is_some_and(|entry| entry.plan().is_some()))
            .collect();
        self.remove_from_rounds(&planned, &Withdrawal::Unlocked);
        let mut discarded = Vec::new();
        for entry in self.subject.entries.values_mut().filter(|entry| roots.contains(&entry.root.id)) {
            if entry.is_only_named()
                || matches!(entry.status, RootStatus::Planning(_) | RootStatus::Planned(_) | RootStatus::Deferred(_))
            {
                entry.forget_plans();
                stopped.remove(&entry.root.id);
                discarded.push(entry.root.id.clone());
            }
        }
        self.subject.entries.retain(|root, entry| !(roots.contains(root) && entry.is_only_named()));
        let is_in_use = |hold: &Hold| {
            self.queue_tx
                .queue
                .runs_of(&subject_id)
                .any(|run| run.has_started_applying() && run.state_key() == Some(&hold.state))
        };
        let (kept, released): (Vec<_>, Vec<_>) = holds.into_iter().partition(is_in_use);
        released.iter().for_each(|hold| self.queue_tx.release_hold(hold, Some(commenter.login)));
        let names = |holds: Vec<Hold>| holds.into_iter().map(|hold| hold.root).collect();
        Ok(Reply::Unlocked {
            discarded,
            released: names(released),
            kept: names(kept),
            stopped: Vec::from_iter(stopped),
        })
    }
}
