//! Queueing the notifications and post-workflow hooks that follow a run.

use std::collections::BTreeSet;

use super::SubjectTx;
use crate::domain::{
    records::{ApplyNotice, BackgroundJob, Effect, PostHookInput, RootEntry, RootStatus, Run},
    terraform::{HookTime, Plan},
};

impl SubjectTx {
    pub(super) fn queue_notifications(&mut self, run: &Run, succeeded: bool) {
        let Some(pull) = self.subject.pull_for_run(run) else { return };
        let emergency = run.request.mode.emergency().map(str::to_owned);
        let notice = ApplyNotice { pull, root: run.root.id.clone(), by: run.request.by.clone(), succeeded, emergency };
        let config = self.queue_tx.config.clone();
        let targets: BTreeSet<_> =
            config.subscriptions.iter().filter(|entry| notice.is_for(entry)).map(|entry| &entry.target).collect();
        for target in targets {
            let job = BackgroundJob::Notify { target: target.clone(), notice: notice.clone() };
            self.queue_tx.emit(Effect::BackgroundJob(Box::new(job)));
        }
    }

    /// Queues the hooks if `run` was the last of its request. `run` must already have left the queue.
    pub(super) fn queue_post_hooks(&mut self, run: &Run) {
        let command = run.job.command_name();
        let id = &self.subject.id;
        let goes_on =
            self.queue_tx.queue.runs_of(id).any(|other| other.request.id == run.request.id && !other.is_check());
        if goes_on || self.queue_tx.config.for_repo(&id.repo).hooks(HookTime::After, &[command]).is_empty() {
            return;
        }
        let Some(pull) = self.subject.pull_for_run(run) else { return };
        let has_failed = |entry: &RootEntry| match entry.status {
            RootStatus::PlanFailed => run.is_plan(),
            RootStatus::ApplyFailed | RootStatus::Interrupted(_) => run.is_apply(),
            _ => run.is_apply() && entry.root.id == run.root.id && entry.plan().is_some_and(Plan::has_changes),
        };
        self.queue_tx.emit(Effect::BackgroundJob(Box::new(BackgroundJob::PostHooks(PostHookInput {
            pull,
            source: run.root.source.clone(),
            invocation: run.invocation(),
            has_errors: self.subject.entries.values().any(has_failed),
        }))));
    }
}
