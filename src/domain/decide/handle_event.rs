//! Deciding one event: catching up with the forge, planning by itself, and running the command if there is one.

use super::{EventContext, Lookups, SubjectTx, keep_last};
use crate::domain::{
    base::Login,
    command::PlanScope,
    pull::{AutomergeChoice, PullRequest, PullState},
    records::{Event, Hold, Job, Push, Reply, RootEntry, RootSearch, Withdrawal},
    terraform::Unclaimed,
};

const LIKELY_REVIEWERS: usize = 10;

const REMEMBERED_PUSHES: usize = 100;

/// A merge queue has one commit of a pull request at a time, but its webhooks can come out of order or be lost.
const REMEMBERED_QUEUE_COMMITS: usize = 3;

impl SubjectTx {
    pub fn handle_event(&mut self, context: &EventContext<'_>, lookups: &Lookups) {
        let pull = context.pull;
        let wants_autoplan = context.wants_autoplan(&self.subject, &self.queue_tx.config);
        let is_newly_merged = self.subject.is_newly_merged(pull);
        if let Event::Pushed(push) = context.event {
            self.record_push(push);
        }
        if self.subject.kind().plans_latest_default_branch()
            && context.asks_for_plans()
            && let Some(by) = context.event.sender()
        {
            self.record_push(&Push { head: pull.head.clone(), by: by.clone() });
        }
        self.record_reviewers(lookups.review_facts.reviews.iter().map(|review| &review.by));
        let mut standing_plans = lookups.standing_plans.clone();
        standing_plans
            .retain(|root, shown| self.subject.entries.get(root).and_then(RootEntry::plan) == Some(&shown.plan));
        self.update_from_forge(pull);
        self.record_merge_queue(context.event);
        self.end_overdue_api_request();
        let found = lookups.roots.as_ref().and_then(|found| self.record_affected_roots(found.as_ref()));
        let plans_everything = context.plan_scope().is_some_and(PlanScope::is_full_round);
        if wants_autoplan
            && !plans_everything
            && let Some(found) = found
        {
            self.autoplan(pull, found, &lookups.review_facts, standing_plans);
        }
        if let Some(result) = lookups.merge.clone() {
            self.subject.header.automerge = AutomergeChoice::Disabled;
            self.reply(result.map_or_else(|cause| Reply::NotMerged { cause }, |()| Reply::Merged));
        }
        if is_newly_merged {
            self.mark_on_merge_roots();
        }
        self.run_command(context, found, &lookups.review_facts);
        if self.subject.has_pending_auto_apply() {
            self.request_auto_applies(pull, &lookups.review_facts);
        }
        if pull.state != PullState::Closed {
            self.mark_old_rounds_outdated();
        }
    }

    pub fn record_reviewers<'a>(&mut self, logins: impl IntoIterator<Item = &'a Login>) {
        let known = &mut self.subject.header.reviewers;
        known.extend(logins.into_iter().take(LIKELY_REVIEWERS.saturating_sub(known.len())).cloned());
    }

    /// Replies that an event could not be handled. A pusher is still recorded, so that their approval does not count.
    pub fn give_up(&mut self, event: Option<&Event>, cause: String) {
        match event {
            Some(Event::Resync | Event::Reviewed(_) | Event::Scan(_)) => return,
            Some(Event::Pushed(push)) => self.record_push(push),
            _ => {}
        }
        self.reply(Reply::GaveUp { cause });
    }

    fn record_push(&mut self, push: &Push) {
        let pushes = &mut self.subject.header.pushes;
        if !pushes.contains(push) {
            pushes.push(push.clone());
            keep_last(pushes, REMEMBERED_PUSHES);
        }
    }

    fn record_merge_queue(&mut self, event: &Event) {
        let commits = &mut self.subject.header.merge_queue_commits;
        match event {
            Event::EnteredMergeQueue(commit) if !commits.contains(commit) => commits.push(commit.clone()),
            Event::LeftMergeQueue(commit) => commits.retain(|known| known != commit),
            _ => {}
        }
        keep_last(commits, REMEMBERED_QUEUE_COMMITS);
    }

    /// Brings the subject's state up to date with `pull`, which is the pull request as the forge has it now.
    fn update_from_forge(&mut self, pull: &PullRequest) {
        let was_closed = self.subject.header.last_seen.as_ref().is_some_and(|seen| seen.state == PullState::Closed);
        if pull.state == PullState::Closed && !was_closed {
            self.supersede(&Withdrawal::Closed);
            // Only the roots that the pull request has applied to still have an entry.
            if !self.subject.entries.is_empty() {
                self.reply(Reply::ClosedWithChanges { roots: self.subject.entries.keys().cloned().collect() });
                self.request_scans(self.subject.entries.values().map(|entry| entry.root.clone()).collect());
            }
        } else if pull.state != PullState::Closed && !self.subject.is_current_for(pull) {
            self.supersede(&Withdrawal::PullChanged);
        }
        if pull.is_merged() || pull.state == PullState::Closed {
            self.release_holds(pull);
        }
        self.subject.header.last_seen = Some(pull.clone());
    }

    fn release_holds(&mut self, pull: &PullRequest) {
        let holds: Vec<Hold> =
            self.queue_tx.queue.holds.values().filter(|hold| hold.holder == pull.id).cloned().collect();
        holds.iter().for_each(|hold| self.queue_tx.release_hold(hold, None));
        for run in self.queue_tx.queue.runs.values_mut() {
            run.request.holder.take_if(|holder| *holder == pull.id);
        }
    }

    fn supersede(&mut self, why: &Withdrawal) {
        self.queue_tx.withdraw(&self.subject.id, why, |run| run.job != Job::Scan);
        self.subject.header.search = RootSearch::NotYet;
        self.subject.header.automerge = AutomergeChoice::AsConfigured;
        self.subject.header.approvals.clear();
        self.subject.header.unclaimed = Unclaimed::default();
        self.subject.header.resolutions.clear();
        self.subject.header.merge_queue_commits.clear();
        let digests: Vec<_> = self
            .subject
            .entries
            .values()
            .filter_map(|entry| Some((entry.root.id.clone(), entry.plan()?.changes_digest.clone())))
            .collect();
        // After two pushes in a row there may be no plans, and the earlier digests are still the ones to compare with.
        if !digests.is_empty() {
            self.subject.header.previous_changes = digests;
        }
        self.subject.entries.values_mut().for_each(|entry| entry.plan_report = None);
        self.subject.entries.retain(|_, entry| entry.applied.is_some());
        self.subject.entries.values_mut().for_each(RootEntry::forget_plans);
    }
}
