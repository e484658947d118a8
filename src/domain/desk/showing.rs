//! Making a plan its root's own, and showing it.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::{Desk, keep_last};
use crate::domain::{
    approval::{Evidence, Showing},
    board::Effect,
    docket::{Entry, Standing},
    environment::Trigger,
    guards::extra_approvals,
    highlights::Highlights,
    ids::ReportId,
    outline::Outline,
    plan::{MadePlan, Plan, fingerprint},
    queue::{Job, Request, Run},
    report::{Line, NextStep, Shown},
    root::{Fate, Root, RootId},
};

const SHOWN_BYTES: usize = 60_000;
const REMEMBERED_SHOWINGS: usize = 50;

impl Desk {
    /// Makes `made` the root's plan, ready to be shown. `None` if the root turns out to have only moved.
    pub(super) fn adopt(&mut self, run: &Run, made: &MadePlan) -> Option<Box<Shown>> {
        self.record(made);
        let (outline, highlights) = (made.outline.within(SHOWN_BYTES), Highlights::of(made));
        self.show(&run.request, run.report, &made.root, &made.plan, (outline, highlights))
    }

    /// Only its head and its source are new. So it is shown and checked like a new plan, and needs new approvals.
    pub(super) fn show_again(&mut self, request: &Request, report: ReportId, root: Root, earlier: Shown) {
        let Shown { plan, outline, highlights, made_for, .. } = earlier;
        let (id, head, made_for) = (root.id.clone(), request.head.clone(), made_for.or(Some(plan.head.clone())));
        let fingerprint = plan.gist.as_ref().map(|gist| fingerprint(&head, gist));
        let plan = Plan { head, source: root.source.clone(), fingerprint, ..*plan };
        let root = Root { state: Some(plan.state.clone()), ..root };
        if let Some(shown) = self.show(request, report, &root, &plan, (outline, highlights)) {
            self.board.write(report, &id, Line::Planned(Box::new(Shown { made_for, ..*shown })));
        }
    }

    fn show(
        &mut self,
        request: &Request,
        report: ReportId,
        root: &Root,
        plan: &Plan,
        (outline, highlights): (Outline, Highlights),
    ) -> Option<Box<Shown>> {
        let entry = self.docket.entries.get_mut(&root.id)?;
        (entry.root, entry.standing, entry.last_plan) =
            (root.clone(), Standing::Planned(Box::new(plan.clone())), Some(plan.id));
        // A deleted root plans clean because it was destroyed, which must not be forgotten.
        if matches!(root.fate, Fate::Lingering | Fate::Named) && entry.is_settled() {
            entry.applied = None;
        }
        self.notice_moves();
        self.start_checks(request, report, &root.id, Job::CheckCode);
        self.start_checks(request, report, &root.id, Job::CheckPlan(Box::new(plan.clone())));
        let entry = self.docket.entries.get(&root.id).filter(|entry| entry.standing != Standing::Moved)?;
        let hold = root.state_key().and_then(|state| self.board.queue.holds.get(state));
        let held_by =
            hold.filter(|hold| hold.pull != self.docket.pull).map(|hold| hold.pull.seen_from(&self.docket.pull));
        let alarms: Vec<_> = self.rules(root).guards().iter().filter_map(|guard| guard.alarm(plan, None)).collect();
        let next = self.next_step(entry, plan, extra_approvals(&alarms));
        Some(Box::new(Shown {
            plan: Box::new(plan.clone()),
            outline,
            highlights,
            made_for: None,
            novelty: self.docket.novelty_of(&root.id, plan),
            next,
            fate: root.fate,
            twin: root.twin.as_ref().map(|twin| twin.id.clone()),
            governor: Some(root.governor()),
            held_by,
            alarms,
        }))
    }

    /// Records that a comment with these plans was on the forge at `at`, by its clock.
    pub fn mark_shown<'a>(&mut self, plans: impl IntoIterator<Item = (&'a RootId, &'a Plan)>, at: Timestamp) {
        let mut is_news = false;
        let head = self.docket.cover.seen.as_ref().map(|pull| &pull.head);
        for (root, plan) in plans.into_iter().filter(|(_, plan)| Some(&plan.head) == head) {
            let Some(entry) = self.docket.entries.get_mut(root) else { continue };
            if entry.showings.last().is_none_or(|last| last.plan < plan.id) {
                let (fingerprint, args_by) = (plan.fingerprint.clone(), plan.args.by().cloned());
                entry.showings.push(Showing { plan: plan.id, fingerprint, args_by, at });
                keep_last(&mut entry.showings, REMEMBERED_SHOWINGS);
                is_news = true;
            }
        }
        if is_news {
            self.revisit_if_owed();
        }
    }

    /// Where the code does not tell a state, only the plans show that a deleted root lives on in another.
    fn notice_moves(&mut self) {
        let kept = self.docket.entries.values().filter(|entry| entry.root.fate != Fate::Removed);
        let kept: BTreeSet<_> = kept.filter_map(|entry| entry.root.state_key().cloned()).collect();
        for entry in
            self.docket.entries.values_mut().filter(|entry| entry.root.fate == Fate::Removed && entry.plan().is_some())
        {
            if entry.root.state_key().is_some_and(|state| kept.contains(state)) {
                entry.standing = Standing::Moved;
            }
        }
    }

    pub(super) fn record(&mut self, made: &MadePlan) {
        let (pull, plan) = (self.docket.pull.clone(), Box::new(made.plan.clone()));
        self.board.emit(Effect::RecordPlan {
            pull,
            plan,
            changes: made.changes.clone(),
            outline: made.outline.clone(),
        });
        self.docket.entries.get_mut(&made.root.id).into_iter().for_each(|entry| entry.last_plan = Some(made.plan.id));
    }

    fn next_step(&self, entry: &Entry, plan: &Plan, extra_approvals: usize) -> NextStep {
        let (rules, nobody) = (entry.rules(&self.board.policy, &self.docket.pull.repo), Evidence::default());
        match self.docket.cover.seen.as_ref().map(|pull| (pull, self.gate(pull, &nobody).lasting_obstacle(entry, plan)))
        {
            _ if !plan.has_changes() => NextStep::Nothing,
            Some((_, Some(obstacle))) => NextStep::Blocked(obstacle),
            seen => {
                let awaits_the_merge = seen.is_none_or(|(pull, _)| !pull.is_merged());
                let trigger = if awaits_the_merge { rules.trigger() } else { Trigger::Comment };
                NextStep::Apply {
                    approvals: rules.approvals + extra_approvals,
                    from: rules.approvers().to_vec(),
                    trigger,
                }
            }
        }
    }
}
