//! The data that has come on a channel, and the credit for more.

use std::collections::VecDeque;

use bytes::{Bytes, BytesMut};

use crate::Error;

/// A piece that stays where it was decrypted keeps that whole buffer alive, so only so many do.
const LENT: usize = 16;
const PIECE: usize = 32 << 10;

/// One of the two streams in each direction of a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lane {
    /// The ordinary one.
    Data,
    /// Standard error.
    Errors,
}

#[derive(Debug)]
pub(super) struct Inbound {
    /// `None` for a lane that no one reads.
    data: Option<Queue>,
    errors: Option<Queue>,
    is_output: bool,
    size: u32,
    /// What the peer may still send, and what has been read since it was last given more.
    window: u32,
    read: u32,
    pub ended: bool,
}

#[derive(Debug, Default)]
struct Queue {
    pieces: VecDeque<Bytes>,
    /// What comes after those, for a reader that lags.
    tail: BytesMut,
    /// Whether the reader has taken a piece, and not yet found the queue empty.
    is_busy: bool,
}

impl Inbound {
    pub(super) fn new(size: u32, is_output: bool) -> Self {
        Self {
            data: Some(Queue::default()),
            errors: is_output.then(Queue::default),
            is_output,
            size,
            window: size,
            read: 0,
            ended: false,
        }
    }

    fn queue(&mut self, lane: Lane) -> &mut Option<Queue> {
        if lane == Lane::Data { &mut self.data } else { &mut self.errors }
    }

    /// Data on a lane that is not known counts as read.
    pub(super) fn push(&mut self, lane: Option<Lane>, data: Bytes) -> Result<(), Error> {
        let size = u32::try_from(data.len()).unwrap_or(u32::MAX);
        self.window =
            self.window.checked_sub(size).ok_or(Error::Protocol("data beyond the window"))?;
        match lane.filter(|_| !self.ended && size > 0).and_then(|lane| self.queue(lane).as_mut()) {
            Some(queue) if queue.pieces.len() < LENT && queue.tail.is_empty() => {
                queue.pieces.push_back(data);
            }
            Some(queue) => {
                queue.tail.extend_from_slice(&data);
                if queue.tail.len() >= PIECE {
                    queue.pieces.push_back(std::mem::take(&mut queue.tail).freeze());
                }
            }
            None => self.count(data.len()),
        }
        Ok(())
    }

    pub(super) fn pop(&mut self, lane: Lane) -> Option<Bytes> {
        let queue = self.queue(lane).as_mut()?;
        let piece = queue
            .pieces
            .pop_front()
            .or_else(|| (!queue.tail.is_empty()).then(|| std::mem::take(&mut queue.tail).freeze()));
        queue.is_busy = piece.is_some();
        let piece = piece?;
        self.count(piece.len());
        Some(piece)
    }

    /// Whether data is yet to reach its reader. A program's output does not count: its client stays
    /// for it anyway, and may wait for the end before it reads.
    pub(super) fn is_awaited(&self) -> bool {
        !self.is_output && (self.has(Lane::Data) || self.data.as_ref().is_some_and(|it| it.is_busy))
    }

    pub(super) fn has(&self, lane: Lane) -> bool {
        let queue = if lane == Lane::Data { &self.data } else { &self.errors };
        queue.as_ref().is_some_and(|it| !it.pieces.is_empty() || !it.tail.is_empty())
    }

    pub(super) fn discard(&mut self, lane: Lane) {
        while self.pop(lane).is_some() {}
        *self.queue(lane) = None;
    }

    fn count(&mut self, size: usize) {
        self.read = self.read.saturating_add(size.try_into().unwrap_or(u32::MAX));
    }

    /// The credit to give back now. A peer that is short of it gets even a little, as the rest may be
    /// held by a lane that is read later.
    pub(super) fn credit(&mut self) -> Option<u32> {
        let is_due = self.read >= self.size / 4 || self.read >= self.window;
        (is_due && self.read > 0 && !self.ended).then(|| {
            self.window = self.window.saturating_add(self.read);
            std::mem::take(&mut self.read)
        })
    }
}
