//! The states of protected roots, which another root may point at.

use std::{
    collections::BTreeSet,
    sync::{Arc, PoisonError},
};

use super::{Index, Writers};
use crate::domain::{
    environment::protected_workspaces,
    names::Repo,
    policy::Policy,
    root::{Root, RootId, Workspace},
    state::StateHome,
};

/// The default branch's protected roots, by their states.
pub struct Protected(Vec<Arc<Writers>>);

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
                .or_insert_with(|| index.protected_states(policy, repo, &workspaces).into())
                .clone()
        };
        Self(indexes.iter().map(of_index).collect())
    }

    /// `root`, with its twin if it points at a protected state that is not its own.
    pub fn govern(&self, root: Root) -> Root {
        let owners: Vec<_> = self.0.iter().filter_map(|writers| writers.get(root.state_key()?)).flatten().collect();
        Root { twin: owners.first().filter(|_| !owners.contains(&&root.id)).map(|owner| (*owner).clone()), ..root }
    }
}

impl Index {
    fn protected_states(&self, policy: &Policy, repo: &Repo, workspaces: &BTreeSet<Workspace>) -> Writers {
        let mut by_state = Writers::new();
        for root in &self.roots {
            let own = self.state(root);
            let elsewhere = workspaces
                .iter()
                .filter(|name| **name != root.workspace)
                .map(|name| RootId { workspace: name.clone(), ..root.clone() });
            // A backend without workspaces has one state under every name.
            let elsewhere = elsewhere.map(|other| (self.state(&other), other)).filter(|(state, _)| *state != own);
            for (state, root) in [(own.clone(), root.clone())].into_iter().chain(elsewhere) {
                if let Some(StateHome::Backend(state)) = state.filter(|_| policy.rules_of(repo, &root).is_protected()) {
                    by_state.entry(state).or_insert_with(|| Vec::with_capacity(1)).push(root);
                }
            }
        }
        // Collected in one go, a map takes half the room.
        by_state.into_iter().collect()
    }
}
