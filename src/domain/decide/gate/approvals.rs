//! Whether a plan has the approvals that its rules and guards ask for.

use std::borrow::Cow;

use super::Gate;
use crate::domain::{
    base::Login,
    decide::{ApprovalCheck, count_commit_approvals},
    pull::Review,
    records::{ApprovalCount, Obstacle, RootEntry, SubjectKind},
    rules::{Rules, extra_approvals},
    terraform::Plan,
};

impl Gate<'_> {
    /// The plan with the files that its apply is to run in. If it has stood after a push, those are the files of the
    /// latest head that is approved, or of the head itself where no approval is needed.
    pub fn with_approved_files<'p>(&self, entry: &RootEntry, plan: &'p Plan) -> Cow<'p, Plan> {
        let rules = self.rules(entry);
        let needed = self.approvals_needed(entry, plan);
        let merit = |candidate: &Plan| {
            let counted = self.count_approvals(entry, candidate, &rules).counted;
            let approves_its_files = |review: &Review| {
                counted.contains(&review.by) && review.commit.as_ref() == Some(candidate.head_of_files())
            };
            (counted.len().min(needed), needed > 0 && self.review_facts.reviews.iter().any(approves_its_files))
        };
        plan.with_each_source().max_by_key(merit).map_or(Cow::Borrowed(plan), Cow::Owned)
    }

    pub fn approvals_needed(&self, entry: &RootEntry, plan: &Plan) -> usize {
        self.rules(entry).approvals + extra_approvals(&self.triggered_guards(entry, plan))
    }

    pub fn count_approvals(&self, entry: &RootEntry, plan: &Plan, rules: &Rules) -> ApprovalCount {
        let heads = plan.heads.iter().map(|planned| &planned.head).chain([&plan.head]);
        let check = ApprovalCheck {
            plan,
            shown_plans: &entry.shown_plans,
            listed: entry.listed.as_ref(),
            author: &self.pull.author,
            pushes: heads
                .flat_map(|head| self.subject.pushers_of(head).into_iter().map(move |by| (head, by)))
                .collect(),
            pusher_reason: self.subject.kind().pusher_reason(),
            rules,
        };
        check.count(self.review_facts)
    }

    /// Returns the people whose approvals count.
    pub fn check_approvals(&self, entry: &RootEntry, plan: &Plan) -> Result<Vec<Login>, Vec<Obstacle>> {
        let rules = self.rules(entry);
        let guards = self.triggered_guards(entry, plan);
        let needed = rules.approvals + extra_approvals(&guards);
        let count = match self.subject.kind() {
            SubjectKind::PullRequest | SubjectKind::DriftMonitor(_) => self.count_approvals(entry, plan, &rules),
            SubjectKind::ApiRequest(_) if rules.is_protected() => return Err(vec![Obstacle::ProtectedFromApi]),
            SubjectKind::ApiRequest(_) if needed == 0 => return Ok(Vec::new()),
            SubjectKind::ApiRequest(request) => match request.linked_pull {
                // The API's secret stands in for the usual approvals, but not for those that a guard adds.
                None if needed == rules.approvals => return Ok(Vec::new()),
                None => ApprovalCount::default(),
                // Nobody has seen an API request's plan, so only approvals of its code can count.
                Some(_) => {
                    let linked = request.pull_with_same_code(self.pull).ok_or(vec![Obstacle::OtherCode])?;
                    count_commit_approvals(self.review_facts, linked, &rules)
                }
            },
        };

        let mut obstacles = Vec::new();
        if needed > 0 && !count.objectors.is_empty() {
            obstacles.push(Obstacle::ChangesRequested(count.objectors.clone()));
        }
        if count.counted.len() < needed {
            obstacles.push(Obstacle::TooFewApprovals {
                needed,
                from: rules.approvers().to_vec(),
                count: count.clone(),
                merged: self.pull.is_merged(),
                guards,
            });
        }
        if obstacles.is_empty() { Ok(count.counted) } else { Err(obstacles) }
    }
}
