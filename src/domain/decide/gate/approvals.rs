//! Whether a plan has the approvals that its rules and guards ask for.

use super::Gate;
use crate::domain::{
    base::Login,
    decide::{ApprovalCheck, count_commit_approvals},
    records::{ApprovalCount, Obstacle, RootEntry, SubjectKind},
    rules::extra_approvals,
    terraform::Plan,
};

impl Gate<'_> {
    /// Returns the people whose approvals count.
    pub fn check_approvals(&self, entry: &RootEntry, plan: &Plan) -> Result<Vec<Login>, Vec<Obstacle>> {
        let rules = self.rules(entry);
        let guards = self.triggered_guards(entry, plan);
        let needed = rules.approvals + extra_approvals(&guards);
        let count = match self.subject.kind() {
            SubjectKind::PullRequest | SubjectKind::DriftMonitor(_) => {
                let check = ApprovalCheck {
                    plan,
                    shown_plans: &entry.shown_plans,
                    author: &self.pull.author,
                    pushers: self.subject.pushers_of(&plan.head),
                    pusher_reason: self.subject.kind().pusher_reason(),
                    rules: &rules,
                };
                check.count(self.review_facts)
            }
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
