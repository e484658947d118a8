//! The state that a root writes and those that it reads, as far as its code tells.

use std::collections::{BTreeMap, BTreeSet};

use super::{Index, analysis::in_workspace, eval::ANY_WORKSPACE};
use crate::domain::{
    base::Digest,
    terraform::{
        Backend, OutputNames, Parameter, Parameters, RootId, RootSetup, Setting, StateKey, StateLocation, Step,
        Workspace,
    },
};

impl Index {
    /// The root's state, or `None` if only the engine can tell.
    pub(super) fn state(&self, root: &RootId) -> Option<StateLocation> {
        let analysis = self.analysis(root)?;
        let workspace = analysis.workspace.as_ref()?.replace(ANY_WORKSPACE, root.workspace.as_str()).parse().ok()?;
        let backend = in_workspace(analysis.backend.as_ref()?, &root.workspace);
        Some(self.state_aliases.location(backend.location(&workspace, &self.variables)?))
    }

    /// The addresses of all `http` backends that the code writes or reads.
    pub(super) fn http_addresses(&self) -> BTreeSet<String> {
        let of_root = |root: &RootId| {
            let analysis = self.analysis(root)?;
            let backends = analysis.backend.iter().chain(analysis.remote_states.iter().map(|state| &state.backend));
            let address = |backend| in_workspace(backend, &root.workspace).http_address(&self.variables);
            Some(backends.filter(|backend| backend.kind == "http").filter_map(address).collect::<Vec<_>>())
        };
        self.roots.iter().chain(self.analyses.keys()).filter_map(of_root).flatten().collect()
    }

    pub(super) fn states_read(&self, root: &RootId) -> Vec<StateKey> {
        self.outputs_read(root).into_keys().collect()
    }

    pub(super) fn outputs_read(&self, root: &RootId) -> BTreeMap<StateKey, OutputNames> {
        let mut states: BTreeMap<_, OutputNames> = BTreeMap::new();
        for state in self.analysis(root).into_iter().flat_map(|analysis| &analysis.remote_states) {
            if let Some(key) = state.key(&root.workspace, &self.variables) {
                states.entry(self.state_aliases.key(key)).or_default().extend(&state.outputs);
            }
        }
        states
    }

    pub(super) fn parameters(&self, root: &RootId) -> Parameters {
        let Some(names) = self.analysis(root).map(|analysis| &analysis.parameters) else {
            return Parameters::default();
        };
        let parameter = |name: &String| Parameter::named(&name.replace(ANY_WORKSPACE, root.workspace.as_str()));
        Parameters {
            read: names.read.iter().map(parameter).collect(),
            written: names.written.iter().map(parameter).collect(),
        }
    }

    /// Whether the code of `root` leaves open that its state is the one that `backend` has in `workspace`.
    pub(super) fn may_have_state_of(&self, root: &RootId, backend: &Backend, workspace: &Workspace) -> bool {
        let Some(analysis) = self.analysis(root) else { return false };
        let own = if analysis.workspace.as_deref() == Some(ANY_WORKSPACE) { &root.workspace } else { workspace };
        analysis.backend.as_ref().is_none_or(|partial| {
            in_workspace(partial, &root.workspace).may_name_the_state_of(own, (backend, workspace), &self.variables)
        })
    }

    /// The states that the code gives to any directory, in its own workspace or in one of `workspaces`.
    pub(super) fn states_in_use(&self, workspaces: &BTreeSet<&Workspace>) -> BTreeMap<StateKey, RootId> {
        let in_each = |root: &RootId| {
            let others = workspaces.iter().map(|name| RootId { workspace: (*name).clone(), ..root.clone() });
            others.chain([root.clone()]).collect::<Vec<_>>()
        };
        let roots = self.roots_listed_or_not().flat_map(in_each);
        roots.filter_map(|root| Some((self.state(&root)?.key()?.clone(), root))).collect()
    }

    /// Everything that looks like a root, whether or not it is listed or planned.
    pub(super) fn roots_listed_or_not(&self) -> impl Iterator<Item = &RootId> {
        let is_unlisted =
            |root: &&RootId| self.root_dirs.contains(&root.dir) && self.roots_in(&root.dir).next().is_none();
        self.roots.iter().chain(self.analyses.keys().filter(is_unlisted))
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
