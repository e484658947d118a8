//! What a subject's applies, plans and merge tell the inventory.

use super::SubjectTx;
use crate::domain::{
    base::Sha,
    pull::PullRequest,
    records::{
        AppliedCode, ApplyResult, Effect, Interest, InventoryChange, InventoryKey, InventoryTarget, LastApply,
        MergeRecord, Observation, RootEntry, RootStatus, Run,
    },
    terraform::{Plan, Root, RootChange, RootId, StateContent},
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
        Observation {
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
        self.change_inventory(&root.id, InventoryChange::ApplyEnded(apply, Box::new(seen)));
        self.announce_payment(root);
    }

    /// Records that the plan of `root` at `head` had no changes, unless it ran code that is not merged.
    pub(super) fn record_clean_plan(&mut self, root: &Root, head: &Sha) {
        let has_resources = root.change != RootChange::Removed
            && root.reported.as_ref().is_none_or(|reported| reported.content != StateContent::Empty);
        let seen = self.observation(root, head, has_resources);
        if seen.code == AppliedCode::DefaultBranch {
            self.change_inventory(&root.id, InventoryChange::Confirmed(root.base.position, Box::new(seen)));
            self.announce_payment(root);
        }
    }

    /// Records that `root` has moved or is not in use, unless only code that is not merged says so.
    pub(super) fn record_missing_root(&mut self, root: &Root, head: &Sha) {
        if self.merged_pull(head).is_some() || root.base.is_default_branch_code {
            self.change_inventory(&root.id, InventoryChange::Forgotten);
            self.announce_payment(root);
        }
    }

    pub(super) fn record_skip(&mut self, root: &Root, head: &Sha) {
        self.change_inventory(&root.id, InventoryChange::Skipped(self.merged_pull(head), root.base.position));
        self.announce_payment(root);
    }

    /// The debts of `commits` are this pull request's, and end where it has applied, planned clean or skipped.
    pub(super) fn record_merge(&mut self, pull: &PullRequest, commits: &[Sha]) {
        let Some(number) = pull.id.number.pull_number() else { return };
        self.subject.header.merge_record = MergeRecord::Recorded(commits.to_vec());
        for commit in commits {
            let entries = InventoryTarget::WithKey(InventoryKey::OwedWithoutPull(commit.clone()));
            self.change_entries(entries, InventoryChange::MergedBy(commit.clone(), number));
        }

        for entry in self.subject.entries.values().cloned().collect::<Vec<_>>() {
            self.record_merged_root(&entry, &pull.head, number);
        }
    }

    fn record_merged_root(&mut self, entry: &RootEntry, head: &Sha, number: u64) {
        let root = &entry.root;
        let is_removed = root.change == RootChange::Removed;
        match entry.status {
            RootStatus::Moved | RootStatus::Unused => self.record_missing_root(root, head),
            RootStatus::Applied => {
                let seen = self.observation(root, head, !is_removed);
                self.change_inventory(&root.id, InventoryChange::Confirmed(root.base.position, Box::new(seen)));
                self.announce_payment(root);
            }
            _ if entry.clean_plan().is_some() => self.record_clean_plan(root, head),
            _ => {
                if entry.status == RootStatus::Skipped {
                    self.record_skip(root, head);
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
