//! The state that a root writes and those that it reads, as far as its code tells.

use std::collections::{BTreeMap, BTreeSet};

use super::{Index, analysis::in_workspace, eval::ANY_WORKSPACE};
use crate::domain::{
    base::Digest,
    terraform::{RootId, RootSetup, Setting, StateKey, StateLocation, Step},
};

impl Index {
    /// The root's state, or `None` if only the engine can tell.
    pub(super) fn state(&self, root: &RootId) -> Option<StateLocation> {
        let analysis = self.analysis(root)?;
        let workspace = analysis.workspace.as_ref()?.replace(ANY_WORKSPACE, root.workspace.as_str()).parse().ok()?;
        in_workspace(analysis.backend.as_ref()?, &root.workspace).location(&workspace, &self.variables)
    }

    pub(super) fn states_read(&self, root: &RootId) -> Vec<StateKey> {
        self.outputs_read(root).into_keys().collect()
    }

    fn outputs_read(&self, root: &RootId) -> BTreeMap<StateKey, BTreeSet<String>> {
        let mut states: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for state in self.analysis(root).into_iter().flat_map(|analysis| &analysis.remote_states) {
            if let Some(key) = state.key(&root.workspace, &self.variables) {
                states.entry(key).or_default().extend(state.outputs.iter().cloned());
            }
        }
        states
    }

    /// For each state, the roots that read it and the outputs that they name.
    pub(super) fn readers(&self) -> BTreeMap<StateKey, Vec<(RootId, BTreeSet<String>)>> {
        let mut readers: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for root in &self.roots {
            for (state, outputs) in self.outputs_read(root) {
                readers.entry(state).or_default().push((root.clone(), outputs));
            }
        }
        readers
    }

    /// The digest of the root's backend, if `init` depends only on the backend, local modules and the lock file.
    pub(super) fn plain_backend(&self, root: &RootId, setup: &RootSetup) -> Option<Digest> {
        let analysis = self.analysis(root).filter(|analysis| analysis.has_plain_init)?;
        let backend = in_workspace(analysis.backend.as_ref()?, &root.workspace);
        // The `init` of HCP Terraform also chooses a workspace.
        let is_plain = !matches!(backend.kind.as_str(), "cloud" | "remote")
            && backend.settings.values().all(|setting| *setting != Setting::Computed)
            && setup.workflow.plan.iter().all(|step| matches!(step, Step::Engine(..)))
            && setup.links.is_empty();
        is_plain.then(|| backend.digest())
    }
}
