//! The order of roots: a root is above another if it reads that root's state, or names it as a dependency.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet, VecDeque},
};

use super::{Index, Writers};
use crate::domain::terraform::{RootId, StateKey};

pub struct Layers<'a> {
    index: &'a Index,
    writers: Cow<'a, Writers>,
    by_name: BTreeMap<&'a String, &'a RootId>,
}

impl<'a> Layers<'a> {
    /// Orders the index's roots and `others`, such as one of those roots in another workspace.
    pub fn new(index: &'a Index, others: &BTreeSet<RootId>) -> Self {
        let state = |root: &RootId| Some((index.state(root)?.key()?.clone(), root.clone()));
        let add = |writers: &mut Writers, (state, root)| writers.entry(state).or_default().push(root);
        let mut writers = Cow::Borrowed(index.writers.get_or_init(|| {
            let mut writers = Writers::new();
            index.roots.iter().filter_map(state).for_each(|writer| add(&mut writers, writer));
            writers
        }));
        others
            .iter()
            .filter(|root| !index.roots.contains(root))
            .filter_map(state)
            .for_each(|writer| add(writers.to_mut(), writer));
        let by_name = index.projects.keys().filter_map(|root| Some((root.name.as_ref()?, root))).collect();
        Self { index, writers, by_name }
    }

    pub fn has_writer(&self, state: &StateKey) -> bool {
        self.writers.contains_key(state)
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
            let writers = self.index.states_read(upper).into_iter().filter_map(|state| self.writers.get(&state));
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
            for lower in writers.filter(|writers| !writers.contains(upper)).flatten().chain(named) {
                if !reached.contains_key(lower) {
                    reached.insert(lower, upper);
                    pending.push_back(lower);
                }
            }
        }
        reached
    }
}
