//! A map whose entries each have a deadline.

use std::collections::{BTreeMap, BTreeSet};

use crate::Time;

/// Entries come due by their deadline, and then by their key.
#[derive(Debug)]
pub(crate) struct Expiring<K, V> {
    entries: BTreeMap<K, (Time, V)>,
    order: BTreeSet<(Time, K)>,
}

impl<K, V> Default for Expiring<K, V> {
    fn default() -> Self {
        Self { entries: BTreeMap::new(), order: BTreeSet::new() }
    }
}

impl<K: Copy + Ord, V> Expiring<K, V> {
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(crate) fn get(&self, key: &K) -> Option<&V> {
        self.entries.get(key).map(|(_, value)| value)
    }

    pub(crate) fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.entries.get_mut(key).map(|(_, value)| value)
    }

    pub(crate) fn insert(&mut self, key: K, deadline: Time, value: V) {
        self.remove(&key);
        self.entries.insert(key, (deadline, value));
        self.order.insert((deadline, key));
    }

    /// Inserts, and beyond `limit` entries gives up the one that is due first, and returns it.
    pub(crate) fn insert_within(
        &mut self,
        limit: usize,
        key: K,
        deadline: Time,
        value: V,
    ) -> Option<V> {
        let full = self.len() >= limit && !self.entries.contains_key(&key);
        let evicted = full.then(|| self.pop_due(Time::NEVER)).flatten();
        self.insert(key, deadline, value);
        evicted.map(|(_, value)| value)
    }

    pub(crate) fn remove(&mut self, key: &K) -> Option<V> {
        let (deadline, value) = self.entries.remove(key)?;
        self.order.remove(&(deadline, *key));
        Some(value)
    }

    pub(crate) fn deadline(&self) -> Option<Time> {
        self.order.first().map(|&(deadline, _)| deadline)
    }

    /// The key that is due last.
    pub(crate) fn last(&self) -> Option<K> {
        self.order.last().map(|&(_, key)| key)
    }

    pub(crate) fn pop_due(&mut self, now: Time) -> Option<(K, V)> {
        let &(_, key) = self.order.first().filter(|(deadline, _)| *deadline <= now)?;
        self.remove(&key).map(|value| (key, value))
    }
}
