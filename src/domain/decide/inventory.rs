//! What a subject's applies, plans and merge tell the inventory.

use std::collections::BTreeSet;

use super::SubjectTx;
use crate::domain::{
    base::{RepoPath, Sha, covering_paths},
    command::Selector,
    pull::PullRequest,
    records::{
        AppliedCode, ApplyResult, Debt, DebtStatus, Effect, Interest, InventoryChange, InventoryKey, InventoryTarget,
        LastApply, MergeRecord, Observation, RootEntry, RootStatus, Run,
    },
    terraform::{InputScope, MergedChange, Plan, Root, RootChange, RootId, StateContent, Unclaimed},
};

impl SubjectTx {
    pub(super) fn change_inventory(&mut self, root: &RootId, change: InventoryChange) {
        self.change_entries(InventoryTarget::Root(root.clone()), change);
    }

    fn change_entries(&mut self, entries: InventoryTarget, change: InventoryChange) {
        let repo = self.subject.id.repo.clone();
        self.queue_tx.emit(Effect::ChangeInventory { repo, entries, change: Box::new(change) });
    }

    pub(super) fn announce(&mut self, interest: Interest) {
        self.queue_tx.emit(Effect::Announce { interest, by: self.subject.id.clone() });
    }

    /// Tells the applies that wait for an earlier environment that a debt of `root` may have ended.
    fn announce_payment(&mut self, root: &Root) {
        if !self.queue_tx.config.rules_after(&self.subject.id.repo, root).is_empty() {
            self.announce(Interest::in_debts(&self.subject.id.repo));
        }
    }

    /// The pull request's number, if its code is the one that has been merged into the default branch.
    fn merged_pull(&self, head: &Sha) -> Option<u64> {
        let pull = self.subject.header.last_seen.as_ref()?;
        let is_merged = pull.is_merged() && pull.base == pull.default_branch && pull.head == *head;
        self.subject.id.number.pull_number().filter(|_| is_merged)
    }

    /// What is known of `root` once its resources match its code at `head`.
    fn observation(&self, root: &Root, head: &Sha, has_resources: bool) -> Observation {
        let merged_pull = self.merged_pull(head);
        let code = if merged_pull.is_some() || root.base.is_default_branch_code {
            AppliedCode::DefaultBranch
        } else {
            AppliedCode::Unmerged(self.applying_pull())
        };
        let unmerged_inputs =
            root.base.changed_inputs.clone().filter(|_| code != AppliedCode::DefaultBranch).unwrap_or_default();
        Observation {
            unmerged_inputs,
            rules_root: root.rules_root(),
            state: root.known_state(),
            has_resources,
            code,
            is_whole: true,
            merged_pull,
        }
    }

    /// The pull request that the subject's applies are for.
    fn applying_pull(&self) -> Option<u64> {
        let pull = self.subject.header.last_seen.as_ref()?;
        self.subject.kind().reviewed_pull(pull)?.id.number.pull_number()
    }

    pub(super) fn record_apply_in_inventory(&mut self, run: &Run, plan: &Plan, result: ApplyResult) {
        let root = &run.root;
        let is_removed = root.change == RootChange::Removed;
        let destroys_everything = (is_removed && !plan.args.is_partial()) || plan.args.destroys_everything();
        let mut seen = self.observation(root, &plan.head, !(destroys_everything && result == ApplyResult::Succeeded));
        seen.is_whole =
            result == ApplyResult::Succeeded && !plan.args.is_partial() && destroys_everything == is_removed;
        if result != ApplyResult::Succeeded {
            seen.code = AppliedCode::Failed;
        } else if run.request.holder.is_some() && seen.merged_pull.is_none() {
            // Even a root whose files are unchanged may have taken values from an unmerged lower layer.
            seen.code = AppliedCode::Unmerged(self.applying_pull());
        } else if !seen.is_whole && seen.code == AppliedCode::DefaultBranch {
            seen.code = AppliedCode::Other;
        }
        let apply = LastApply {
            run: run.id,
            commit: plan.head.clone(),
            pull: self.applying_pull(),
            by: run.request.by.clone(),
            at: self.queue_tx.now,
            result,
        };
        let is_default_branch_code = seen.code == AppliedCode::DefaultBranch;
        self.change_inventory(&root.id, InventoryChange::ApplyEnded(apply, Box::new(seen)));
        self.change_sharers(root, InventoryChange::StateWrittenBy(root.id.clone()));
        if is_default_branch_code {
            self.change_sharers(root, InventoryChange::StateUsedBy(root.id.clone()));
        } else {
            self.owe_merge_beyond_inputs(root);
        }
        self.announce_payment(root);
    }

    /// Records that the plan of `root` at `head` had no changes, unless it ran code that is not merged.
    pub(super) fn record_clean_plan(&mut self, root: &Root, head: &Sha) {
        let has_resources = root.change != RootChange::Removed
            && root.reported.as_ref().is_none_or(|reported| reported.content != StateContent::Empty);
        let seen = self.observation(root, head, has_resources);
        if seen.code == AppliedCode::DefaultBranch {
            self.confirm(root, seen);
        }
    }

    /// Records that `root` has moved or is not in use, unless only code that is not merged says so.
    pub(super) fn record_missing_root(&mut self, root: &Root, head: &Sha) {
        if self.merged_pull(head).is_some() || root.base.is_default_branch_code {
            self.change_inventory(&root.id, InventoryChange::Forgotten);
            self.announce_payment(root);
        }
    }

    /// A skip covers the pull request's own change. It covers direct pushes too only if a `/plan -d` has named the root
    /// although the pull request does not affect it.
    pub(super) fn record_skip(&mut self, root: &Root) {
        let Some(number) = self.subject.id.number.pull_number() else { return };
        let position = root.base.position.filter(|_| root.change == RootChange::Named);
        self.change_inventory(&root.id, InventoryChange::Skipped(number, position));
        self.announce_payment(root);
    }

    pub(super) fn undo_skips(&mut self, asked: &Selector) {
        let Some(number) = self.subject.id.number.pull_number() else { return };
        let skipped = self.selected(asked).into_iter().filter(|entry| entry.status == RootStatus::Skipped);
        for root in skipped.map(|entry| entry.root.id.clone()).collect::<Vec<_>>() {
            self.change_inventory(&root, InventoryChange::SkipUndone(number));
        }
    }

    /// The debts of `commits` are this pull request's, and end where it has applied, planned clean or skipped.
    pub(super) fn record_merge(&mut self, pull: &PullRequest, commits: &[MergedChange]) {
        let Some(number) = pull.id.number.pull_number() else { return };
        self.subject.header.merge_record = MergeRecord::Recorded(commits.to_vec());
        for MergedChange { commit, .. } in commits {
            let entries = InventoryTarget::WithKey(InventoryKey::OwedWithoutPull(commit.clone()));
            self.change_entries(entries, InventoryChange::MergedBy(commit.clone(), number));
        }

        for entry in self.subject.entries.values().cloned().collect::<Vec<_>>() {
            self.record_merged_root(&entry, &pull.head, number);
        }
    }

    /// Git shows only the debts of a root's known inputs. The merge is also owed to a root that reads an output which
    /// it changes, and to an open root that was named for it.
    pub(super) fn owe_merge_beyond_inputs(&mut self, root: &Root) {
        let MergeRecord::Recorded(commits) = &self.subject.header.merge_record else { return };
        let Unclaimed { settings, other_files, .. } = &self.subject.header.unclaimed;
        let files = match root.change {
            RootChange::ReadsChangedOutput => BTreeSet::new(),
            RootChange::Named if root.input_scope == InputScope::Open => {
                let unnamed = (other_files.left_out > 0).then(RepoPath::top);
                covering_paths(settings.iter().chain(&other_files.first).cloned().chain(unnamed).collect())
            }
            _ => return,
        };
        let debt =
            |change: &MergedChange| Debt { change: change.clone(), files: files.clone(), status: DebtStatus::Owed };
        self.change_inventory(&root.id, InventoryChange::Owed(commits.iter().map(debt).collect()));
    }

    /// Records that the resources of `root` match the default branch's code, up to the position of its tree.
    fn confirm(&mut self, root: &Root, seen: Observation) {
        self.change_inventory(&root.id, InventoryChange::Confirmed(root.base.position, Box::new(seen)));
        self.change_sharers(root, InventoryChange::StateUsedBy(root.id.clone()));
        self.announce_payment(root);
    }

    /// Changes every entry that has the state of `root`, unless that root is deleted.
    fn change_sharers(&mut self, root: &Root, change: InventoryChange) {
        if let Some(state) = root.state_key().filter(|_| root.change != RootChange::Removed) {
            self.change_entries(InventoryTarget::WithKey(InventoryKey::State(state.clone())), change);
        }
    }

    fn record_merged_root(&mut self, entry: &RootEntry, head: &Sha, number: u64) {
        let root = &entry.root;
        let is_removed = root.change == RootChange::Removed;
        match entry.status {
            RootStatus::Moved | RootStatus::Unused => self.record_missing_root(root, head),
            RootStatus::Applied if !entry.is_destroyed => self.confirm(root, self.observation(root, head, !is_removed)),
            _ if entry.clean_plan().is_some() => self.record_clean_plan(root, head),
            _ => {
                self.owe_merge_beyond_inputs(root);
                if entry.status == RootStatus::Skipped {
                    self.record_skip(root);
                }
                if entry.applied.is_some() {
                    self.change_inventory(&root.id, InventoryChange::MergedUnapplied(number));
                }
                if is_removed && root.reported.as_ref().is_some_and(|state| state.content == StateContent::HasResources)
                {
                    let seen =
                        Observation { code: AppliedCode::Other, is_whole: false, ..self.observation(root, head, true) };
                    self.change_inventory(&root.id, InventoryChange::Confirmed(None, Box::new(seen)));
                }
            }
        }
    }
}
