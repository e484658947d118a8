//! The order of roots: a root is above another if it reads that root's state or parameters, or names it as a
//! dependency.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, VecDeque},
};

use super::Index;
use crate::domain::{
    base::RepoPath,
    rules::parameter_writers,
    terraform::{KnownState, KnownStates, OutputNames, Parameter, Parameters, Root, RootId, StateKey, StateLocation},
};

pub struct Layers<'a> {
    index: &'a Index,
    links: Cow<'a, RootLinks>,
    /// What the engine has reported beyond the code.
    known: Option<&'a KnownStates>,
    by_name: BTreeMap<&'a String, &'a RootId>,
}

/// The roots that write and read each state and each parameter.
#[derive(Clone, Default)]
pub struct RootLinks {
    writers: BTreeMap<StateKey, Vec<RootId>>,
    readers: BTreeMap<StateKey, Vec<(RootId, OutputNames)>>,
    /// The Terragrunt units that take the outputs of the unit in each directory.
    unit_readers: BTreeMap<RepoPath, Vec<(RootId, OutputNames)>>,
    parameter_writers: BTreeMap<Parameter, Vec<RootId>>,
    parameter_readers: BTreeMap<Parameter, Vec<RootId>>,
}

impl RootLinks {
    fn add_code(&mut self, index: &Index, root: &RootId) {
        if let Some(StateLocation::Backend(state)) = index.state(root) {
            self.writers.entry(state).or_insert_with(|| Vec::with_capacity(1)).push(root.clone());
        }
        for (state, outputs) in index.outputs_read(root) {
            self.readers.entry(state).or_default().push((root.clone(), outputs));
        }
        for (dir, outputs) in index.unit(root).into_iter().flat_map(|unit| &unit.dependency_units) {
            self.unit_readers.entry(dir.clone()).or_default().push((root.clone(), outputs.clone()));
        }
        self.add_parameters(root, &index.parameters(root));
    }

    fn add_known(&mut self, index: &Index, root: &RootId, known: &KnownState) {
        self.writers.entry(known.key.clone()).or_default().push(root.clone());
        let in_code = index.states_read(root);
        for state in known.reads.iter().filter(|state| !in_code.contains(state)) {
            self.readers.entry(state.clone()).or_default().push((root.clone(), OutputNames::any()));
        }
        self.add_parameters(root, &known.parameters);
    }

    fn add_parameters(&mut self, root: &RootId, parameters: &Parameters) {
        for (used, roots) in
            [(&parameters.read, &mut self.parameter_readers), (&parameters.written, &mut self.parameter_writers)]
        {
            used.iter().for_each(|parameter| roots.entry(parameter.clone()).or_default().push(root.clone()));
        }
    }
}

impl<'a> Layers<'a> {
    /// Orders the index's roots and `others`, such as one of those roots in another workspace, by their code alone.
    pub fn new(index: &'a Index, others: &BTreeSet<RootId>) -> Self {
        let mut links = Cow::Borrowed(index.links_between_roots.get_or_init(|| {
            let mut links = RootLinks::default();
            index.roots.iter().for_each(|root| links.add_code(index, root));
            links
        }));
        others.iter().filter(|root| !index.roots.contains(root)).for_each(|root| links.to_mut().add_code(index, root));
        let by_name = index.projects.keys().filter_map(|root| Some((root.name.as_ref()?, root))).collect();
        Self { index, links, known: None, by_name }
    }

    /// Like [`Self::new`], with the links that only the engine has shown.
    pub fn with_known(index: &'a Index, others: &BTreeSet<RootId>, known: &'a KnownStates) -> Self {
        let mut layers = Self { known: Some(known), ..Self::new(index, others) };
        for (root, state) in known.iter().filter(|(root, _)| index.roots.contains(root) || others.contains(root)) {
            layers.links.to_mut().add_known(index, root, state);
        }
        layers
    }

    /// The roots that read anything of `root`, each with the outputs that it reads.
    pub fn readers(&self, root: &Root) -> BTreeMap<RootId, OutputNames> {
        let mut readers = BTreeMap::<_, OutputNames>::new();
        let of_state = root.state_key().and_then(|state| self.links.readers.get(state));
        for (reader, outputs) in of_state.into_iter().chain(self.links.unit_readers.get(&root.id.dir)).flatten() {
            readers.entry(reader.clone()).or_default().extend(outputs);
        }
        for reader in self.parameter_readers(&root.id, &root.parameters.written) {
            readers.entry(reader.clone()).or_default();
        }
        readers.remove(&root.id);
        readers
    }

    /// The roots that read something which the latest plan of `root` changes.
    pub fn affected_readers(&self, root: &Root) -> BTreeSet<RootId> {
        let Some(changed) = root.changed_outputs() else { return BTreeSet::new() };
        let of_outputs = self.readers(root).into_iter().filter(|(_, read)| read.may_overlap(&changed.outputs));
        let of_parameters = self.parameter_readers(&root.id, &changed.parameters).into_iter().cloned();
        of_outputs.map(|(reader, _)| reader).chain(of_parameters).filter(|reader| *reader != root.id).collect()
    }

    fn parameter_readers(&self, writer: &RootId, parameters: &BTreeSet<Parameter>) -> Vec<&RootId> {
        let readers_of = |parameter| {
            let readers = self.links.parameter_readers.get(parameter).into_iter().flatten();
            readers.filter(move |reader| self.writers_of(parameter, reader).contains(&writer))
        };
        parameters.iter().flat_map(readers_of).collect()
    }

    /// The roots that `reader` may get the parameter from. A root that writes a parameter itself gets it from no other.
    fn writers_of(&self, parameter: &Parameter, reader: &RootId) -> Vec<&RootId> {
        let writers = self.links.parameter_writers.get(parameter).filter(|writers| !writers.contains(reader));
        let writers = writers.into_iter().flatten().map(|writer| (writer, self.index.rules_root(writer)));
        parameter_writers(&self.index.rules_root(reader), writers.collect())
    }

    pub fn below(&self, root: &RootId) -> BTreeSet<RootId> {
        self.reach(root).into_keys().filter(|lower| *lower != root).cloned().collect()
    }

    /// The shortest chain of dependencies from `root` back to itself, with `root` first.
    pub fn cycle(&self, root: &RootId) -> Option<Vec<RootId>> {
        let reached = self.reach(root);
        let upwards = std::iter::successors(Some(*reached.get(root)?), |upper| {
            reached.get(upper).copied().filter(|_| *upper != root)
        });
        let mut cycle: Vec<_> = upwards.cloned().collect();
        cycle.reverse();
        Some(cycle)
    }

    /// Each root that `root` depends on at any depth, with the root through which it was reached.
    fn reach<'s>(&'s self, root: &'s RootId) -> BTreeMap<&'s RootId, &'s RootId> {
        let mut reached = BTreeMap::new();
        let mut pending = VecDeque::from([root]);
        while let Some(upper) = pending.pop_front() {
            let known = self.known.and_then(|known| known.get(upper));
            let states = self
                .index
                .states_read(upper)
                .into_iter()
                .chain(known.into_iter().flat_map(|known| known.reads.clone()));
            let writers = states.filter_map(|state| self.links.writers.get(&state));
            let parameters = self
                .index
                .parameters(upper)
                .read
                .into_iter()
                .chain(known.into_iter().flat_map(|known| known.parameters.read.clone()));
            let of_parameters = parameters.flat_map(|parameter| self.writers_of(&parameter, upper));
            let named = self
                .index
                .projects
                .get(upper)
                .into_iter()
                .flat_map(|project| &project.depends_on)
                .filter_map(|name| self.by_name.get(name).copied());
            let units = self.index.unit(upper).into_iter().flat_map(|unit| &unit.below);
            let named = named.chain(units.flat_map(|dir| self.index.roots_in(dir)));
            // A root that reads its own state does not depend on itself, or on the other roots with that state.
            for lower in writers.filter(|writers| !writers.contains(upper)).flatten().chain(named).chain(of_parameters)
            {
                if !reached.contains_key(lower) {
                    reached.insert(lower, upper);
                    pending.push_back(lower);
                }
            }
        }
        reached
    }
}
