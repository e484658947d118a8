//! The result of a plan.

use crate::domain::{
    decide::SubjectTx,
    records::{Claim, Job, RootLine, RootStatus},
    terraform::{NewPlan, PARAMETER_TYPE, RootId},
};

#[derive(Clone, Debug, PartialEq)]
pub enum PlanFailure {
    /// The plan may succeed once another root has written the outputs that this root reads.
    OutputsMissing(String),
    /// The root depends on a workspace that the backend does not use, so there was nothing to plan.
    UnusedWorkspace,
    Other(String),
}

impl PlanFailure {
    /// Classifies the engine's output. When a remote state or one of its outputs is missing, the engines name the data
    /// source, unless the value passes through a local.
    pub fn from_text(text: String) -> Self {
        let signs = [
            "terraform_remote_state",
            "mock outputs",
            PARAMETER_TYPE,
            "detected no outputs",
            "Error: Unsupported attribute",
            "Error: Invalid index",
        ];
        if signs.iter().any(|sign| text.contains(sign)) { Self::OutputsMissing(text) } else { Self::Other(text) }
    }

    pub fn text(&self) -> &str {
        match self {
            Self::OutputsMissing(text) | Self::Other(text) => text,
            Self::UnusedWorkspace => "The root's workspace is not in use. Name it with -w to plan it anyway.",
        }
    }
}

impl SubjectTx {
    pub(in crate::domain::decide) fn fail_plan(&mut self, root: &RootId) {
        self.set_status(root, RootStatus::PlanFailed);
        if self.subject.entries.get(root).is_some_and(|entry| entry.standing_request().is_some()) {
            self.end_after_failure(root, None);
        }
    }

    pub fn finish_plan(&mut self, claim: &Claim, outcome: Result<&NewPlan, &PlanFailure>) {
        if !self.queue_tx.end_attempt(claim) {
            return;
        }
        let run = &claim.run;
        let below = self.unapplied_below(&run.root);
        let line = match (outcome, &run.job) {
            (Ok(made), _) => self.accept_plan(run, made).map_or(RootLine::Moved, RootLine::Planned),
            (Err(PlanFailure::OutputsMissing(_)), Job::Plan(args)) if !below.is_empty() => {
                self.set_status(&run.root.id, RootStatus::Deferred(args.clone()));
                RootLine::Deferred { below }
            }
            (Err(PlanFailure::UnusedWorkspace), _) => {
                self.set_status(&run.root.id, RootStatus::Unused);
                self.record_missing_root(&run.root, &run.request.head);
                RootLine::Unused(run.root.condition.clone())
            }
            (Err(failure), _) => {
                self.fail_plan(&run.root.id);
                RootLine::PlanFailed { text: failure.text().to_owned() }
            }
        };
        // Checks of code run even when the plan has failed, because their findings may explain why. A deferred root is
        // checked only with its plan, since even its `init` may need the outputs that it waits for.
        if matches!(line, RootLine::PlanFailed { .. }) {
            self.start_checks(&run.request, run.report, &run.root.id, Job::CheckCode);
        }
        self.queue_tx.write_line(run.report, &run.root.id, line);
        self.queue_post_hooks(run);
        self.rescan_if_done(&run.root.id);
        self.plan_deferred();
        self.forget_fulfilled_requests();
        self.start_recheck_if_due();
    }
}
