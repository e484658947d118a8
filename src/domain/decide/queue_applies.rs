//! Asking the gate about several roots, and queueing their applies in order.

use std::collections::BTreeSet;

use super::{ApplyOrigin, Gate, SubjectTx, gate::ids_that_must_be_named};
use crate::domain::{
    base::{Login, ReportId},
    command::ApplyMode,
    pull::PullRequest,
    records::{
        ApplyComment, AuditEvent, Job, Obstacle, OpenedComment, ReportHeading, RootEntry, RootLine, RootStatus,
        RunRequest,
    },
    terraform::{Plan, Root, RootId},
};

/// The applies of a standing request share a comment only if the pull request has no more roots than this.
const MAX_ROOTS_IN_SHARED_COMMENT: usize = 100;

/// The gate's answer for one root.
pub(super) struct GateDecision {
    pub root: Root,
    pub verdict: GateVerdict,
}

pub(super) enum GateVerdict {
    /// The plan has the files that its apply is to run in.
    Passed(Box<Plan>),
    Refused(Vec<Obstacle>),
    /// The gate refuses for now, and a standing request waits.
    NotYet(Vec<Obstacle>),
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
        let failed: Vec<_> =
            entries.iter().filter(has_failed).filter(|_| !gate.is_in_emergency()).map(|entry| &entry.root.id).collect();
        for (_, _, first) in remaining.iter_mut().filter(|(entry, ..)| self.rules(&entry.root).is_protected()) {
            first.extend(failed.iter().filter(|root| !first.contains(root)).collect::<Vec<_>>());
        }
        let mut queued = self.roots_being_applied();
        let mut decisions = Vec::new();
        let refuse = |obstacles: Vec<Obstacle>| match origin {
            ApplyOrigin::Automatic
                if self.subject.kind().has_standing_requests()
                    && obstacles.iter().all(Obstacle::is_worth_waiting_for) =>
            {
                GateVerdict::NotYet(obstacles)
            }
            _ => GateVerdict::Refused(obstacles),
        };
        while let Some(next) = remaining
            .iter()
            .position(|(_, obstacles, first)| obstacles.is_empty() && first.iter().all(|root| queued.contains(root)))
        {
            let (entry, ..) = remaining.remove(next);
            queued.insert(&entry.root.id);
            let plan = entry.plan().map(|plan| Box::new(gate.with_approved_files(entry, plan).into_owned()));
            decisions
                .extend(plan.map(|plan| GateDecision { root: entry.root.clone(), verdict: GateVerdict::Passed(plan) }));
        }
        for (entry, mut obstacles, first) in remaining {
            let first: Vec<_> = first.into_iter().filter(|root| !queued.contains(root)).cloned().collect();
            let is_in_cycle = matches!(entry.status, RootStatus::InCycle(_));
            if !first.is_empty() && !is_in_cycle {
                obstacles.push(Obstacle::OthersFirst(first));
            }
            decisions.push(GateDecision { root: entry.root.clone(), verdict: refuse(obstacles) });
        }
        decisions
    }

    pub(super) fn queue_applies(
        &mut self,
        pull: &PullRequest,
        by: Option<&Login>,
        mode: &ApplyMode,
        decisions: Vec<GateDecision>,
    ) {
        if decisions.is_empty() {
            return;
        }
        let request =
            RunRequest { mode: mode.clone(), ..self.new_request(pull, by, self.subject.header.preferences.applies) };
        let reports = self.reports_of_applies(&request, &decisions);
        for (GateDecision { root, verdict }, report) in decisions.into_iter().zip(reports) {
            let event = match verdict {
                GateVerdict::Passed(plan) => AuditEvent::ApplyRequested {
                    plan: (&*plan).into(),
                    run: self.enqueue(&request, report, root.clone(), Job::Apply(plan)),
                },
                GateVerdict::Refused(obstacles) => {
                    self.queue_tx.write_line(report, &root.id, RootLine::Refused(obstacles.clone()));
                    AuditEvent::refused(&obstacles)
                }
                GateVerdict::NotYet(obstacles) => {
                    self.queue_tx.write_line(report, &root.id, RootLine::NotYet(obstacles));
                    continue;
                }
            };
            self.queue_tx.audit(&pull.id, &root, by, event);
        }
    }

    /// Returns each root's comment. While nobody has to act, a standing request adds its applies to the comment that it
    /// already has.
    fn reports_of_applies(&mut self, request: &RunRequest, decisions: &[GateDecision]) -> Vec<ReportId> {
        let passed = decisions.iter().filter(|decision| matches!(decision.verdict, GateVerdict::Passed(_)));
        let passed: BTreeSet<_> = passed.map(|decision| decision.root.id.clone()).collect();
        let may_share =
            request.mode == ApplyMode::WhenReady && self.subject.entries.len() <= MAX_ROOTS_IN_SHARED_COMMENT;
        if let Some(shared) = &mut self.subject.header.apply_comment
            && may_share
            && passed.len() == decisions.len()
            && shared.opened.is_recent(self.queue_tx.now)
            && shared.applied.is_disjoint(&passed)
        {
            shared.applied.extend(passed);
            return vec![shared.opened.report; decisions.len()];
        }
        let by = request.by.clone().filter(|_| !request.mode.is_once());
        let must_be_named = ids_that_must_be_named(decisions.iter().map(|decision| &decision.root));
        let (head, mode) = (request.head.clone(), request.mode.clone());
        let heading = ReportHeading::Applies { head, mode, by, must_be_named };
        let reports = self.open_reports(&heading, decisions.iter().map(|decision| &decision.root.id));
        if let Some(&report) = reports.last().filter(|_| may_share) {
            let opened = OpenedComment { report, at: self.queue_tx.now };
            self.subject.header.apply_comment = Some(ApplyComment { opened, applied: passed });
        }
        reports
    }

    pub(super) fn roots_being_applied(&self) -> BTreeSet<&RootId> {
        self.queue_tx.queue.runs_of(&self.subject.id).filter(|run| run.is_apply()).map(|run| &run.root.id).collect()
    }
}
