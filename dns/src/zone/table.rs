//! The nodes of a zone in one block of memory, found by hash or by order.

use std::hash::BuildHasher;

use hashbrown::{DefaultHashBuilder, HashTable};
use mpl_runtime::Build;

use super::node::{Node, NodeBuilder};

#[derive(Debug, Default)]
pub(super) struct Table {
    /// The nodes in the order of their keys.
    bytes: Vec<u8>,
    /// Where each starts.
    starts: Vec<u32>,
    index: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl Table {
    /// Appends a node whose key is the greatest so far. `None` once the table has 4 GiB.
    pub(super) fn push(&mut self, node: &NodeBuilder<'_>) -> Option<()> {
        self.starts.push(self.bytes.len().try_into().ok()?);
        node.append_to(&mut self.bytes).ok()
    }

    /// Makes the nodes findable.
    pub(super) fn seal(&mut self) {
        self.bytes.shrink_to_fit();
        self.starts.shrink_to_fit();
        let mut index = HashTable::with_capacity(self.starts.len());
        let hash = |start: &u32| self.hasher.hash_one(self.key_at(*start));
        for start in &self.starts {
            index.insert_unique(hash(start), *start, hash);
        }
        self.index = index;
    }

    #[inline]
    pub(super) fn get(&self, key: &[u8]) -> Option<Node<'_>> {
        if key.is_empty() {
            return self.at(0).filter(|apex| apex.key().is_empty());
        }
        let mut found =
            self.index.iter_hash(self.hasher.hash_one(key)).filter_map(|start| self.at(*start));
        found.find(|node| node.key() == key)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = Node<'_>> {
        self.starts.iter().filter_map(|start| self.at(*start))
    }

    /// The nodes whose keys are at most `key`, greatest first.
    pub(super) fn up_to(&self, key: &[u8]) -> impl Iterator<Item = Node<'_>> + use<'_> {
        let count = self.starts.partition_point(|start| self.key_at(*start) <= key);
        self.starts.iter().take(count).rev().filter_map(|start| self.at(*start))
    }

    #[inline]
    fn at(&self, start: u32) -> Option<Node<'_>> {
        Node::parse(self.bytes.get(start as usize..)?).ok()
    }

    #[inline]
    fn key_at(&self, start: u32) -> &[u8] {
        self.at(start).map(|node| node.key()).unwrap_or_default()
    }
}
