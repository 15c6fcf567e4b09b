//! Writing a name as a pointer to an earlier one (RFC 1035 section 4.1.4).

use mpl_runtime::{Context, Writer, mpl};

use super::Name;

/// Names after this many labels are still compressed, but are not pointed to.
const CAPACITY: usize = 256;
/// A pointer has 14 bits.
const REACH: u16 = 1 << 14;

mpl! {
    packet Pointer {
        mark: bit[2] const(3);
        target: bit[14];
    }
}

/// The names written so far in a message. They match only in the same letter case, so that
/// compression changes none.
#[derive(Clone, Debug)]
pub struct Compression {
    /// A hash of each name's bytes, and where the name starts, in the order written.
    hashes: [u16; CAPACITY],
    starts: [u16; CAPACITY],
    len: usize,
}

impl Default for Compression {
    #[inline]
    fn default() -> Self {
        Self { hashes: [0; CAPACITY], starts: [0; CAPACITY], len: 0 }
    }
}

impl Context for Compression {
    fn rewind(&mut self, len: usize) {
        let starts = self.starts.get(..self.len).unwrap_or_default();
        self.len = starts.partition_point(|start| usize::from(*start) < len);
    }
}

impl Compression {
    fn find(&self, wire: &[u8], message: &[u8]) -> Option<u16> {
        let hash = hash(wire);
        let same =
            |start: u16| Name::at(message, start.into()).labels().eq(Name::at(wire, 0).labels());
        let mut known = self.hashes.iter().zip(&self.starts).take(self.len);
        known.find(|(known, start)| **known == hash && same(**start)).map(|(_, start)| *start)
    }

    fn add(&mut self, wire: &[u8], start: usize) {
        if let Ok(start @ ..REACH) = u16::try_from(start)
            && let Some(slot) = self.hashes.get_mut(self.len).zip(self.starts.get_mut(self.len))
        {
            (*slot.0, *slot.1) = (hash(wire), start);
            self.len = self.len.wrapping_add(1);
        }
    }
}

/// Of the size and the first label alone, so that a name costs time by its size.
fn hash(wire: &[u8]) -> u16 {
    let label = Name::at(wire, 0).labels().next().unwrap_or_default();
    let size = u16::try_from(wire.len()).unwrap_or(0);
    label.iter().fold(size, |hash, byte| hash.wrapping_mul(31).wrapping_add((*byte).into()))
}

/// Each end of `wire` that is a name but the root, longest first, with the bytes before it.
fn splits(wire: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    Name::at(wire, 0).labels().scan(0_usize, move |at, label| {
        let split = wire.split_at_checked(*at);
        *at = at.wrapping_add(label.len()).wrapping_add(1);
        split
    })
}

/// Writes the uncompressed name `wire`. Later names may point into it either way.
pub(super) fn write(wire: &[u8], compress: bool, writer: &mut Writer<'_>) {
    let start = writer.message_position();
    let Some((table, message)) = writer.context::<Compression>() else {
        return writer.put_bytes(wire);
    };
    let known = splits(wire).find_map(|(head, tail)| Some((head, table.find(tail, message)?)));
    let new = known.map_or(wire.len(), |(head, _)| head.len());
    for (head, tail) in splits(wire).take_while(|(head, _)| head.len() < new) {
        table.add(tail, start.saturating_add(head.len()));
    }
    match known.filter(|_| compress) {
        Some((head, target)) => {
            writer.put_bytes(head);
            // The table holds only targets that fit.
            let _ =
                mpl_runtime::Build::write(&PointerBuilder { target, ..Default::default() }, writer);
        }
        None => writer.put_bytes(wire),
    }
}
