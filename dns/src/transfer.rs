//! Zone transfers, whole (RFC 5936) and by differences (RFC 1995).

use std::iter::Peekable;
use std::sync::Arc;

use mpl_runtime::BuildError;

use crate::wire::{
    Class, Compression, DnsHeadBuilder, MessageWriter, Name, Question, Record, Section, Type,
};
use crate::zone::{Diff, Place, Rr, Zone, ZoneBuilder, is_newer};

/// A pointer reaches no further, so a longer message would be compressed less.
const MESSAGE_SIZE: usize = 16 << 10;

/// The records that bring a client to the version `zone`, from the serial that it `has`.
/// `history` is the differences that led to `zone`, oldest first.
pub fn records<'z>(
    zone: &'z Zone,
    history: impl Iterator<Item = &'z Arc<Diff>> + 'z,
    has: Option<u32>,
) -> Box<dyn Iterator<Item = Rr> + 'z> {
    let soa = zone.soa().map(|soa| Rr::of(zone.origin(), soa)).into_iter();
    let mut later =
        history.skip_while(move |diff| diff.serials().map(|(from, _)| from) != has).peekable();
    match has {
        Some(has) if !is_newer(zone.serial(), has) => Box::new(soa),
        Some(_) if later.peek().is_some() => {
            Box::new(soa.clone().chain(later.flat_map(|diff| diff.records().cloned())).chain(soa))
        }
        _ => Box::new(zone.records().chain(soa)),
    }
}

/// The next message of a transfer, which leaves `spare` bytes for a signature.
pub fn message(
    header: &DnsHeadBuilder,
    question: Option<Question<'_>>,
    records: &mut Peekable<impl Iterator<Item = Rr>>,
    spare: usize,
) -> Result<Vec<u8>, BuildError> {
    let (mut buffer, mut names) =
        (vec![0; usize::from(u16::MAX).saturating_sub(spare)], Compression::default());
    let mut writer = MessageWriter::new(&mut buffer, &mut names)?;
    question.map(|question| writer.push(Section::Question, &question)).transpose()?;
    records.next().map(|first| writer.push(Section::Answer, &first)).transpose()?;
    writer.set_limit(MESSAGE_SIZE);
    while records.next_if(|record| writer.push(Section::Answer, record).is_ok()).is_some() {}
    Ok(writer.finish(*header)?.to_vec())
}

/// What a transfer has brought.
#[derive(Debug)]
pub enum Received {
    /// The server has nothing newer.
    Nothing,
    /// A whole zone.
    Whole(Box<ZoneBuilder>),
    /// The differences from the client's version on.
    Differences(Vec<Diff>),
}

/// The records of a transfer are not those of one, or are too many.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the transfer is refused: {0}")]
pub struct TransferError(&'static str);

/// Takes the records of a transfer as they come.
#[derive(Debug)]
pub struct Receiver<'o> {
    origin: Name<'o>,
    has: Option<u32>,
    /// The first record.
    newest: Option<Rr>,
    received: Received,
    complete: bool,
    /// The bytes that may still come.
    room: u64,
}

impl<'o> Receiver<'o> {
    /// For the zone `origin`; with the serial that the client `has`, if it asked for differences.
    /// It fails once the records, with no name compressed, have more than `max_bytes`.
    pub fn new(origin: Name<'o>, has: Option<u32>, max_bytes: u64) -> Self {
        Self {
            origin,
            has,
            newest: None,
            received: Received::Nothing,
            complete: false,
            room: max_bytes,
        }
    }

    /// Takes the next record.
    pub fn push(&mut self, record: &Record<'_>) -> Result<(), TransferError> {
        if self.complete || record.class() != Class::IN || record.rtype().is_meta() {
            return Err(TransferError("a record does not belong in it"));
        } else if record.rtype() == Type::SOA && record.name() != self.origin {
            return Err(TransferError("it has the SOA of another zone"));
        }
        let record =
            Rr::new(&record.to_builder()).map_err(|_| TransferError("a record is too large"))?;
        self.room = self
            .room
            .checked_sub(record.as_bytes().len() as u64)
            .ok_or(TransferError("it is beyond the limit of size"))?;
        let Some(newest) = &self.newest else {
            let serial = record.serial().ok_or(TransferError("it does not start with the SOA"))?;
            (self.complete, self.newest) =
                (self.has.is_some_and(|has| !is_newer(serial, has)), Some(record));
            return Ok(());
        };
        if matches!(self.received, Received::Nothing) {
            self.received = if record.serial().is_some() && record.serial() == self.has {
                Received::Differences(Vec::new())
            } else {
                let mut zone = ZoneBuilder::new(self.origin);
                add(&mut zone, newest);
                Received::Whole(zone.into())
            };
        }
        match (&mut self.received, record.serial()) {
            (Received::Whole(zone), None) => add(zone, &record),
            (Received::Whole(_), serial) if serial == newest.serial() => self.complete = true,
            (Received::Differences(diffs), serial) => {
                let reached =
                    diffs.last().map_or(self.has, |last| last.serials().map(|(_, to)| to));
                match (diffs.last_mut(), serial) {
                    (Some(last), None) if last.added.is_empty() => last.removed.push(record),
                    (Some(last), _) if last.added.is_empty() || serial.is_none() => {
                        last.added.push(record);
                    }
                    _ if serial != reached => {
                        return Err(TransferError("its differences do not follow each other"));
                    }
                    _ if serial == newest.serial() => self.complete = true,
                    _ => diffs.push(Diff { removed: vec![record], added: Vec::new() }),
                }
            }
            _ => return Err(TransferError("it ends with another SOA than it starts with")),
        }
        Ok(())
    }

    /// Whether the last record has come.
    pub fn is_complete(&self) -> bool {
        self.complete
    }

    /// What came, if all of it did.
    pub fn finish(self) -> Option<Received> {
        self.complete.then_some(self.received)
    }
}

/// A record outside the zone is not the server's to give, and is left out.
fn add(zone: &mut ZoneBuilder, record: &Rr) {
    let _ = zone.add(record, Place::default());
}
