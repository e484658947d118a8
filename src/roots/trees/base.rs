//! How each root of the planned tree relates to the base branch.

use std::collections::BTreeSet;

use super::Trees;
use crate::{
    domain::{
        base::{Repo, covering_paths},
        records::AppliedCode,
        rules::ServerConfig,
        terraform::{BaseRelation, BaseState, InputScope, PlanArgs, Root, RootChange, RootId, StateKey, StateLocation},
    },
    roots::Diff,
};

impl Trees {
    pub(super) fn with_base(&self, root: Root, diff: &Diff<'_>, config: &ServerConfig, repo: &Repo) -> Root {
        let id = &root.id;
        let changed: BTreeSet<_> = diff.inputs_of(id, &self.planned).into_iter().cloned().collect();
        let is_untouched = changed.is_empty()
            && !diff.changes_project(id)
            && matches!(root.input_scope, InputScope::Known { .. })
            && self.position.is_some()
            && !self.before.counterparts_of(id).is_empty();
        let is_the_tip = self.planned.source == self.default_branch.source;
        let unlocated = &self.default_branch.protected_roots(config, repo, &[&id.workspace]).unlocated;
        let base = BaseRelation {
            tip: Some(self.base_tip.clone()),
            position: self.position,
            changed_inputs: Some(covering_paths(changed)),
            is_default_branch_code: is_the_tip || (is_untouched && root.change != RootChange::Removed),
            state: self.base_state(id),
            has_unlocated_protected_roots: unlocated
                .iter()
                .any(|other| other != id && self.recorded_state(other).is_none()),
        };
        Root { base, ..root }
    }

    fn base_state(&self, root: &RootId) -> BaseState {
        let Some(former) = self.in_base(root) else { return BaseState::NoSuchRoot };
        let recorded = self.recorded_state(&former).cloned().map(StateLocation::Backend);
        recorded.or_else(|| self.before.state(&former)).map_or(BaseState::Unknown, BaseState::At)
    }

    /// The root that `root` was before the pull request, which may have given it another name or workspace.
    pub(super) fn in_base(&self, root: &RootId) -> Option<RootId> {
        let before = &self.before;
        let is_gone = |other: &&RootId| !self.planned.roots.contains(other);
        let is_alike =
            |other: &&RootId| other.workspace == root.workspace || (other.name.is_some() && other.name == root.name);
        match before.roots_in(&root.dir).filter(is_gone).find(is_alike) {
            _ if before.roots.contains(root) => Some(root.clone()),
            Some(renamed) => Some(renamed.clone()),
            None => {
                (before.has_dir_of(root) && before.root(root, &PlanArgs::default()).is_some() && root.name.is_none())
                    .then(|| root.clone())
            }
        }
    }

    /// The state that the engine has reported for the default branch's `root`, where its code does not show that state.
    pub(super) fn recorded_state(&self, root: &RootId) -> Option<&StateKey> {
        let entry = &self.inventory[self.inventory.binary_search_by(|entry| entry.root.cmp(root)).ok()?];
        let is_of_other_code = matches!(entry.code, AppliedCode::Unmerged(_) | AppliedCode::Failed);
        entry.state.as_ref().filter(|state| state.is_beyond_code && !is_of_other_code).map(|state| &state.key)
    }
}
