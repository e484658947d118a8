//! Rechecks. A pull request's roots are searched for again when the world around it has moved: the base has gained
//! commits, another apply has written one of its states, or a plan has shown links that the code does not.

use std::collections::{BTreeMap, BTreeSet};

use super::{AffectedRoots, SubjectTx, rounds::RoundCause};
use crate::domain::{
    base::{PlanId, Sha},
    pull::{PullRequest, ReviewFacts},
    records::{Job, Queue, RootEntry, RootStatus, Run, StateWrite, SubjectState},
    rules::CheckoutStrategy,
    terraform::{PlanArgs, Root, RootChange, RootId, StateKey},
};

/// The roots that were applied or clean, and whose state another subject has written since. A clean plan is also
/// overwritten by another subject's change to the outputs that it has read.
pub fn overwritten_roots(subject: &SubjectState, writes: &BTreeMap<StateKey, StateWrite>) -> BTreeSet<RootId> {
    let is_overwritten = |entry: &&RootEntry| {
        let of_another = |state: &StateKey| {
            writes.get(state).filter(|write| write.by.as_ref().is_some_and(|writer| *writer != subject.id))
        };
        let own = entry.root.state_key().and_then(of_another).map(|write| write.at);
        let lower = entry
            .states_read_by_clean_plan(&subject.id.repo)
            .into_iter()
            .filter_map(|state| Some(of_another(&state)?.outputs_changed));
        own.into_iter().chain(lower).max().zip(entry.last_plan).is_some_and(|(at, plan)| at.0 > plan.0)
    };
    let finished = subject.entries.values().filter(|entry| entry.matches_its_state());
    finished.filter(is_overwritten).map(|entry| entry.root.id.clone()).collect()
}

/// The roots of `found` that are newly affected, or that only seem to have nothing left to apply.
pub fn outdated_roots<'a>(
    subject: &SubjectState,
    found: &'a AffectedRoots,
    overwritten: &BTreeSet<RootId>,
) -> Vec<&'a Root> {
    let has_landed =
        subject.header.last_seen.as_ref().is_some_and(|seen| seen.is_merged() && !subject.awaits_merge_record(seen));
    let is_outdated = |root: &&Root| match subject.entries.get(&root.id) {
        None if root.change == RootChange::ReadsChangedOutput => true,
        // Once a merge is on record, a later change of the base is its own pull request's to apply.
        _ if has_landed => false,
        None => true,
        Some(_) if overwritten.contains(&root.id) => true,
        Some(entry) if entry.status == RootStatus::Applied => root.base.has_more_changed_inputs_than(&entry.root.base),
        Some(entry) => entry.clean_plan().is_some_and(|plan| plan.inputs != root.inputs),
    };
    found.affected.iter().chain(&found.readers).filter(is_outdated).collect()
}

/// The [`outdated_roots`] of a search in the merged tree. Where the head alone is planned, no plan's inputs can be
/// compared with that tree, so only new and overwritten roots count.
pub fn outdated_in_merge(
    subject: &SubjectState,
    found: &AffectedRoots,
    writes: &BTreeMap<StateKey, StateWrite>,
    strategy: CheckoutStrategy,
) -> Vec<Root> {
    let overwritten = overwritten_roots(subject, writes);
    let counts = |root: &&Root| {
        strategy == CheckoutStrategy::Merge || overwritten.contains(&root.id) || !subject.entries.contains_key(&root.id)
    };
    outdated_roots(subject, found, &overwritten).into_iter().filter(counts).cloned().collect()
}

/// Whether a recheck must search the tree. `base` is the commit that the pull request is, or was, merged into.
pub fn needs_new_search(subject: &SubjectState, base: Option<&Sha>, writes: &BTreeMap<StateKey, StateWrite>) -> bool {
    subject.header.recheck_for.is_some()
        || base != subject.header.checked_base.as_ref()
        || !overwritten_roots(subject, writes).is_empty()
}

impl SubjectTx {
    /// Takes back what the `overwritten` roots have shown, so that they are not green even if no new plan can be made.
    pub(super) fn forget_overwritten(&mut self, overwritten: &BTreeSet<RootId>) {
        let is_overwritten = |entry: &RootEntry| entry.matches_its_state() && overwritten.contains(&entry.root.id);
        for entry in self.subject.entries.values_mut_where(is_overwritten) {
            entry.status = RootStatus::Unplanned;
        }
    }

    /// Plans the `outdated` roots, and brings what is still to be planned up to date with `found`.
    pub(super) fn recheck(
        &mut self,
        pull: &PullRequest,
        found: &AffectedRoots,
        review_facts: &ReviewFacts,
        outdated: Vec<&Root>,
    ) {
        for root in found.affected.iter().chain(&found.readers) {
            self.update_root(root, !found.cycles.contains_key(&root.id));
        }
        let config = &self.queue_tx.config;
        let may_plan = !self.subject.header.is_autoplan_denied
            && (config.plans_automatically(pull) || (pull.is_merged() && config.autoplans(pull)));
        for root in &outdated {
            self.entry_for(root).status = RootStatus::Unplanned;
        }
        let mut to_plan = Vec::new();
        for root in outdated {
            if root.change == RootChange::ReadsChangedOutput && self.defer_reader(pull, root) {
                continue;
            }
            if may_plan && !found.only_when_asked.contains(&root.id) {
                to_plan.push(root.clone());
            }
        }
        if !to_plan.is_empty() {
            let roots = self.with_plan_obstacles(pull, found, review_facts, to_plan);
            self.start_round(pull, RoundCause::Recheck, &PlanArgs::default(), roots);
        }
    }

    /// A plan that has not started gets the newest tree, so that it runs once for several merges.
    fn update_root(&mut self, root: &Root, has_an_order: bool) {
        let Some(entry) = self.subject.entries.get_mut(&root.id) else { return };
        if has_an_order {
            entry.root.below = root.below.clone();
        }
        // An apply may already be past its last look at the base.
        if matches!(entry.status, RootStatus::Planned(_) | RootStatus::Applying(_)) {
            entry.has_gained_inputs |= root.base.has_more_changed_inputs_than(&entry.root.base);
        }
        let newest = Root { change: entry.root.change, below: entry.root.below.clone(), ..root.clone() };
        let plain = PlanArgs::default();
        match &entry.status {
            RootStatus::Deferred(args) if *args == plain => entry.root = newest,
            RootStatus::Planning(id) => {
                let run = self.queue_tx.queue.runs.get_mut(id);
                if let Some(run) = run.filter(|run| run.lease().is_none() && run.job == Job::Plan(plain)) {
                    // Whoever has named a workspace still means it.
                    run.root = Root { condition: run.root.condition.clone(), ..newest };
                    entry.root = run.root.clone();
                }
            }
            _ => {}
        }
    }

    /// Asks for a recheck if the plan of `root`, which has just been accepted, leaves the last search in doubt.
    pub(super) fn note_reasons_to_recheck(&mut self, root: &Root) {
        let (Some(pull), Some(entry)) = (&self.subject.header.last_seen, self.subject.entries.get(&root.id)) else {
            return;
        };
        let is_beyond_code = root.reported.as_ref().is_some_and(|reported| reported.is_beyond_code);
        let may_affect_readers = root.changed_outputs().is_some() && (is_beyond_code || !root.readers.is_empty());
        let may_change_the_order = is_beyond_code && self.subject.entries.len() > 1;
        let is_clean_on_another_base = entry.clean_plan().is_some()
            && self.subject.follows_the_base(pull)
            && root.base.tip != self.subject.header.checked_base;
        if self.subject.has_searched(pull) && (may_affect_readers || may_change_the_order || is_clean_on_another_base) {
            self.subject.header.recheck_for = entry.last_plan;
        }
    }

    /// A merged pull request no longer follows its base, which may have gained a reader of the outputs that it changes.
    pub(super) fn look_for_late_readers(&mut self, applied: &Root, plan: PlanId) {
        let is_merged = |pull: &PullRequest| pull.is_merged() && self.subject.has_searched(pull);
        if applied.changed_outputs().is_some() && self.subject.header.last_seen.as_ref().is_some_and(is_merged) {
            self.subject.header.recheck_for = Some(plan);
        }
    }

    /// A recheck leaves a root alone that is being applied, so it must be repeated if it has found the root's plan outdated.
    pub(super) fn recheck_gained_inputs(&mut self, applied: &RootId, plan: PlanId) {
        let follows_the_base =
            self.subject.header.last_seen.as_ref().is_some_and(|pull| self.subject.follows_the_base(pull));
        if self.subject.entries.get_mut(applied).is_some_and(|entry| std::mem::take(&mut entry.has_gained_inputs))
            && follows_the_base
        {
            self.subject.header.recheck_for = Some(plan);
        }
    }

    /// One recheck after a round's last plan is enough for all of its plans.
    pub(super) fn start_recheck_if_due(&mut self) {
        if is_recheck_due(&self.subject, &self.queue_tx.queue) {
            self.request_resync();
        }
    }
}

/// Whether a recheck is about to run. The round's comment waits for it, because it can add roots to that comment.
pub fn is_recheck_due(subject: &SubjectState, queue: &Queue) -> bool {
    subject.header.recheck_for.is_some() && !queue.runs_of(&subject.id).any(Run::is_plan)
}
