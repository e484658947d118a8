//! Recording which roots a subject affects, and planning them when nobody has asked.

use std::collections::{BTreeMap, BTreeSet};

use super::SubjectTx;
use crate::domain::{
    pull::{PullRequest, ReviewFacts},
    records::{Job, Obstacle, Reply, RootEntry, RootSearch, RootStatus, ShownPlan, Unplannable, Withdrawal},
    terraform::{HookResult, PlanArgs, Preferences, Root, RootId, Unclaimed},
};

/// The result of searching the tree for the roots to plan.
#[derive(Clone, Debug, Default)]
pub struct AffectedRoots {
    pub affected: Vec<Root>,
    /// The roots that the command names although the pull request does not affect them.
    pub named: Vec<Root>,
    /// Roots that the pull request has applied to, whose state is now another root's.
    pub moved: Vec<RootId>,
    /// For each root that depends on its own outputs through other roots, the roots of that cycle.
    pub cycles: BTreeMap<RootId, Vec<RootId>>,
    /// The affected roots whose project turns autoplan off.
    pub only_when_asked: BTreeSet<RootId>,
    pub unclaimed: Unclaimed,
    pub preferences: Preferences,
    pub hooks: HookResult,
}

impl SubjectTx {
    /// Gives every affected root an entry, or replies with the reason why the tree cannot be planned.
    pub(super) fn record_affected_roots<'a>(
        &mut self,
        found: Result<&'a AffectedRoots, &Unplannable>,
    ) -> Option<&'a AffectedRoots> {
        let limit = self.queue_tx.config.planning.max_roots;
        let found = found.map_err(Clone::clone).and_then(|found| match found.affected.len() {
            count if count > limit => Err(Unplannable::TooManyRoots { found: count, limit }),
            _ => Ok(found),
        });
        match found {
            Ok(found) => {
                if found.hooks == HookResult::Failed {
                    self.reply(Reply::HookFailed);
                }
                self.subject.header.search = RootSearch::Done;
                self.subject.header.preferences = found.preferences.clone();
                self.subject.header.unclaimed = found.unclaimed.clone();
                for root in &found.affected {
                    self.subject.entries.entry(root.id.clone()).or_insert_with(|| RootEntry::new(root.clone()));
                }
                found.moved.iter().for_each(|root| self.set_status(root, RootStatus::Moved));
                Some(found)
            }
            Err(why) => {
                self.subject.header.search = RootSearch::Failed;
                self.reply(Reply::Unplannable(why));
                None
            }
        }
    }

    pub(super) fn autoplan(
        &mut self,
        pull: &PullRequest,
        found: &AffectedRoots,
        review_facts: &ReviewFacts,
        standing_plans: BTreeMap<RootId, ShownPlan>,
    ) {
        self.drop_unaffected(found);
        let roots: Vec<_> =
            found.affected.iter().filter(|root| !found.only_when_asked.contains(&root.id)).cloned().collect();
        if roots.is_empty() {
            self.report_unclaimed();
        }
        self.start_round_keeping(
            pull,
            None,
            &PlanArgs::default(),
            self.with_plan_obstacles(pull, found, review_facts, roots),
            standing_plans,
        );
    }

    /// Pairs each root with the obstacle to planning it, if there is one.
    pub(super) fn with_plan_obstacles(
        &self,
        pull: &PullRequest,
        found: &AffectedRoots,
        review_facts: &ReviewFacts,
        roots: Vec<Root>,
    ) -> Vec<(Root, Option<Obstacle>)> {
        let gate = self.gate(pull, review_facts);
        let obstacle = |root: &Root| {
            found.cycles.get(&root.id).cloned().map(Obstacle::Cycle).or_else(|| gate.plan_obstacle_for(root))
        };
        roots.into_iter().map(|root| (root.clone(), obstacle(&root))).collect()
    }

    pub(super) fn drop_unaffected(&mut self, found: &AffectedRoots) {
        let affected: BTreeSet<&RootId> = found.affected.iter().map(|root| &root.id).collect();
        self.subject.entries.retain(|id, entry| affected.contains(id) || entry.applied.is_some());
        let entries = &self.subject.entries;
        self.queue_tx.withdraw(&self.subject.id, &Withdrawal::Replaced, |run| {
            run.job != Job::Scan && !entries.contains_key(&run.root.id)
        });
    }

    /// Lists the unclaimed files, if there are any, in a comment of their own.
    pub(super) fn report_unclaimed(&mut self) {
        let unclaimed = self.subject.unclaimed();
        if !unclaimed.is_empty() {
            self.reply(Reply::Unclaimed(unclaimed.into()));
        }
    }
}
