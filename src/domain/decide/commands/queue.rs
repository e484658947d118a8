//! `/queue`: lists the subject's runs, holds and paused groups.

use crate::domain::{
    decide::SubjectTx,
    records::{Reply, RootLine, Run, RunActivity, RunState},
};

impl SubjectTx {
    pub(super) fn show_queue(&self) -> Reply {
        let queue = &self.queue_tx.queue;
        let subject_id = &self.subject.id;
        let activity = |run: &Run| RunActivity {
            root: run.root.id.clone(),
            command: run.job.command_name(),
            line: match &run.run_state {
                RunState::Queued(wait) => RootLine::Queued(wait.clone()),
                RunState::Postponed { .. } => RootLine::Queued(None),
                _ => RootLine::Running,
            },
        };
        let holds = queue.holds_of(subject_id).map(|hold| hold.root.clone()).collect();
        let paused = self.pauses().into_iter().map(|pause| pause.group).collect();
        Reply::Queue {
            runs: queue.runs_of(subject_id).filter(|run| !run.is_check()).map(activity).collect(),
            holds,
            paused,
        }
    }
}
