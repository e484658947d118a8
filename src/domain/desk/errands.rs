//! The notifications and post-workflow hooks that a run's end calls for.

use super::Desk;
use crate::domain::{
    board::Effect,
    docket::{Entry, Standing},
    errand::{Aftermath, Errand, Notice},
    plan::Plan,
    queue::Run,
    workflow::HookTime,
};

impl Desk {
    pub(super) fn notify(&mut self, run: &Run, succeeded: bool) {
        let Some(pull) = self.docket.as_of(run) else { return };
        let notice = Notice { pull, root: run.root.id.clone(), by: run.request.by.clone(), succeeded };
        for subscription in self.board.policy.clone().subscriptions.iter().filter(|entry| entry.covers(&notice)) {
            let errand = Errand::Notify { target: subscription.target.clone(), notice: notice.clone() };
            self.board.emit(Effect::Errand(Box::new(errand)));
        }
    }

    /// To be called once `run` has left the queue.
    pub(super) fn call_post_hooks(&mut self, run: &Run) {
        let (verb, id) = (run.job.verb(), &self.docket.pull);
        let goes_on = self.board.queue.runs_of(id).any(|other| other.request.id == run.request.id && !other.is_check());
        if goes_on || self.board.policy.of(&id.repo).hooks(HookTime::After, &[verb]).is_empty() {
            return;
        }
        let Some(pull) = self.docket.as_of(run) else { return };
        let has_failed = |entry: &Entry| match entry.standing {
            Standing::PlanFailed => run.is_plan(),
            Standing::ApplyFailed | Standing::Interrupted(_) => run.is_apply(),
            _ => run.is_apply() && entry.root.id == run.root.id && entry.plan().is_some_and(Plan::has_changes),
        };
        self.board.emit(Effect::Errand(Box::new(Errand::PostHooks(Aftermath {
            pull,
            source: run.root.source.clone(),
            invocation: run.invocation(),
            has_errors: self.docket.entries.values().any(has_failed),
        }))));
    }
}
