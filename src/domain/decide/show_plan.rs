//! Making a new plan its root's current plan, starting its checks, and recording when it was shown.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{SubjectTx, keep_last};
use crate::domain::{
    base::ReportId,
    pull::{MAX_COMMENT_BYTES, ReviewFacts},
    records::{
        Effect, FirstListed, FirstShown, FollowUpLimits, Job, NextStep, Report, RootEntry, RootLine, RootStatus, Run,
        RunRequest, ShownPlan, Withdrawal,
    },
    rules::{ApplyTrigger, ApprovalCovers, CheckProgress, extra_approvals},
    terraform::{Highlights, NewPlan, Outline, Plan, PlanArgs, Root, RootChange, RootId, StateFinding},
};

const SHOWN_BYTES: usize = MAX_COMMENT_BYTES - 5_000;
const REMEMBERED_SHOWN_PLANS: usize = 50;

impl SubjectTx {
    /// Makes `made` the root's plan, and returns it for showing. `None` if the root turns out to have only moved.
    pub(super) fn accept_plan(&mut self, run: &Run, made: &NewPlan) -> Option<Box<ShownPlan>> {
        self.record_plan(made);
        if let Some(entry) = self.subject.entries.get_mut(&made.root.id) {
            let is_unasked = run.is_apply() || (run.request.by.is_none() && !run.request.is_recheck);
            entry.note_new_plan(is_unasked);
        }
        let outline = made.outline.within(SHOWN_BYTES);
        let highlights = Highlights::of(made);
        let shown = self.show(&run.request, run.report, &made.root, &made.plan, (outline, highlights));
        match &shown {
            None => self.record_missing_root(&made.root, &made.plan.head),
            Some(_) if !made.plan.has_changes() && made.plan.args == PlanArgs::default() => {
                self.record_clean_plan(&made.root, &made.plan.head)
            }
            Some(_) => {}
        }
        self.plan_former_state(run, made);
        self.note_reasons_to_recheck(&made.root);
        let own = self.subject.id.number.pull_number();
        let carries = made.owed.iter().filter(|change| change.pull.is_none() || change.pull != own);
        shown.map(|shown| Box::new(ShownPlan { carries: carries.cloned().collect(), ..*shown }))
    }

    /// Shows a plan that stands after a push for the new head. It is checked like a new plan.
    pub(super) fn show_again(&mut self, request: &RunRequest, report: ReportId, root: Root, earlier: ShownPlan) {
        let ShownPlan { plan, outline, highlights, reported, carries, .. } = earlier;
        let id = root.id.clone();
        let plan = plan.standing_for(request.head.clone(), root.source.clone());
        let made_for = Some(plan.made_for().clone());
        let root = Root { state: Some(plan.state.clone()), reported, ..root };
        if let Some(shown) = self.show(request, report, &root, &plan, (outline, highlights)) {
            self.queue_tx.write_line(
                report,
                &id,
                RootLine::Planned(Box::new(ShownPlan { made_for, carries, ..*shown })),
            );
            self.note_reasons_to_recheck(&root);
        }
    }

    fn show(
        &mut self,
        request: &RunRequest,
        report: ReportId,
        root: &Root,
        plan: &Plan,
        (outline, highlights): (Outline, Highlights),
    ) -> Option<Box<ShownPlan>> {
        let entry = self.subject.entries.get_mut(&root.id)?;
        entry.root = root.clone();
        entry.status = RootStatus::Planned(Box::new(plan.clone()));
        entry.last_plan = Some(plan.id);
        entry.is_destroyed = false;
        entry.shown_bytes = outline.blocks.iter().map(|block| block.text.len()).sum();
        // A root that plans clean has nothing left from an earlier apply. A deleted root is the exception: it plans
        // clean because it was destroyed, which must stay on record.
        let has_left_its_state = entry.as_applied().is_some_and(|applied| applied.state != root.state);
        if matches!(root.change, RootChange::Reverted | RootChange::Named) && entry.is_done() && !has_left_its_state {
            (entry.applied, entry.applied_root) = (None, None);
        }
        self.detect_moves();
        self.start_checks(request, report, &root.id, Job::CheckCode);
        self.start_checks(request, report, &root.id, Job::CheckPlan(Box::new(plan.clone())));
        let entry = self.subject.entries.get(&root.id).filter(|entry| entry.status != RootStatus::Moved)?;
        let hold = root.state_key().and_then(|state| self.queue_tx.queue.holds.get(state));
        let held_by =
            hold.filter(|hold| hold.holder != self.subject.id).map(|hold| hold.holder.reference_from(&self.subject.id));
        let guards: Vec<_> = self.rules(root).guards().iter().filter_map(|guard| guard.check(plan, None)).collect();
        let next = self.next_step(entry, plan, extra_approvals(&guards));
        Some(Box::new(ShownPlan {
            plan: Box::new(plan.clone()),
            outline,
            highlights,
            made_for: None,
            comparison: self.subject.compare_with_previous(&root.id, plan),
            next,
            change: root.change,
            protected_alias: root.protected_alias.as_ref().map(|protected_alias| protected_alias.id.clone()),
            rules_root: Some(root.rules_root()),
            held_by,
            guards,
            reported: root.reported.clone(),
            carries: Vec::new(),
        }))
    }

    /// Records that a comment was on the forge at `at`, by the forge's clock.
    pub fn mark_shown(&mut self, report: &Report, at: Timestamp) {
        let mut is_new = false;
        let head = self.subject.header.last_seen.as_ref().map(|pull| &pull.head);
        let (config, repo) = (&self.queue_tx.config, &self.subject.id.repo);
        for (root, plan) in report.plans().filter(|(_, plan)| Some(&plan.head) == head) {
            let is_later = |entry: &RootEntry| entry.shown_plans.last().is_none_or(|last| last.plan < plan.id);
            if self.subject.entries.get(root).is_some_and(is_later)
                && let Some(entry) = self.subject.entries.get_mut(root)
            {
                // A plan that was replaced before it reached the forge is not what a later plan follows up.
                let covers_layers = config.rules(repo, &entry.root).covers == ApprovalCovers::Layers
                    && entry.last_plan == Some(plan.id);
                entry.shown_plans.push(FirstShown {
                    plan: plan.id,
                    fingerprint: plan.fingerprint.clone(),
                    args_by: plan.args.by().cloned(),
                    at,
                    follow_up_limits: covers_layers.then(|| FollowUpLimits::of_plan(plan)),
                });
                keep_last(&mut entry.shown_plans, REMEMBERED_SHOWN_PLANS);
                is_new = true;
            }
        }
        for root in report.deferred_roots(head) {
            let is_unlisted = |entry: &RootEntry| {
                matches!(entry.status, RootStatus::Deferred(_))
                    && entry.listed.is_none()
                    && entry.shown_plans.is_empty()
            };
            if self.subject.entries.get(root).is_some_and(is_unlisted)
                && let Some(entry) = self.subject.entries.get_mut(root)
            {
                entry.listed = Some(FirstListed { at, follow_up_limits: FollowUpLimits::of_deferred(&entry.root) });
            }
        }
        if is_new {
            self.resync_if_work_is_due();
        }
    }

    /// Records that the forge refuses the comment with these plans. A plan that was never shown cannot be applied, so its
    /// root counts as failed, and no status is green for it.
    pub fn fail_unshown<'a>(&mut self, plans: impl IntoIterator<Item = (&'a RootId, &'a Plan)>) {
        for (root, plan) in plans.into_iter().filter(|(_, plan)| plan.has_changes()) {
            let is_unshown = |entry: &RootEntry| {
                entry.plan().is_some_and(|own| own.id == plan.id) && entry.first_shown(plan.id).is_none()
            };
            if self.subject.entries.get(root).is_some_and(is_unshown) {
                self.fail_plan(root);
            }
        }
    }

    /// Finds the deleted roots whose state another root now uses. Where the code does not tell a state, only plans can.
    fn detect_moves(&mut self) {
        if self.subject.entries.values().all(|entry| entry.root.change != RootChange::Removed) {
            return;
        }
        let kept = self.subject.entries.values().filter(|entry| entry.root.change != RootChange::Removed);
        let kept: BTreeSet<_> = kept.filter_map(|entry| entry.root.state_key().cloned()).collect();
        for entry in self
            .subject
            .entries
            .values_mut_where(|entry| entry.root.change == RootChange::Removed && entry.plan().is_some())
        {
            let has_moved = matches!(entry.root.finding(), Some(StateFinding::MovedTo(_)));
            if has_moved || entry.root.state_key().is_some_and(|state| kept.contains(state)) {
                entry.status = RootStatus::Moved;
            }
        }
    }

    pub(super) fn record_plan(&mut self, made: &NewPlan) {
        self.queue_tx.emit(Effect::RecordPlan {
            subject: self.subject.id.clone(),
            plan: Box::new(made.plan.clone()),
            changes: made.changes.clone(),
            outline: made.outline.clone(),
        });
        if let Some(entry) = self.subject.entries.get_mut(&made.root.id) {
            entry.last_plan = Some(made.plan.id);
        }
    }

    fn next_step(&self, entry: &RootEntry, plan: &Plan, extra_approvals: usize) -> NextStep {
        if !plan.has_changes() {
            return NextStep::Nothing;
        }
        let pull = self.subject.header.last_seen.as_ref();
        let no_reviews = ReviewFacts::default();
        let obstacle = pull.and_then(|pull| self.gate(pull, &no_reviews).obstacle_despite_approval(entry, plan));
        if let Some(obstacle) = obstacle {
            return NextStep::Blocked(obstacle);
        }
        if entry.standing_request().is_some() {
            return NextStep::WhenReady;
        }
        let rules = entry.rules(&self.queue_tx.config, &self.subject.id.repo);
        let trigger = if pull.is_some_and(|pull| pull.is_merged()) { ApplyTrigger::Comment } else { rules.trigger() };
        NextStep::Apply { approvals: rules.approvals + extra_approvals, from: rules.approvers().to_vec(), trigger }
    }

    /// Forgets the root's results for the job's target, and queues the job if the root has checks of that target.
    pub(super) fn start_checks(&mut self, request: &RunRequest, report: ReportId, root: &RootId, job: Job) {
        let (Some(entry), Some(target)) = (self.subject.entries.get_mut(root), job.check_target()) else { return };
        entry.checks.remove(&target);
        let checks = self.queue_tx.config.checks(&request.subject.repo, &entry.root);
        if checks.iter().any(|check| check.target() == target && check.applies_to(&entry.root, entry.plan())) {
            entry.checks.insert(target, CheckProgress::Running);
            let is_outdated = |run: &Run| run.root.id == *root && run.job.check_target() == Some(target);
            self.queue_tx.withdraw(&request.subject, &Withdrawal::Replaced, is_outdated);
            self.queue_tx.report_checks(report, root, target, CheckProgress::Running);
            let id = self.queue_tx.next_id();
            let root = entry.root.clone();
            self.queue_tx.insert_run(Run::new(id, request.clone(), report, root, job));
        }
    }
}
