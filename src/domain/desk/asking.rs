//! `/apply`, `/approve` and `/unlock`.

use std::collections::BTreeSet;

use super::Desk;
use crate::domain::{
    approval::{Evidence, Review, Verdict},
    docket::{CommentApproval, Entry, Standing},
    event::Comment,
    gate::{Gate, Obstacle},
    pull::PullRequest,
    queue::Job,
    report::{Heading, Line, Reply, Withdrawal},
    root::{RootId, Selector},
};

impl Desk {
    /// Queues the plans that pass the gate, and says of each other root why not.
    pub(super) fn apply(&mut self, pull: &PullRequest, evidence: &Evidence, comment: &Comment, asked: &Selector) {
        let selected: Vec<&Entry> =
            self.docket.entries.values().filter(|entry| asked.matches(&entry.root.id)).collect();
        if selected.is_empty() && !asked.is_everything() {
            return self.reply_no_such_root(asked);
        }
        let under_way: BTreeSet<&RootId> =
            self.board.queue.runs_of(&pull.id).filter(|run| run.is_apply()).map(|run| &run.root.id).collect();
        let (repeated, open): (Vec<&Entry>, Vec<&Entry>) =
            selected.into_iter().filter(|entry| has_work(entry)).partition(|entry| under_way.contains(&entry.root.id));
        if open.is_empty() {
            let reply = if repeated.is_empty() { Reply::NothingToApply } else { Reply::AlreadyAsked };
            return self.reply(reply);
        }
        let gate = self.gate(pull, evidence);
        let verdicts: Vec<_> =
            open.into_iter().map(|entry| (entry.root.clone(), gate.admit(entry, comment.at).cloned())).collect();
        let request = self.new_request(pull, Some(&comment.by));
        let heading = Heading::Applies { head: pull.head.clone() };
        let reports = self.open_reports(&heading, verdicts.iter().map(|(root, _)| &root.id));
        for ((root, verdict), report) in verdicts.into_iter().zip(reports) {
            match verdict {
                Ok(plan) => _ = self.enqueue(&request, report, root, Job::Apply(Box::new(plan))),
                Err(obstacles) => self.board.write(report, &root.id, Line::Refused(obstacles)),
            }
        }
    }

    /// Records the approval, and answers with what it is worth. `evidence` must know the commenter's access.
    pub(super) fn approve(&mut self, pull: &PullRequest, evidence: &Evidence, comment: &Comment) {
        let awaits_apply = |entry: &&Entry| entry.plan().is_some_and(|plan| plan.has_changes());
        if !self.docket.entries.values().any(|entry| awaits_apply(&entry)) {
            return self.reply(Reply::NothingToApprove);
        }
        let review = Review {
            by: comment.by.clone(),
            verdict: Verdict::Approved,
            commit: Some(pull.head.clone()),
            at: comment.at,
        };
        let approvals = &mut self.docket.cover.approvals;
        approvals.retain(|earlier| earlier.review.by != review.by);
        approvals.push(CommentApproval { comment: comment.id, review: review.clone() });

        let mut evidence = evidence.clone();
        evidence.reviews.insert(0, review);
        let gate = self.gate(pull, &evidence);
        let about_approval =
            |obstacle: &Obstacle| matches!(obstacle, Obstacle::TooFewApprovals { .. } | Obstacle::ChangesRequested(_));
        let lacks = |entry: &Entry| {
            let obstacles: Vec<_> = gate.admit(entry, comment.at).err()?.into_iter().filter(about_approval).collect();
            (!obstacles.is_empty()).then(|| (entry.root.id.clone(), obstacles))
        };
        let lacking = self.docket.entries.values().filter(awaits_apply).filter_map(lacks).collect();
        self.reply(Reply::Approved { by: comment.by.clone(), lacking });
    }

    pub(super) fn unlock(&mut self, asked: &Selector) {
        if !asked.is_everything() && !self.docket.entries.keys().any(|root| asked.matches(root)) {
            return self.reply_no_such_root(asked);
        }
        self.board.withdraw(&self.docket.pull, &Withdrawal::Unlocked, |run| asked.matches(&run.root.id));
        let mut roots = Vec::new();
        for (root, entry) in self.docket.entries.iter_mut().filter(|(root, _)| asked.matches(root)) {
            if matches!(entry.standing, Standing::Planning(_) | Standing::Planned(_)) {
                entry.standing = Standing::Unplanned;
                entry.showings.clear();
                roots.push(root.clone());
            }
        }
        self.reply(Reply::Unlocked { roots });
    }

    pub(super) fn gate<'a>(&'a self, pull: &'a PullRequest, evidence: &'a Evidence) -> Gate<'a> {
        Gate { policy: &self.board.policy, docket: &self.docket, pull, evidence }
    }
}

fn has_work(entry: &Entry) -> bool {
    entry.standing != Standing::Applied && entry.plan().is_none_or(|plan| plan.has_changes())
}
