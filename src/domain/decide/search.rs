//! What the result of a search for a subject's roots leads to.

use std::collections::BTreeSet;

use super::{AffectedRoots, EventContext, Lookups, SubjectTx, outdated_roots, standing_plans::StandingPlans};
use crate::domain::{
    command::PlanScope,
    records::{Reply, RootSearch, Unplannable},
    terraform::{HookResult, RootId},
};

/// Why an event searches the tree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum SearchPurpose {
    /// The head has no plans yet, and gets them without a command.
    Autoplan,
    /// A command plans some roots. `rechecks` is true if the search also serves as a recheck of the others.
    Command { rechecks: bool },
    /// The roots may have changed since the last search.
    Recheck,
}

/// What was true of the subject before the event changed it.
pub(super) struct Search {
    pub purpose: Option<SearchPurpose>,
    pub standing_plans: StandingPlans,
    pub overwritten: BTreeSet<RootId>,
}

impl SubjectTx {
    /// Returns the roots, if the tree has been searched with success.
    pub(super) fn record_search<'a>(
        &mut self,
        context: &EventContext<'_>,
        lookups: &'a Lookups,
        Search { purpose, standing_plans, overwritten }: Search,
    ) -> Option<&'a AffectedRoots> {
        let (purpose, result) = purpose.zip(lookups.roots.as_ref())?;
        let rechecks = matches!(purpose, SearchPurpose::Recheck | SearchPurpose::Command { rechecks: true });
        // A plan that has ended since the handler read the subject is not in this search.
        self.subject.header.recheck_for.take_if(|plan| rechecks && Some(*plan) == lookups.recheck_for);
        let found = match self.within_limit(result) {
            Ok(found) => found,
            Err(why) => {
                self.fail_search(purpose, why);
                return None;
            }
        };
        if found.hooks == HookResult::Failed && purpose != SearchPurpose::Recheck {
            self.reply(Reply::HookFailed);
        }
        let is_first = self.subject.header.search == RootSearch::NotYet;
        let plans_everything = context.plan_scope().is_some_and(PlanScope::is_full_round);
        if is_first || plans_everything || rechecks {
            self.subject.header.checked_base = found.base_tip.clone();
        }
        let blocking_before = self.subject.blocking_files();
        let mut outdated = outdated_roots(&self.subject, found, &overwritten);
        self.record_affected_roots(found);
        if purpose == SearchPurpose::Autoplan && !plans_everything {
            self.autoplan(context.pull, found, &lookups.review_facts, standing_plans);
        } else if rechecks {
            outdated.retain(|root| !context.plans(root, &self.queue_tx.config));
            let has_new_files = self.subject.blocking_files().iter().any(|file| !blocking_before.contains(file));
            if has_new_files && outdated.is_empty() && purpose == SearchPurpose::Recheck {
                self.report_unclaimed();
            }
            self.recheck(context.pull, found, &lookups.review_facts, outdated);
        }
        Some(found)
    }

    /// Nobody waits for the answer to a recheck, so it names a cause only once. It leaves out a conflict, which stops
    /// the merge anyway and which every apply names.
    fn fail_search(&mut self, purpose: SearchPurpose, why: Unplannable) {
        let is_known = matches!(why, Unplannable::Conflict { .. }) || self.subject.header.search == RootSearch::Failed;
        if purpose != SearchPurpose::Recheck || !is_known {
            self.subject.header.search = RootSearch::Failed;
            self.reply(Reply::Unplannable(why));
        }
    }
}
