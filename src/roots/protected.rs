//! The protected roots of the default branch, whose rules another root takes if it points at one of their states.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::Index;
use crate::{
    domain::{
        base::Repo,
        rules::{ServerConfig, protected_workspaces},
        terraform::{Root, RootId, RulesRoot, StateKey, StateLocation, Workspace},
    },
    system::sync::lock,
};

/// The protected roots of several trees.
pub struct Protected(Vec<Arc<ProtectedRoots>>);

#[derive(Default)]
pub struct ProtectedRoots {
    by_state: BTreeMap<StateKey, Vec<RulesRoot>>,
    /// Those that only their name or a values file makes protected, both of which a pull request can change.
    by_name: Vec<ProtectedByName>,
}

struct ProtectedByName {
    rules_root: RulesRoot,
    /// Set if its code does not tell its state. Then any root in its directory and workspace may have that state, other
    /// than these, which the default branch has there too.
    siblings: Option<Vec<RootId>>,
}

impl ProtectedByName {
    fn may_be(&self, root: &RootId) -> bool {
        let own = &self.rules_root.id;
        let is_new_there = |siblings: &Vec<RootId>| {
            (&own.dir, &own.workspace) == (&root.dir, &root.workspace) && !siblings.contains(root)
        };
        own == root || self.siblings.as_ref().is_some_and(is_new_there)
    }
}

impl Protected {
    /// Each root is looked at in `workspaces` and in every protected one too, since `-w` can ask for any of them.
    pub fn find<'a>(
        indexes: &[&Index],
        config: &ServerConfig,
        repo: &Repo,
        workspaces: impl IntoIterator<Item = &'a Workspace>,
    ) -> Self {
        let workspaces: BTreeSet<_> =
            workspaces.into_iter().cloned().chain(protected_workspaces(config.for_repo(repo).environments())).collect();
        let of_index = |index: &&Index| {
            let mut known = lock(&index.protected);
            known
                .entry(workspaces.clone())
                .or_insert_with(|| index.protected_roots(config, repo, &workspaces).into())
                .clone()
        };
        Self(indexes.iter().map(of_index).collect())
    }

    /// `root`, with its twin if it points at a protected state that is not its own, or may be a protected root
    /// under another name or with other values.
    pub fn govern(&self, root: Root) -> Root {
        let own = RulesRoot::of(&root.id, &root.setup.workflow);
        let of_its_state = self.0.iter().filter_map(|roots| roots.by_state.get(root.state_key()?)).flatten();
        let of_its_place =
            self.0.iter().flat_map(|roots| &roots.by_name).filter(|protected| protected.may_be(&root.id));
        let owners: Vec<_> = of_its_place.map(|protected| &protected.rules_root).chain(of_its_state).collect();
        let is_protected_itself =
            owners.iter().any(|owner| owner.id == own.id && (owner.is_only_an_id() || **owner == own));
        Root { protected_alias: owners.first().filter(|_| !is_protected_itself).map(|owner| (*owner).clone()), ..root }
    }
}

impl Index {
    fn protected_roots(&self, config: &ServerConfig, repo: &Repo, workspaces: &BTreeSet<Workspace>) -> ProtectedRoots {
        let mut found = ProtectedRoots::default();
        let is_protected = |rules_root: &RulesRoot| config.rules_of(repo, rules_root).is_protected();
        for root in &self.roots {
            let (own, rules_root) = (self.state(root), self.rules_root(root));
            let elsewhere = workspaces
                .iter()
                .filter(|name| **name != root.workspace)
                .map(|name| RootId { workspace: name.clone(), ..root.clone() });
            // A backend without workspaces has one state under every name.
            let elsewhere =
                elsewhere.map(|other| (self.state(&other), RulesRoot::from(other))).filter(|(state, _)| *state != own);
            let plain = RulesRoot::from(root.clone());
            let rules_root = if rules_root == plain || is_protected(&plain) { plain } else { rules_root };
            for (state, rules_root) in [(own.clone(), rules_root.clone())].into_iter().chain(elsewhere) {
                if let Some(StateLocation::Backend(state)) = state.filter(|_| is_protected(&rules_root)) {
                    found.by_state.entry(state).or_insert_with(|| Vec::with_capacity(1)).push(rules_root);
                }
            }
            let by_place = RulesRoot::from(RootId { name: None, ..root.clone() });
            if rules_root != by_place && is_protected(&rules_root) && !is_protected(&by_place) {
                let is_unknown = own.as_ref().and_then(StateLocation::key).is_none();
                found.by_name.push(ProtectedByName {
                    rules_root,
                    siblings: is_unknown.then(|| self.roots_in(&root.dir).cloned().collect()),
                });
            }
        }
        // Collected in one go, a map takes half the room.
        ProtectedRoots { by_state: found.by_state.into_iter().collect(), ..found }
    }
}
