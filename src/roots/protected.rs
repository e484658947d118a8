//! The protected roots of the default branch, whose rules another root takes if it points at one of their states.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, PoisonError},
};

use super::Index;
use crate::domain::{
    environment::protected_workspaces,
    names::Repo,
    policy::Policy,
    root::{Governor, Root, RootId, Workspace},
    state::{StateHome, StateKey},
};

/// The protected roots of several trees.
pub struct Protected(Vec<Arc<ProtectedRoots>>);

#[derive(Default)]
pub struct ProtectedRoots {
    by_state: BTreeMap<StateKey, Vec<Governor>>,
    /// Those that only a values file makes protected. A pull request could name that file otherwise.
    by_values: BTreeMap<RootId, Governor>,
}

impl Protected {
    /// Each root is looked at in `workspaces` and in every protected one too, since `-w` can ask for any of them.
    pub fn find<'a>(
        indexes: &[&Index],
        policy: &Policy,
        repo: &Repo,
        workspaces: impl IntoIterator<Item = &'a Workspace>,
    ) -> Self {
        let workspaces: BTreeSet<_> =
            workspaces.into_iter().cloned().chain(protected_workspaces(policy.of(repo).environments())).collect();
        let of_index = |index: &&Index| {
            let mut known = index.protected.lock().unwrap_or_else(PoisonError::into_inner);
            known
                .entry(workspaces.clone())
                .or_insert_with(|| index.protected_roots(policy, repo, &workspaces).into())
                .clone()
        };
        Self(indexes.iter().map(of_index).collect())
    }

    /// `root`, with its twin if it points at a protected state that is not its own, or has lost its protected values.
    pub fn govern(&self, root: Root) -> Root {
        let own = Governor::of(&root.id, &root.recipe.workflow);
        let of_its_state = self.0.iter().filter_map(|roots| roots.by_state.get(root.state_key()?)).flatten();
        let owners: Vec<_> =
            self.0.iter().filter_map(|roots| roots.by_values.get(&root.id)).chain(of_its_state).collect();
        let is_protected_itself =
            owners.iter().any(|owner| owner.id == own.id && (owner.values_files.is_empty() || **owner == own));
        Root { twin: owners.first().filter(|_| !is_protected_itself).map(|owner| (*owner).clone()), ..root }
    }
}

impl Index {
    fn protected_roots(&self, policy: &Policy, repo: &Repo, workspaces: &BTreeSet<Workspace>) -> ProtectedRoots {
        let mut found = ProtectedRoots::default();
        let is_protected = |governor: &Governor| policy.rules_of(repo, governor).is_protected();
        for root in &self.roots {
            let (own, governor) = (self.state(root), self.governor(root));
            let elsewhere = workspaces
                .iter()
                .filter(|name| **name != root.workspace)
                .map(|name| RootId { workspace: name.clone(), ..root.clone() });
            // A backend without workspaces has one state under every name.
            let elsewhere = elsewhere.map(|other| (self.state(&other), other)).filter(|(state, _)| *state != own);
            for (state, id) in [(own.clone(), root.clone())].into_iter().chain(elsewhere) {
                let (by_name, by_values) = (Governor::from(id.clone()), Governor { id, ..governor.clone() });
                let protected = match by_name {
                    by_name if is_protected(&by_name) => by_name,
                    _ if by_values.id == *root && !by_values.values_files.is_empty() && is_protected(&by_values) => {
                        found.by_values.insert(root.clone(), by_values.clone());
                        by_values
                    }
                    _ => continue,
                };
                if let Some(StateHome::Backend(state)) = state {
                    found.by_state.entry(state).or_insert_with(|| Vec::with_capacity(1)).push(protected);
                }
            }
        }
        // Collected in one go, a map takes half the room.
        ProtectedRoots { by_state: found.by_state.into_iter().collect(), ..found }
    }
}
