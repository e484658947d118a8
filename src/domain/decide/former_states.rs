//! States that a pull request has applied a root to, and has then pointed the root away from.

use super::SubjectTx;
use crate::domain::{
    records::{Job, RootEntry, RootStatus, Run, Withdrawal},
    terraform::{NewPlan, PlanArgs, Root, RootChange, RootId},
};

impl SubjectTx {
    /// Queues a destroy plan, in the comment of `run`, if the plan `made` shows that its root has left such a state.
    pub(super) fn plan_former_state(&mut self, run: &Run, made: &NewPlan) {
        let Some(entry) = self.subject.entries.get_mut(&made.root.id) else { return };
        let Some(applied) = entry.applied_root.as_ref().and(entry.as_applied()) else { return };
        let Some(former) = applied.state_key().cloned() else { return };
        // The base's own state is in use until the merge, and its resources may just have been copied to the new state.
        let is_in_use = [made.root.state_key(), made.base_state.as_ref()].contains(&Some(&former));
        if is_in_use || made.root.change == RootChange::Removed {
            return;
        }
        (entry.applied, entry.applied_root) = (None, None);
        let id = RootId { former_state: Some(former), ..applied.id.clone() };
        let root = Root { id, change: RootChange::Removed, reported: None, readers: Vec::new(), ..applied };
        self.queue_tx.withdraw(&self.subject.id, &Withdrawal::Replaced, |run| run.root.id == root.id);
        let entry = RootEntry {
            applied: Some(root.source.clone()),
            plan_report: Some(run.report),
            ..RootEntry::new(root.clone())
        };
        self.subject.entries.insert(root.id.clone(), entry);
        let id = root.id.clone();
        let planning = self.enqueue(&run.request, run.report, root, Job::Plan(PlanArgs::default()));
        self.set_status(&id, RootStatus::Planning(planning));
    }
}
