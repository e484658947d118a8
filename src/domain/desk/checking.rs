//! Queueing a root's checks, taking in their results, and `approve_policies`.

use super::Desk;
use crate::domain::{
    approval::Evidence,
    audit::Deed,
    checks::{Check, CheckResult, Inspection, Mark},
    docket::Entry,
    event::Comment,
    gate::Obstacle,
    ids::ReportId,
    pull::PullRequest,
    queue::{Claim, Job, Phase, Request, Run},
    report::{Reply, Withdrawal},
    root::{Root, RootId},
    selector::Selector,
    waivers::{Plea, Waiver},
};

const REMEMBERED_WAIVERS: usize = 5000;

impl Desk {
    /// Forgets the results that the root has for the job's subject, and asks for new ones if it has such checks.
    pub(super) fn start_checks(&mut self, request: &Request, report: ReportId, root: &RootId, job: Job) {
        let (Some(entry), Some(subject)) = (self.docket.entries.get_mut(root), job.subject()) else { return };
        entry.checks.remove(&subject);
        let checks = self.board.policy.checks(&request.pull.repo, &entry.root);
        if checks.iter().any(|check| check.subject() == subject && check.applies_to(&entry.root, entry.plan())) {
            entry.checks.insert(subject, Inspection::Running);
            let is_outdated = |run: &Run| run.root.id == *root && run.job.subject() == Some(subject);
            self.board.withdraw(&request.pull, &Withdrawal::Replaced, is_outdated);
            self.board.inspect(report, root, subject, Inspection::Running);
            let (id, root) = (self.board.next_id(), entry.root.clone());
            self.board.admit(Run { id, request: request.clone(), report, root, job, phase: Phase::Queued(None) });
        }
    }

    pub fn finish_checks(&mut self, claim: &Claim, results: &[CheckResult]) {
        let run = &claim.run;
        let Some(subject) = run.job.subject().filter(|_| self.board.end_turn(claim)) else { return };
        self.board.inspect(run.report, &run.root.id, subject, Inspection::Done(results.to_vec()));
        if let Some(entry) = self.docket.entries.get_mut(&run.root.id) {
            let grades = results.iter().map(|result| (result.name.clone(), result.grade.clone()));
            entry.checks.insert(subject, Inspection::Done(grades.collect()));
        }
        self.revisit_if_owed();
    }

    pub(super) fn waive(
        &mut self,
        pull: &PullRequest,
        evidence: &Evidence,
        comment: &Comment,
        asked: &Selector,
        plea: &Plea,
    ) -> Reply {
        let selected: Vec<Entry> = self.selected(asked).into_iter().cloned().collect();
        if selected.is_empty() && !asked.is_everything() {
            return self.no_such_root(asked);
        }
        let (mut granted, mut denied) = (Vec::new(), Vec::new());
        for entry in &selected {
            for (waiver, is_owner) in self.failures(entry, pull, evidence, comment, plea) {
                let names = if is_owner { &mut granted } else { &mut denied };
                names.extend((!names.contains(&waiver.set)).then(|| waiver.set.clone()));
                match (is_owner, plea.takes_back) {
                    (false, _) => {}
                    (true, false) => self.grant(entry, waiver),
                    (true, true) => self.take_back(&entry.root, &waiver),
                }
            }
        }

        let gate = self.gate(pull, evidence);
        let lacks = |entry: &Entry| {
            let mut obstacles = gate.of_the_checks(entry, entry.plan()?);
            obstacles.retain(|obstacle| matches!(obstacle, Obstacle::PolicyFailed { .. }));
            (!obstacles.is_empty()).then(|| (entry.root.id.clone(), obstacles))
        };
        match (granted.is_empty(), denied.is_empty()) {
            (true, true) => Reply::NothingToWaive,
            (false, _) if plea.takes_back => Reply::WaiversCleared,
            _ => Reply::Waived {
                by: comment.by.clone(),
                granted,
                denied,
                lacking: selected.iter().filter_map(lacks).collect(),
            },
        }
    }

    /// The waivers that the comment asks for, each with whether its writer may give it. As with an approval, the plan
    /// must have been on show before.
    fn failures(
        &self,
        entry: &Entry,
        pull: &PullRequest,
        evidence: &Evidence,
        comment: &Comment,
        plea: &Plea,
    ) -> Vec<(Waiver, bool)> {
        let was_shown = |id| entry.showing(id).is_some_and(|showing| showing.at.as_second() < comment.at.as_second());
        let Some(plan) = entry.plan().filter(|plan| was_shown(plan.id)) else { return Vec::new() };
        let failure = |check| {
            let (set, Mark::Failed(items)) = (Check::policy_set(check)?, &entry.grade(check)?.mark) else {
                return None;
            };
            let waiver = Waiver {
                by: comment.by.clone(),
                root: entry.root.id.clone(),
                set: set.name.clone(),
                plan: plan.id,
                head: plan.head.clone(),
                fingerprint: plan.fingerprint.clone(),
                items: items.clone(),
            };
            let is_named = plea.set.as_ref().is_none_or(|name| *name == set.name);
            is_named.then(|| (waiver, set.may_be_waived_by(&comment.by, &pull.author, &pull.id.repo, evidence)))
        };
        let checks = self.board.policy.checks(&pull.id.repo, &entry.root);
        checks.iter().filter_map(failure).collect()
    }

    fn grant(&mut self, entry: &Entry, waiver: Waiver) {
        if let Some(plan) = entry.plan().filter(|_| !self.docket.cover.waivers.contains(&waiver)) {
            let deed = Deed::PolicyWaived { policy_set: waiver.set.clone(), plan: plan.into() };
            self.board.audit(&self.docket.pull, &entry.root, Some(&waiver.by), deed);
            self.docket.cover.waivers.push(waiver);
            super::keep_last(&mut self.docket.cover.waivers, REMEMBERED_WAIVERS);
        }
    }

    /// Everyone's, for that set.
    fn take_back(&mut self, root: &Root, like: &Waiver) {
        self.docket.cover.waivers.retain(|waiver| (&waiver.root, &waiver.set) != (&like.root, &like.set));
        self.board.audit(&self.docket.pull, root, Some(&like.by), Deed::WaiversCleared);
    }
}
