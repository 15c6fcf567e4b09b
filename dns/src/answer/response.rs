//! A response that is being filled.

use mpl_runtime::{Build, BuildError};

use super::memo::{AnswerBuilder, Memo};
use super::{Query, Source};
use crate::wire::{Mark, MessageWriter, Name, Rcode, Section};
use crate::zone::Records;

/// The records and the outcome of a response. Add to the sections in their order.
#[derive(Debug)]
pub struct Response<'w> {
    /// The outcome, at first `NO_ERROR`.
    pub rcode: Rcode,
    /// Whether the answer is from the zone's own server, at first false.
    pub authoritative: bool,
    pub(super) truncated: bool,
    /// Whether it may be given to the same question again.
    pub(super) repeatable: bool,
    pub(super) writer: MessageWriter<'w>,
    /// The end of the question.
    empty: Mark,
}

impl<'w> Response<'w> {
    #[inline]
    pub(super) fn new(writer: MessageWriter<'w>) -> Self {
        Self {
            rcode: Rcode::NO_ERROR,
            authoritative: false,
            truncated: false,
            repeatable: true,
            empty: writer.mark(),
            writer,
        }
    }

    /// Adds a record that the response must have, such as a `RecordBuilder`. If it does not fit,
    /// the response is emptied and marked as truncated, so that the client asks over TCP. If it
    /// cannot be built, the response becomes a server failure.
    #[inline]
    pub fn add(&mut self, section: Section, record: &impl Build) {
        self.required(|writer| writer.push(section, record));
    }

    /// Adds the records of a set under `owner`, with TTLs of at most `max_ttl`.
    #[inline]
    pub(super) fn add_set(
        &mut self,
        section: Section,
        owner: Name<'_>,
        records: Records<'_>,
        max_ttl: u32,
    ) {
        self.required(|writer| push_set(writer, section, owner, records, max_ttl));
    }

    /// Adds additional sets if all of them fit.
    #[inline]
    pub(super) fn offer(&mut self, owner: Name<'_>, sets: [Records<'_>; 2]) {
        let before = self.writer.mark();
        let push = |set| push_set(&mut self.writer, Section::Additional, owner, set, u32::MAX);
        if self.truncated || sets.into_iter().try_for_each(push).is_err() {
            self.writer.rollback(before);
        }
    }

    /// Gives the answer that `memo` has, or else the one of `source`.
    #[inline]
    pub(super) fn fill(
        &mut self,
        source: &impl Source,
        query: &Query<'_>,
        memo: Option<(&mut Memo, u16)>,
    ) {
        let (Some((memo, limit)), Some(version), Some(name)) =
            (memo, source.version(), query.name.as_wire())
        else {
            return source.answer(query, self);
        };
        if let Some(known) = memo.recall(version, name, query.rtype, query.dnssec_ok, limit) {
            (self.rcode, self.authoritative, self.truncated) =
                (known.rcode(), known.authoritative(), known.truncated());
            let counts = [0, known.answers(), known.authorities(), known.additionals()];
            return self.required(|writer| writer.repeat(counts, known.records()));
        }
        source.answer(query, self);
        let Self { rcode, authoritative, truncated, repeatable: true, .. } = *self else { return };
        let ([_, answers, authorities, additionals], records) = self.writer.since(self.empty);
        memo.note(&AnswerBuilder {
            rcode,
            authoritative,
            truncated,
            answers,
            authorities,
            additionals,
            records: &records,
            ..Default::default()
        });
    }

    /// Whether it has a record in its answer section.
    pub(super) fn has_answer(&mut self) -> bool {
        matches!(self.writer.since(self.empty), ([_, 1..=u16::MAX, ..], _))
    }

    /// Empties it, and sends the client to TCP.
    pub(super) fn truncate(&mut self) {
        self.writer.rollback(self.empty);
        self.truncated = true;
    }

    #[inline]
    fn required(&mut self, push: impl FnOnce(&mut MessageWriter<'w>) -> Result<(), BuildError>) {
        if self.truncated || self.rcode == Rcode::SERV_FAIL {
            return;
        }
        if let Err(error) = push(&mut self.writer) {
            self.writer.rollback(self.empty);
            if error.is_full() {
                self.truncated = true;
            } else {
                self.rcode = Rcode::SERV_FAIL;
            }
        }
    }
}

#[inline]
fn push_set(
    writer: &mut MessageWriter<'_>,
    section: Section,
    owner: Name<'_>,
    mut records: Records<'_>,
    max_ttl: u32,
) -> Result<(), BuildError> {
    records.try_for_each(|record| {
        writer.push(section, &record.owned_by(owner, record.ttl().min(max_ttl)))
    })
}
