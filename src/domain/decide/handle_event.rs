//! Deciding one event: catching up with the forge, planning by itself, and running the command if there is one.

use super::{
    EventContext, Lookups, SearchPurpose, SubjectTx, keep_last, overwritten_roots, search::Search,
    standing_plans::StandingPlans,
};
use crate::domain::{
    base::Login,
    pull::{AutomergeChoice, Mergeability, PullRequest, PullState, ReviewFacts},
    records::{
        Event, Hold, HoldState, Interest, Job, MergeRecord, Push, Reply, RequestEnd, RootEntry, RootSearch, Withdrawal,
    },
    terraform::Unclaimed,
};

const LIKELY_REVIEWERS: usize = 10;

/// A merge queue has one commit of a pull request at a time, but its webhooks can come out of order or be lost.
const REMEMBERED_QUEUE_COMMITS: usize = 3;

impl SubjectTx {
    pub fn handle_event(&mut self, context: &EventContext<'_>, lookups: &Lookups) {
        let pull = context.pull;
        let purpose = context.search_purpose(&self.subject, &self.queue_tx.config);
        let is_newly_merged = self.subject.is_newly_merged(pull);
        match context.event {
            Event::Opened(head) => _ = self.subject.header.first_head.get_or_insert_with(|| head.clone()),
            Event::Pushed(push) => self.record_push(push),
            _ => {}
        }
        if self.subject.kind().plans_latest_default_branch()
            && context.asks_for_plans()
            && let Some(by) = context.event.sender()
        {
            self.record_push(&Push { head: pull.head.clone(), by: by.clone() });
        }
        self.record_pushers(&pull.head, &lookups.pushers);
        if let Some(facts) = lookups.read_review_facts() {
            self.record_review_facts(facts);
            self.subject.header.must_read_reviews = false;
        }
        // What a person has done gets its result in a new comment, which notifies them.
        if *context.event != Event::Resync {
            self.subject.header.apply_comment = None;
        }
        let before = self.subject.clone();
        let is_superseded = pull.state != PullState::Closed && !before.is_current_for(pull);
        self.record_reviewers(lookups.review_facts.reviews.iter().map(|review| &review.by));
        self.queue_tx.record_deploy_freezes(&pull.id.repo, lookups.review_facts.freezes.as_deref());
        let mut standing_plans = lookups.standing_plans.clone();
        standing_plans
            .retain(|root, shown| self.subject.entries.get(root).and_then(RootEntry::plan) == Some(&shown.plan));
        let standing_plans = StandingPlans::of(&before, pull, standing_plans);
        self.update_from_forge(pull);
        self.record_merge_queue(context.event);
        self.end_overdue_api_request();
        if context.is_autoplan_denied() || purpose == Some(SearchPurpose::Autoplan) {
            self.subject.header.is_autoplan_denied = context.is_autoplan_denied();
        }

        let overwritten = overwritten_roots(&self.subject, &lookups.state_writes);
        self.forget_overwritten(&overwritten);
        let found = self.record_search(context, lookups, Search { purpose, standing_plans, overwritten });
        if is_superseded {
            self.carry_over_push(&before, pull);
        }
        if let Some(commits) = &lookups.merged_commits {
            self.record_merge(pull, commits);
        }
        if let Some(result) = lookups.merge.clone() {
            self.subject.header.automerge = AutomergeChoice::Disabled;
            self.reply(result.map_or_else(|cause| Reply::NotMerged { cause }, |()| Reply::Merged));
        }
        if is_newly_merged {
            self.mark_on_merge_roots();
        }
        self.run_command(context, found, lookups, is_superseded);
        self.request_auto_applies(pull, lookups);
        if pull.state != PullState::Closed {
            self.mark_old_rounds_outdated();
        }
        self.start_recheck_if_due();
        // The change may be the end of the pipeline that an automerge waits for.
        if *context.event == Event::Changed && self.subject.should_automerge(pull, &self.queue_tx.config) {
            self.request_resync();
        }
    }

    /// Has the next event read the reviews, because `by` has changed theirs.
    pub fn leave_review_to_next_event(&mut self, by: &Login) {
        self.record_reviewers([by]);
        self.subject.header.must_read_reviews = true;
        self.subject.header.apply_comment = None;
    }

    /// Keeps the reviews for the comment and the `approval` status. The gate never relies on this copy.
    pub(super) fn record_review_facts(&mut self, facts: &ReviewFacts) {
        self.subject.header.last_reviews =
            ReviewFacts { mergeability: Mergeability::default(), freezes: None, ..facts.clone() };
        self.subject.header.reviews_read_under = Some(self.queue_tx.config.rules_digest.clone());
    }

    fn record_reviewers<'a>(&mut self, logins: impl IntoIterator<Item = &'a Login>) {
        let known = &mut self.subject.header.reviewers;
        known.extend(logins.into_iter().take(LIKELY_REVIEWERS.saturating_sub(known.len())).cloned());
    }

    /// Replies that an event could not be handled. A pusher is still recorded, so that their approval does not count.
    pub fn give_up(&mut self, event: Option<&Event>, cause: String) {
        if let Some(Event::Pushed(push)) = event {
            self.record_push(push);
        }
        // The event may be the recheck that is due, and the subject's comments must not wait for that for ever.
        if self.subject.header.recheck_for.take().is_some() {
            self.subject.header.search = RootSearch::Failed;
        } else if matches!(event, Some(Event::Resync | Event::Reviewed(_) | Event::Scan(_))) {
            return;
        }
        self.reply(Reply::GaveUp { cause });
    }

    /// Like [`Self::give_up`], for an event that the server has not survived. The head's files may be the cause, so
    /// nothing reads them again unasked. What needs no file is still done, such as releasing the holds after a merge.
    pub fn set_head_aside(&mut self, event: Option<&Event>, pull: &PullRequest, cause: String) {
        if let Some(Event::Pushed(push)) = event {
            self.record_push(push);
        }
        self.end_standing_requests(RequestEnd::Failure, None);
        self.update_from_forge(pull);
        let header = &mut self.subject.header;
        (header.search, header.recheck_for, header.is_head_set_aside) = (RootSearch::Failed, None, true);
        self.reply(Reply::GaveUp { cause });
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
    pub(super) fn update_from_forge(&mut self, pull: &PullRequest) {
        let was_closed = self.subject.header.last_seen.as_ref().is_some_and(|seen| seen.state == PullState::Closed);
        if pull.state == PullState::Closed && !was_closed {
            self.end_standing_requests(RequestEnd::Closed, None);
            self.supersede(&Withdrawal::Closed);
            let applied = self.subject.entries.values().filter(|entry| entry.applied.is_some());
            let applied: Vec<_> = applied.map(|entry| entry.root.clone()).collect();
            if !applied.is_empty() {
                self.reply(Reply::ClosedWithChanges { roots: applied.iter().map(|root| root.id.clone()).collect() });
                self.request_scans(applied);
            }
        } else if pull.state != PullState::Closed && !self.subject.is_current_for(pull) {
            self.supersede(&Withdrawal::PullChanged);
            self.subject.header.living_comment = None;
        }
        if pull.has_ended() {
            self.release_holds(pull);
        } else {
            self.take_holds_again();
        }
        if self.subject.is_newly_merged(pull) && pull.base != pull.default_branch {
            self.announce(Interest::in_base(&pull.id.repo, &pull.base));
        }
        if self.subject.awaits_merge_record(pull) {
            self.subject.header.merge_record = MergeRecord::Due;
        }
        self.record_earlier_head(pull);
        self.subject.header.last_seen = Some(pull.as_stored());
    }

    fn release_holds(&mut self, pull: &PullRequest) {
        let holds: Vec<Hold> = self.queue_tx.queue.holds_of(&pull.id).cloned().collect();
        let by = self.queue_tx.acting_login();
        holds.iter().for_each(|hold| self.queue_tx.release_hold(hold, by.as_ref()));
        if pull.state == PullState::Closed {
            let applied = holds.into_iter().filter(|hold| hold.hold_state == HoldState::Applied);
            self.subject.header.holds_before_closing.extend(applied);
        }
        for run in self.queue_tx.queue.runs.values_mut_where(|run| run.request.holder.as_ref() == Some(&pull.id)) {
            run.request.holder = None;
        }
    }

    /// Gives a reopened pull request the holds that it had, except those that another has taken since.
    fn take_holds_again(&mut self) {
        for hold in std::mem::take(&mut self.subject.header.holds_before_closing) {
            let queue = &mut self.queue_tx.queue;
            let is_being_written = queue.runs.values().any(|run| {
                run.has_started_applying() && run.state_key() == Some(&hold.state) && *run.subject() != hold.holder
            });
            if !is_being_written {
                queue.holds.get_or_insert_with(hold.state.clone(), || hold);
            }
        }
    }

    fn supersede(&mut self, why: &Withdrawal) {
        self.queue_tx.withdraw(&self.subject.id, why, |run| run.job != Job::Scan);
        self.subject.header.search = RootSearch::NotYet;
        self.subject.header.automerge = AutomergeChoice::AsConfigured;
        self.subject.header.approvals.clear();
        self.subject.header.when_ready.clear();
        self.subject.header.unclaimed = Unclaimed::default();
        self.subject.header.resolutions.clear();
        self.subject.header.merge_queue_commits.clear();
        self.subject.header.recheck_for = None;
        self.subject.header.is_autoplan_denied = false;
        self.subject.header.is_head_set_aside = false;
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
        self.subject.entries.retain(|_, entry| entry.outlasts_pushes());
        self.subject.entries.values_mut().for_each(RootEntry::forget_plans);
    }
}
