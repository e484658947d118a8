//! `/approve`: an approval by comment.

use crate::domain::{
    command::Selector,
    decide::{SubjectTx, gate::ids_that_must_be_named},
    pull::{PullRequest, Review, ReviewFacts, Verdict},
    records::{Comment, CommentApproval, Reply, RootEntry},
    rules::ApplyTrigger,
};

impl SubjectTx {
    /// Records the approval, and replies with the approvals that are still missing. `review_facts` must include the
    /// commenter's access level and teams.
    pub(super) fn approve(
        &mut self,
        pull: &PullRequest,
        review_facts: &ReviewFacts,
        comment: &Comment,
        asked: &Selector,
    ) {
        let selected = match self.require_selected(asked) {
            Ok(selected) => selected,
            Err(refusal) => return self.reply(refusal),
        };
        let plans: Vec<_> = selected
            .into_iter()
            .filter_map(|entry| Some((entry, entry.plan().filter(|plan| plan.has_changes())?)))
            .collect();
        if plans.is_empty() {
            return self.reply(Reply::NothingToApprove);
        }
        let earlier = self.subject.earlier_head_at(comment.at).filter(|_| comment.reviewed_commit.is_none());
        // The head decides in which files a plan's programs run, so it must not be a guess.
        if let Some(earlier) = earlier.filter(|earlier| earlier.may_have_ended_before(comment.at))
            && plans.iter().any(|(_, plan)| plan.stands_for(&earlier.head) && !plan.is_program_free)
        {
            return self.reply(Reply::ApprovedHeadUnknown);
        }
        let commit = comment.reviewed_commit.as_ref().or(earlier.map(|earlier| &earlier.head));
        let review = Review {
            by: comment.by.clone(),
            verdict: Verdict::Approved,
            commit: Some(commit.unwrap_or(&pull.head).clone()),
            at: comment.at,
            environment: asked.environment.clone(),
        };
        let mut review_facts = review_facts.clone();
        review_facts.reviews.insert(0, review.clone());
        let gate = self.gate(pull, &review_facts);
        let lacks = |(entry, plan): (&RootEntry, _)| {
            Some((entry.root.id.clone(), gate.check_approvals(entry, &gate.with_approved_files(entry, plan)).err()?))
        };
        let awaits_the_merge = !pull.is_merged()
            && plans.iter().all(|(entry, _)| self.rules(&entry.root).trigger() != ApplyTrigger::Comment);
        let must_be_named = ids_that_must_be_named(plans.iter().map(|(entry, _)| &entry.root));
        let lacking = plans.into_iter().filter_map(lacks).collect();

        let approvals = &mut self.subject.header.approvals;
        approvals
            .retain(|earlier| (&earlier.review.by, &earlier.review.environment) != (&review.by, &review.environment));
        approvals.push(CommentApproval { comment: (!comment.is_review).then_some(comment.id), review });
        self.record_review_facts(&review_facts);
        let starts_by_itself = self.subject.has_pending_auto_apply();
        if starts_by_itself {
            self.request_resync();
        }
        let by = comment.by.clone();
        self.reply(Reply::Approved { by, lacking, starts_by_itself, awaits_the_merge, must_be_named });
    }
}
