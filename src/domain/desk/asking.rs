//! Asking for applies, by `/apply` or by merging, and `/approve`.

use std::collections::BTreeSet;

use super::Desk;
use crate::domain::{
    approval::{Evidence, Review, Verdict},
    audit::Deed,
    board::Effect,
    docket::{CommentApproval, Entry, OnMerge, Standing},
    environment::Trigger,
    event::Comment,
    gate::{Asking, Gate, Obstacle},
    names::Login,
    plan::Plan,
    pull::PullRequest,
    queue::Job,
    report::{Heading, Line, Reply},
    root::{Root, RootId},
    selector::Selector,
};

/// The gate's answer for one root.
struct Admission {
    root: Root,
    verdict: Result<Plan, Vec<Obstacle>>,
}

impl Desk {
    /// Queues the plans that pass the gate, and says of each other root why not.
    pub(super) fn apply(&mut self, pull: &PullRequest, evidence: &Evidence, comment: &Comment, asked: &Selector) {
        let selected = self.selected(asked);
        if selected.is_empty() && !asked.is_everything() {
            return self.reply(self.no_such_root(asked));
        }
        let under_way = self.under_way();
        let (repeated, open): (Vec<&Entry>, Vec<&Entry>) =
            selected.into_iter().filter(|entry| entry.has_work()).partition(|entry| under_way.contains(&entry.root.id));
        if open.len() > 1 && !asked.keeps_to(&self.docket.cover.preferences.regexp_prefixes) {
            return self.reply(Reply::RegexTooWide(self.docket.cover.preferences.regexp_prefixes.clone()));
        }
        if open.is_empty() && repeated.is_empty() && !self.docket.awaited_files().is_empty() {
            return self.tell_of_unclaimed();
        }
        if open.is_empty() {
            let reply = if repeated.is_empty() { Reply::NothingToApply } else { Reply::AlreadyAsked };
            return self.reply(reply);
        }
        let asking = Asking::Comment { at: comment.at, by_name: asked.names_a_root() };
        let admissions = self.admit(&self.gate(pull, evidence), open, asking);
        self.queue_applies(pull, Some(&comment.by), admissions);
    }

    /// Notes which roots the merge asks to apply.
    pub(super) fn note_merge(&mut self) {
        let (policy, repo) = (&self.board.policy, &self.docket.pull.repo);
        for entry in self
            .docket
            .entries
            .values_mut()
            .filter(|entry| !entry.is_only_named() && entry.standing != Standing::Skipped)
        {
            if policy.rules(repo, &entry.root).trigger() == Trigger::OnMerge {
                entry.on_merge = OnMerge::Due;
            }
        }
    }

    /// Asks for the applies that the merge is owed, as their plans come to be shown.
    pub(super) fn apply_on_merge(&mut self, pull: &PullRequest, evidence: &Evidence) {
        let under_way = self.under_way();
        let is_ripe = |entry: &&Entry| match &entry.standing {
            Standing::Planning(_) | Standing::Deferred(_) => false,
            Standing::Planned(plan) => {
                plan.has_changes() && !entry.is_being_checked() && entry.showing(plan.id).is_some()
            }
            _ => entry.has_work(),
        };
        let owed = self
            .docket
            .entries
            .values()
            .filter(|entry| entry.on_merge != OnMerge::No && !under_way.contains(&entry.root.id));
        let mut admissions = self.admit(&self.gate(pull, evidence), owed.filter(is_ripe).collect(), Asking::Merge);
        admissions.retain(|Admission { root, verdict }| {
            let Some(entry) = self.docket.entries.get_mut(&root.id) else { return false };
            let only_waits = matches!(verdict.as_ref().map_err(Vec::as_slice), Err([Obstacle::OthersFirst(_)]));
            let is_news = !only_waits || entry.on_merge == OnMerge::Due;
            entry.on_merge = if only_waits { OnMerge::AfterOthers } else { OnMerge::No };
            is_news
        });
        self.queue_applies(pull, None, admissions);
    }

    /// The gate needs the forge's word, so an apply that the merge is still owed takes a visit. So does a merge.
    pub(super) fn revisit_if_owed(&mut self) {
        let is_due_a_merge =
            self.docket.cover.seen.as_ref().is_some_and(|pull| self.docket.is_due_a_merge(pull, &self.board.policy));
        if is_due_a_merge || self.docket.is_owed_an_apply() {
            self.board.emit(Effect::Revisit(self.docket.pull.clone()));
        }
    }

    fn under_way(&self) -> BTreeSet<&RootId> {
        self.board.queue.runs_of(&self.docket.pull).filter(|run| run.is_apply()).map(|run| &run.root.id).collect()
    }

    /// The verdicts in the order in which to queue them: each root after its prerequisites, and protected ones as late
    /// as that allows.
    fn admit(&self, gate: &Gate<'_>, entries: Vec<&Entry>, asking: Asking) -> Vec<Admission> {
        let mut open: Vec<_> =
            entries.iter().map(|&entry| (entry, gate.admit(entry, asking), gate.prerequisites(entry))).collect();
        open.sort_by_cached_key(|(entry, ..)| self.rules(&entry.root).is_protected());
        let has_failed = |entry: &&&Entry| {
            matches!(entry.standing, Standing::ApplyFailed | Standing::Interrupted(_))
                && !self.rules(&entry.root).is_protected()
        };
        let failed: Vec<_> = entries.iter().filter(has_failed).map(|entry| &entry.root.id).collect();
        for (_, _, first) in open.iter_mut().filter(|(entry, ..)| self.rules(&entry.root).is_protected()) {
            first.extend(failed.iter().filter(|root| !first.contains(root)).collect::<Vec<_>>());
        }
        let (mut queued, mut admissions) = (self.under_way(), Vec::new());
        while let Some(next) = open
            .iter()
            .position(|(_, obstacles, first)| obstacles.is_empty() && first.iter().all(|root| queued.contains(root)))
        {
            let (entry, ..) = open.remove(next);
            queued.insert(&entry.root.id);
            admissions
                .push(Admission { root: entry.root.clone(), verdict: entry.plan().cloned().ok_or_else(Vec::new) });
        }
        for (entry, mut obstacles, first) in open {
            let first: Vec<_> = first.into_iter().filter(|root| !queued.contains(root)).cloned().collect();
            let is_in_cycle = matches!(entry.standing, Standing::InCycle(_));
            obstacles.extend((!first.is_empty() && !is_in_cycle).then_some(Obstacle::OthersFirst(first)));
            admissions.push(Admission { root: entry.root.clone(), verdict: Err(obstacles) });
        }
        admissions
    }

    fn queue_applies(&mut self, pull: &PullRequest, by: Option<&Login>, admissions: Vec<Admission>) {
        if admissions.is_empty() {
            return;
        }
        let request = self.new_request(pull, by, self.docket.cover.preferences.applies);
        let heading = Heading::Applies { head: pull.head.clone() };
        let reports = self.open_reports(&heading, admissions.iter().map(|admission| &admission.root.id));
        for (Admission { root, verdict }, report) in admissions.into_iter().zip(reports) {
            let deed = match verdict {
                Ok(plan) => Deed::ApplyRequested {
                    plan: (&plan).into(),
                    run: self.enqueue(&request, report, root.clone(), Job::Apply(Box::new(plan))),
                },
                Err(obstacles) => {
                    self.board.write(report, &root.id, Line::Refused(obstacles.clone()));
                    Deed::refused(&obstacles)
                }
            };
            self.board.audit(&pull.id, &root, by, deed);
        }
    }

    /// Records the approval, and answers with what it is worth. `evidence` must know the commenter.
    pub(super) fn approve(&mut self, pull: &PullRequest, evidence: &Evidence, comment: &Comment, asked: &Selector) {
        let selected = self.selected(asked);
        if selected.is_empty() && !asked.is_everything() {
            return self.reply(self.no_such_root(asked));
        }
        let plans: Vec<_> = selected
            .into_iter()
            .filter_map(|entry| Some((entry, entry.plan().filter(|plan| plan.has_changes())?)))
            .collect();
        if plans.is_empty() {
            return self.reply(Reply::NothingToApprove);
        }
        let (by, only) = (comment.by.clone(), asked.environment.clone());
        let review = Review { by, verdict: Verdict::Approved, commit: Some(pull.head.clone()), at: comment.at, only };
        let mut evidence = evidence.clone();
        evidence.reviews.insert(0, review.clone());
        let gate = self.gate(pull, &evidence);
        let lacks =
            |(entry, plan): (&Entry, _)| Some((entry.root.id.clone(), gate.of_the_approvals(entry, plan).err()?));
        let lacking = plans.into_iter().filter_map(lacks).collect();

        let approvals = &mut self.docket.cover.approvals;
        approvals.retain(|earlier| (&earlier.review.by, &earlier.review.only) != (&review.by, &review.only));
        approvals.push(CommentApproval { comment: comment.id, review });
        self.reply(Reply::Approved { by: comment.by.clone(), lacking });
    }
}
