//! Asking the gate about several roots, and queueing their applies in order.

use std::collections::BTreeSet;

use super::{ApplyOrigin, Gate, SubjectTx};
use crate::domain::{
    base::Login,
    pull::PullRequest,
    records::{AuditEvent, Job, Obstacle, ReportHeading, RootEntry, RootLine, RootStatus},
    terraform::{Plan, Root, RootId},
};

/// The gate's answer for one root.
pub(super) struct GateDecision {
    pub root: Root,
    pub verdict: Result<Plan, Vec<Obstacle>>,
}

impl SubjectTx {
    /// The gate's decisions, in the order in which to queue the applies: each root after its prerequisites, and
    /// protected roots as late as that allows.
    pub(super) fn ask_gate(&self, gate: &Gate<'_>, entries: Vec<&RootEntry>, origin: ApplyOrigin) -> Vec<GateDecision> {
        let mut remaining: Vec<_> = entries
            .iter()
            .map(|&entry| (entry, gate.check_request(entry, origin), gate.prerequisites(entry)))
            .collect();
        remaining.sort_by_cached_key(|(entry, ..)| self.rules(&entry.root).is_protected());
        let has_failed = |entry: &&&RootEntry| {
            matches!(entry.status, RootStatus::ApplyFailed | RootStatus::Interrupted(_))
                && !self.rules(&entry.root).is_protected()
        };
        let failed: Vec<_> = entries.iter().filter(has_failed).map(|entry| &entry.root.id).collect();
        for (_, _, first) in remaining.iter_mut().filter(|(entry, ..)| self.rules(&entry.root).is_protected()) {
            first.extend(failed.iter().filter(|root| !first.contains(root)).collect::<Vec<_>>());
        }
        let mut queued = self.roots_being_applied();
        let mut decisions = Vec::new();
        while let Some(next) = remaining
            .iter()
            .position(|(_, obstacles, first)| obstacles.is_empty() && first.iter().all(|root| queued.contains(root)))
        {
            let (entry, ..) = remaining.remove(next);
            queued.insert(&entry.root.id);
            decisions
                .push(GateDecision { root: entry.root.clone(), verdict: entry.plan().cloned().ok_or_else(Vec::new) });
        }
        for (entry, mut obstacles, first) in remaining {
            let first: Vec<_> = first.into_iter().filter(|root| !queued.contains(root)).cloned().collect();
            let is_in_cycle = matches!(entry.status, RootStatus::InCycle(_));
            if !first.is_empty() && !is_in_cycle {
                obstacles.push(Obstacle::OthersFirst(first));
            }
            decisions.push(GateDecision { root: entry.root.clone(), verdict: Err(obstacles) });
        }
        decisions
    }

    pub(super) fn queue_applies(&mut self, pull: &PullRequest, by: Option<&Login>, decisions: Vec<GateDecision>) {
        if decisions.is_empty() {
            return;
        }
        let request = self.new_request(pull, by, self.subject.header.preferences.applies);
        let heading = ReportHeading::Applies { head: pull.head.clone() };
        let reports = self.open_reports(&heading, decisions.iter().map(|decision| &decision.root.id));
        for (GateDecision { root, verdict }, report) in decisions.into_iter().zip(reports) {
            let event = match verdict {
                Ok(plan) => AuditEvent::ApplyRequested {
                    plan: (&plan).into(),
                    run: self.enqueue(&request, report, root.clone(), Job::Apply(Box::new(plan))),
                },
                Err(obstacles) => {
                    self.queue_tx.write_line(report, &root.id, RootLine::Refused(obstacles.clone()));
                    AuditEvent::refused(&obstacles)
                }
            };
            self.queue_tx.audit(&pull.id, &root, by, event);
        }
    }

    pub(super) fn roots_being_applied(&self) -> BTreeSet<&RootId> {
        self.queue_tx.queue.runs_of(&self.subject.id).filter(|run| run.is_apply()).map(|run| &run.root.id).collect()
    }
}
