//! A checked zone, which does not change.

mod build;
mod check;
pub(crate) mod key;
mod node;
mod table;

use std::hint::black_box;

pub use build::{Finding, Place, ZoneBuilder};
use key::Key;
pub(crate) use node::Node;
pub use node::{Records, Stored};
use smallvec::SmallVec;
use table::Table;
pub(crate) use table::hash;

use crate::wire::{Name, NameBuf, RecordData, Type};

/// A zone of class IN, with an SOA and NS records at its apex.
#[derive(Debug)]
pub struct Zone {
    /// Uncompressed.
    origin: Box<[u8]>,
    origin_key: SmallVec<[u8; 40]>,
    table: Table,
    records: usize,
}

/// Where the way from the apex down to a name ends (RFC 1034 section 4.3.2, RFC 4592).
#[derive(Clone, Copy, Debug)]
pub(crate) enum Found<'z> {
    /// At the name itself, which is no delegation.
    Exact(Node<'z>),
    /// At a delegation: the name, or an ancestor of it.
    Cut(Node<'z>),
    /// At an ancestor that has a DNAME.
    Dname(Node<'z>),
    /// At the closest ancestor that exists, which may have a wildcard.
    Missing { encloser: Node<'z>, wildcard: Option<Node<'z>> },
}

impl Zone {
    /// Its name.
    #[inline]
    pub fn origin(&self) -> Name<'_> {
        Name::from_wire(&self.origin).unwrap_or_default()
    }

    /// Its SOA record.
    #[inline]
    pub fn soa(&self) -> Option<Stored<'_>> {
        self.node(&[])?.set(Type::SOA).next()
    }

    /// Its version.
    pub fn serial(&self) -> u32 {
        if let Some(RecordData::Soa { serial, .. }) = self.soa().map(|soa| soa.fields()) {
            serial
        } else {
            0
        }
    }

    /// How many records it has.
    pub fn record_count(&self) -> usize {
        self.records
    }

    /// Each name that has records, with those, the SOA first. Names are in canonical order, but
    /// the owners of NSEC3 records come straight after the apex.
    pub fn names(&self) -> impl Iterator<Item = (NameBuf, Records<'_>)> {
        let nodes = self.table.all().filter(|node| !node.records().is_empty());
        nodes.map(|node| (node.name(self.origin()), node.records()))
    }

    /// The records of `rtype` that `name` itself has, also below a delegation.
    pub fn set(&self, name: Name<'_>, rtype: Type) -> Records<'_> {
        self.named(name).map(|node| node.set(rtype)).unwrap_or_default()
    }

    /// Fetches the apex of each zone, and the node whose key has the [`hash`] beside it.
    pub(crate) fn prepare(wanted: &[(&Self, u64)]) {
        black_box(
            wanted.iter().fold(0, |any, (zone, _)| any | zone.origin_key.len() | zone.records),
        );
        Table::prepare(&wanted.iter().map(|(zone, hash)| (&zone.table, *hash)));
    }

    pub(crate) fn origin_key(&self) -> &[u8] {
        &self.origin_key
    }

    /// `key` without the zone's own, if it is in the zone.
    #[inline]
    pub(crate) fn relative<'k>(&self, key: &'k Key) -> Option<&'k [u8]> {
        key.as_bytes().strip_prefix(&*self.origin_key)
    }

    #[inline]
    pub(crate) fn node(&self, key: &[u8]) -> Option<Node<'_>> {
        self.table.get(key)
    }

    #[inline]
    pub(crate) fn named(&self, name: Name<'_>) -> Option<Node<'_>> {
        self.node(self.relative(&Key::new(name))?)
    }

    /// The nodes from `key` backwards.
    pub(crate) fn up_to(&self, key: &[u8]) -> impl Iterator<Item = Node<'_>> {
        self.table.up_to(key)
    }

    /// `None` only while the zone has no apex.
    #[inline]
    pub(crate) fn find(&self, key: &[u8]) -> Option<Found<'_>> {
        let mut above = self.node(&[])?;
        for step in key::descent(key) {
            if above.has_dname() {
                return Some(Found::Dname(above));
            }
            above = match self.node(step) {
                Some(node) if node.has_ns() => return Some(Found::Cut(node)),
                Some(node) => node,
                None => {
                    let wildcard = self
                        .table
                        .has_wildcards()
                        .then(|| self.node(Key::child(above.key(), b"*").as_bytes()))
                        .flatten();
                    return Some(Found::Missing { encloser: above, wildcard });
                }
            };
        }
        Some(Found::Exact(above))
    }
}
