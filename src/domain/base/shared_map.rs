//! A sorted map whose copies share their values. A decision works on a copy of the queue and of its subject, and must
//! pay only for the runs and roots that it changes.

use std::{collections::BTreeMap, ops::Index, sync::Arc};

#[derive(Clone, Debug)]
pub struct SharedMap<K, V>(Arc<BTreeMap<K, Arc<V>>>);

impl<K: Clone + Ord, V: Clone> SharedMap<K, V> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains_key(&self, key: &K) -> bool {
        self.0.contains_key(key)
    }

    pub fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key).map(Arc::as_ref)
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.0.keys()
    }

    pub fn values(&self) -> impl DoubleEndedIterator<Item = &V> + Clone {
        self.0.values().map(Arc::as_ref)
    }

    pub fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        Arc::make_mut(&mut self.0).get_mut(key).map(Arc::make_mut)
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl FnOnce() -> V) -> &mut V {
        Arc::make_mut(Arc::make_mut(&mut self.0).entry(key).or_insert_with(|| Arc::new(make())))
    }

    /// This copies every value that is shared. Prefer [`Self::values_mut_where`] in code that runs for each root.
    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut V> {
        self.values_mut_where(|_| true)
    }

    pub fn values_mut_where(&mut self, is_wanted: impl Fn(&V) -> bool) -> impl Iterator<Item = &mut V> {
        Arc::make_mut(&mut self.0).values_mut().filter(move |value| is_wanted(value)).map(Arc::make_mut)
    }

    pub fn insert(&mut self, key: K, value: V) {
        Arc::make_mut(&mut self.0).insert(key, Arc::new(value));
    }

    pub fn remove(&mut self, key: &K) {
        Arc::make_mut(&mut self.0).remove(key);
    }

    pub fn retain(&mut self, keeps: impl Fn(&K, &V) -> bool) {
        Arc::make_mut(&mut self.0).retain(|key, value| keeps(key, value));
    }
}

impl<K: Ord, V: PartialEq> SharedMap<K, V> {
    /// Lists the keys whose value is new, different or gone since `before`, each with its value in this map.
    pub fn changes_since<'a>(&'a self, before: &'a Self) -> Vec<(&'a K, Option<&'a V>)> {
        let mut changes = Vec::new();
        if Arc::ptr_eq(&self.0, &before.0) {
            return changes;
        }
        let mut earlier = before.0.iter().peekable();
        for (key, value) in self.0.iter() {
            if earlier.next_if(|(old_key, old)| Arc::ptr_eq(old, value) && *old_key == key).is_some() {
                continue;
            }
            while let Some((gone, _)) = earlier.next_if(|(old_key, _)| *old_key < key) {
                changes.push((gone, None));
            }
            if earlier.next_if(|(old_key, _)| *old_key == key).is_none_or(|(_, old)| old != value) {
                changes.push((key, Some(&**value)));
            }
        }
        changes.extend(earlier.map(|(gone, _)| (gone, None)));
        changes
    }
}

impl<K: Ord, V: PartialEq> PartialEq for SharedMap<K, V> {
    fn eq(&self, other: &Self) -> bool {
        self.0.len() == other.0.len() && self.changes_since(other).is_empty()
    }
}

impl<K, V> Default for SharedMap<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Ord, V> FromIterator<(K, V)> for SharedMap<K, V> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(Arc::new(pairs.into_iter().map(|(key, value)| (key, Arc::new(value))).collect()))
    }
}

impl<K: Ord, V> Index<&K> for SharedMap<K, V> {
    type Output = V;

    fn index(&self, key: &K) -> &V {
        &self.0[key]
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        collection::{btree_map, vec},
        option,
        prelude::*,
    };

    use super::*;
    use crate::domain::samples;

    proptest! {
        #![proptest_config(samples::seeded())]

        #[test]
        fn a_copy_changes_alone_and_lists_exactly_its_changes(
            start in btree_map(0..12u8, 0..3u8, 0..10),
            edits in vec((0..12u8, option::of(0..3u8)), 0..6),
        ) {
            let before = SharedMap::from_iter(start.clone());
            let (mut after, mut model) = (before.clone(), start.clone());
            for (key, value) in edits {
                match value {
                    Some(value) => (*after.get_or_insert_with(key, || 0), _) = (value, model.insert(key, value)),
                    None => ((), _) = (after.remove(&key), model.remove(&key)),
                }
            }
            let differing = (0..12).filter(|key| start.get(key) != model.get(key));
            let expected: Vec<_> = differing.map(|key| (key, model.get(&key))).collect();
            let found: Vec<_> = after.changes_since(&before).into_iter().map(|(key, value)| (*key, value)).collect();
            prop_assert_eq!(found, expected);
            prop_assert_eq!(before, SharedMap::from_iter(start));
        }
    }
}
