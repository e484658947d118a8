//! Recording which roots a subject affects, and planning them when nobody has asked.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    SubjectTx,
    rounds::{RoundCause, RoundComment},
    standing_plans::StandingPlans,
};
use crate::domain::{
    base::Sha,
    pull::{PullRequest, ReviewFacts},
    records::{Job, Obstacle, Reply, RootSearch, RootStatus, Unplannable, Withdrawal},
    terraform::{HookResult, PlanArgs, Preferences, Root, RootId, Unclaimed},
};

/// The result of searching the tree for the roots to plan.
#[derive(Clone, Debug, Default)]
pub struct AffectedRoots {
    pub affected: Vec<Root>,
    /// The roots that the command names although the pull request does not affect them.
    pub named: Vec<Root>,
    /// The other roots that read an output or a parameter which one of the subject's plans changes.
    pub readers: Vec<Root>,
    /// The affected roots that cannot be planned, because the head alone is planned and lacks what affects them.
    pub behind_base: BTreeSet<RootId>,
    /// The base's tip at the time of the search.
    pub base_tip: Option<Sha>,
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

impl AffectedRoots {
    /// Adds the roots that the pull request affects only once it is merged, if its head alone has been searched.
    pub fn add_behind_base(&mut self, in_merge: Vec<Root>) {
        let known: BTreeSet<_> = self.affected.iter().chain(&self.named).map(|root| root.id.clone()).collect();
        for root in in_merge.into_iter().filter(|root| !known.contains(&root.id)) {
            self.behind_base.insert(root.id.clone());
            self.affected.push(root);
        }
    }
}

impl SubjectTx {
    /// Refuses a search that has found more roots than the server's limit.
    pub(super) fn within_limit<'a>(
        &self,
        found: &'a Result<AffectedRoots, Unplannable>,
    ) -> Result<&'a AffectedRoots, Unplannable> {
        let limit = self.queue_tx.config.planning.max_roots;
        let found = found.as_ref().map_err(Clone::clone)?;
        match found.affected.len() + found.readers.len() {
            count if count > limit => Err(Unplannable::TooManyRoots { found: count, limit }),
            _ => Ok(found),
        }
    }

    /// Gives every affected root an entry.
    pub(super) fn record_affected_roots(&mut self, found: &AffectedRoots) {
        self.subject.header.search = RootSearch::Done;
        self.subject.header.is_head_set_aside = false;
        self.subject.header.preferences = found.preferences.clone();
        self.subject.header.unclaimed = found.unclaimed.clone();
        for root in &found.affected {
            self.entry_for(root);
        }
        found.moved.iter().for_each(|root| self.set_status(root, RootStatus::Moved));
    }

    pub(super) fn autoplan(
        &mut self,
        pull: &PullRequest,
        found: &AffectedRoots,
        review_facts: &ReviewFacts,
        standing_plans: StandingPlans,
    ) {
        self.drop_unaffected(found);
        let roots: Vec<_> =
            found.affected.iter().filter(|root| !found.only_when_asked.contains(&root.id)).cloned().collect();
        if roots.is_empty() {
            self.report_unclaimed();
        }
        let roots = self.with_plan_obstacles(pull, found, review_facts, roots);
        let StandingPlans { plans, comment } = standing_plans;
        // Nobody has to read anything new, so the comment only gets the new head.
        let has_no_news = !roots.is_empty()
            && roots.iter().all(|(root, obstacle)| obstacle.is_none() && plans.contains_key(&root.id))
            && plans.len() == roots.len()
            && self.subject.blocking_files().is_empty();
        let comment = comment.filter(|_| has_no_news).map_or(RoundComment::New, RoundComment::Renewed);
        self.start_round_in(comment, pull, RoundCause::Automatic, &PlanArgs::default(), roots, plans);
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
            let behind = found.behind_base.contains(&root.id).then_some(Obstacle::BehindBase);
            behind.or(found.cycles.get(&root.id).cloned().map(Obstacle::Cycle)).or_else(|| gate.plan_obstacle_for(root))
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
