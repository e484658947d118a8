//! The trees of one pull request, and the roots that it should plan.

mod affected;
mod base;
mod order;
mod owners;
mod protected;
mod removed;

use std::collections::BTreeSet;

use super::{Diff, Snapshot};
use crate::domain::{
    base::{BranchPosition, Repo, Sha},
    decide::with_protected_alias,
    records::{InventoryEntry, NotStarted, SubjectState},
    rules::ServerConfig,
    terraform::{HookResult, KnownStates, PlanArgs, Root, RootChange, RootCondition, RootId},
};

pub use self::owners::PossibleOwner;

pub struct Trees {
    /// The tree without the pull request's change.
    pub before: Snapshot,
    /// The tree with the pull request's change.
    pub after: Snapshot,
    /// The tree that plans are made in: `after`, or the base's tip once the pull request is merged.
    pub planned: Snapshot,
    pub default_branch: Snapshot,
    /// Whether the pull request targets the default branch. If so, `before` is a past or present tip of that branch.
    pub base_is_default: bool,
    pub hooks: HookResult,
    /// The listed projects whose directory does not exist and never did.
    pub mistyped: BTreeSet<RootId>,
    pub base_tip: Sha,
    /// How much of the default branch the planned tree contains, if it is built on that branch's tip.
    pub position: Option<BranchPosition>,
    /// The inventory's entries that know something which the default branch's code does not show, sorted by root.
    pub inventory: Vec<InventoryEntry>,
}

impl Trees {
    /// Returns the root of an earlier plan as it would be planned now, so that their inputs can be compared.
    pub fn current_root(
        &self,
        root: &Root,
        args: &PlanArgs,
        config: &ServerConfig,
        repo: &Repo,
    ) -> Result<Root, NotStarted> {
        let current = if root.change == RootChange::Removed {
            let is_moved = root
                .state_key()
                .is_some_and(|state| self.states_in_use(std::slice::from_ref(root)).contains_key(state));
            if is_moved || !self.planned.has_deleted(&root.id, &root.condition) {
                return Err(NotStarted::RootIsBack);
            }
            root.clone()
        } else {
            // Without its files, such a root would be planned with no backend and no values.
            if matches!(root.condition, RootCondition::WhileFilesExist(_)) && !self.planned.roots.contains(&root.id) {
                return Err(NotStarted::RootGone);
            }
            let current = self.planned_root(&root.id, args, config, repo).ok_or(NotStarted::RootGone)?;
            let Root { change, state, readers, below, order, requirements, condition, reported, .. } = root.clone();
            let mut current =
                Root { change, state, readers, below, order, requirements, condition, reported, ..current };
            current
                .reads
                .extend(root.reads.iter().filter(|read| !current.reads.contains(read)).cloned().collect::<Vec<_>>());
            current
        };
        let current = self.with_base(current, &self.diff(config, repo), config, repo);
        let current = with_protected_alias(current, &self.protected_roots(config, repo, &[&root.id.workspace]));
        self.with_trusted_settings(current, config, repo).map_err(NotStarted::Unplannable)
    }

    fn diff(&self, config: &ServerConfig, repo: &Repo) -> Diff<'_> {
        Diff::between(&self.before, &self.after, config.for_repo(repo).file())
    }

    /// The roots that have resources and that the default branch does not list, such as a workspace that no file names.
    fn applied_workspaces(&self) -> impl Iterator<Item = &RootId> {
        self.inventory.iter().filter(|entry| entry.is_applied_but_unlisted()).map(|entry| &entry.root)
    }

    /// The planned tree's roots in workspaces that no file names.
    fn workspace_roots(&self) -> impl Iterator<Item = &RootId> {
        self.applied_workspaces().filter(|root| self.planned.takes_workspace(root))
    }

    fn condition_of(&self, root: &RootId) -> RootCondition {
        let is_only_a_workspace =
            self.planned.takes_workspace(root) && self.applied_workspaces().any(|known| known == root);
        if is_only_a_workspace { RootCondition::WhileWorkspaceExists } else { self.planned.condition(root) }
    }

    /// What the engine has reported beyond the code: in the plans of `subject`, and else to the inventory.
    fn known_states(&self, subject: Option<&SubjectState>) -> KnownStates {
        let recorded = self.inventory.iter().filter_map(|entry| Some((entry.root.clone(), entry.state.clone()?)));
        let entries = subject.into_iter().flat_map(|subject| subject.entries.values());
        let planned = entries.filter_map(|entry| Some((entry.root.id.clone(), entry.root.known_state()?)));
        let mut known: KnownStates = recorded.chain(planned).collect();
        known.retain(|_, state| state.is_beyond_code);
        known
    }

    /// Describes a root of the planned tree. A project that is protected or waited for stays a root if the pull request
    /// takes it off the list and keeps its code.
    fn planned_root(&self, id: &RootId, args: &PlanArgs, config: &ServerConfig, repo: &Repo) -> Option<Root> {
        if self.mistyped.contains(id) {
            // The plan of this root fails, and says which directory is missing.
            return Some(self.planned.describe(id, args));
        }
        let is_guarded_project = || {
            self.default_branch.projects.contains_key(id)
                && config.guards_against_unlisting(repo, &self.default_branch.rules_root(id))
                && self.planned.successors_of(id, &self.default_branch).contains(id)
        };
        let mut root = match self.planned.root(id, args) {
            Some(root) => root,
            None if is_guarded_project() => self.planned.root_listed_or_not(id, args)?,
            None => return None,
        };
        // The state still has the outputs that the unit took from a dependency that it drops, and the plan prints them.
        let former = self.before.unit(id).into_iter().flat_map(|unit| unit.dependency_units.keys());
        let dropped =
            former.filter(|dir| !root.dependency_units.contains(dir) && self.planned.roots_in(dir).next().is_some());
        let dropped: Vec<_> = dropped.cloned().collect();
        root.dependency_units.extend(dropped);
        root.condition = self.condition_of(id);
        Some(root)
    }
}
