//! The sending half of a control block: the data that is not yet acknowledged, and the peer's window.

use std::collections::VecDeque;
use std::ops::Range;

use super::seq::Seq;
use super::settings::BASE_BUFFER;
use super::tcb::Context;

#[derive(Debug, Default)]
pub(super) struct Outbox {
    pub(super) iss: Seq,
    /// SND.UNA and SND.NXT.
    pub(super) unacknowledged: Seq,
    pub(super) next: Seq,
    /// Where the peer's window ends, and the largest that it has offered.
    pub(super) edge: Seq,
    pub(super) largest_window: usize,
    pub(super) shift: u8,
    /// SND.WL1: the peer's segment that last set the window.
    updated_by: Seq,
    /// The end of the urgent data.
    pub(super) urgent: Seq,
    /// Whether a FIN follows the data.
    pub(super) closed: bool,
    buffer: VecDeque<u8>,
    /// The place of the buffer's first byte.
    start: Seq,
}

impl Outbox {
    pub(super) fn new(iss: Seq) -> Self {
        Self { iss, unacknowledged: iss, next: iss, edge: iss, start: iss + 1, ..Self::default() }
    }

    /// The end of the data, which is the place of the FIN.
    #[inline]
    pub(super) fn end(&self) -> Seq {
        self.start + self.buffer.len()
    }

    /// The end of all that there is to send, with any FIN.
    #[inline]
    pub(super) fn last(&self) -> Seq {
        self.end() + usize::from(self.closed)
    }

    #[inline]
    pub(super) fn outstanding(&self) -> Range<Seq> {
        self.unacknowledged..self.next
    }

    /// Whether all that was written, and any FIN, is acknowledged.
    #[inline]
    pub(super) fn is_settled(&self) -> bool {
        self.unacknowledged >= self.last()
    }

    /// The highest sequence number that the peer takes an empty segment at.
    #[inline]
    pub(super) fn acceptable(&self) -> Seq {
        if self.unacknowledged == self.iss {
            self.next
        } else {
            self.next.min(self.edge).max(self.unacknowledged)
        }
    }

    pub(super) fn buffered(&self) -> usize {
        self.buffer.len()
    }

    pub(super) fn memory(&self) -> usize {
        self.buffer.capacity()
    }

    /// The most that may be buffered: twice the bytes that have lately been `in_flight`, and some.
    #[inline]
    pub(super) fn limit(cx: &Context<'_>, in_flight: usize) -> usize {
        let wanted = if cx.short_of_memory { 0 } else { in_flight.saturating_mul(2) };
        wanted.saturating_add(BASE_BUFFER).min(cx.settings.send_buffer)
    }

    /// Takes as much of `data` as keeps the buffer within `limit`.
    #[inline]
    pub(super) fn write(&mut self, data: &[u8], limit: usize) -> usize {
        let taken = data.get(..limit.saturating_sub(self.buffer.len())).unwrap_or(data);
        // A ring goes through all of its memory, and a large one through the processor's cache.
        if self.buffer.capacity() / 4 > limit {
            self.buffer.shrink_to(limit);
        }
        let needed = self.buffer.len().saturating_add(taken.len());
        reserve(&mut self.buffer, needed, limit);
        self.buffer.extend(taken);
        taken.len()
    }

    /// The data in `range`, in two parts.
    #[inline]
    pub(super) fn data(&self, range: &Range<Seq>) -> (&[u8], &[u8]) {
        fn part(bytes: &[u8], from: usize, to: usize) -> &[u8] {
            bytes.get(from..to.min(bytes.len())).unwrap_or_default()
        }
        let (front, back) = self.buffer.as_slices();
        let middle = self.start + front.len();
        (
            part(front, range.start - self.start, range.end - self.start),
            part(back, range.start - middle, range.end - middle),
        )
    }

    #[inline]
    pub(super) fn acknowledge(&mut self, ack: Seq) {
        let done = (ack - self.start).min(self.buffer.len());
        self.buffer.drain(..done);
        (self.unacknowledged, self.start) = (ack, self.start + done);
    }

    /// Takes the window of the segment at `seq`, unless a later one has been seen. True if it moved.
    #[inline]
    pub(super) fn update_window(&mut self, seq: Seq, ack: Seq, window: usize) -> bool {
        if ack < self.unacknowledged || ack == self.unacknowledged && seq < self.updated_by {
            return false;
        }
        self.updated_by = seq;
        self.largest_window = self.largest_window.max(window);
        std::mem::replace(&mut self.edge, ack + window) != ack + window
    }

    /// Drops what was not delivered.
    pub(super) fn discard(&mut self) {
        self.buffer = VecDeque::new();
    }

    pub(super) fn trim(&mut self) {
        if self.buffer.is_empty() {
            self.discard();
        }
    }
}

/// Makes room for `needed` bytes in all, by doubling, but not beyond `limit`.
#[inline]
pub(super) fn reserve(buffer: &mut VecDeque<u8>, needed: usize, limit: usize) {
    if needed > buffer.capacity() {
        buffer.reserve_exact(
            buffer.capacity().saturating_mul(2).min(limit).max(needed).saturating_sub(buffer.len()),
        );
    }
}
