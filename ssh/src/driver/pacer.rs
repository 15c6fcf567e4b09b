//! Keeping bulk data from queueing in front of keystrokes.
//!
//! A channel's window lets megabytes wait in sockets, where nothing can pass them. So while someone
//! types, each packet of bulk data is followed by a request, and only so many may be unanswered as
//! come back without delay.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::connection::{Connection, Ticket};
use crate::transport::Outbox;

/// How long after a keystroke another is expected.
const TYPING: Duration = Duration::from_secs(3);
/// The bytes that each request stands for.
const STEP: usize = 32 << 10;
/// The requests that may always be unanswered, and how many more while replies are prompt.
const FLIGHT: usize = 2;
const MAX_EXTRA: usize = 256;

#[derive(Debug, Default)]
pub(super) struct Pacer {
    typed: Option<Instant>,
    /// The requests that are not answered, and the bytes that have followed the last.
    marks: VecDeque<(Ticket, Instant)>,
    unmarked: usize,
    /// How many more than [`FLIGHT`] may be.
    extra: usize,
    fastest: Option<Duration>,
}

impl Pacer {
    pub(super) fn note_keystroke(&mut self) {
        self.typed = Some(Instant::now());
    }

    /// The most bulk data to send now. With none, wait for a reply.
    pub(super) fn allowance(&mut self) -> usize {
        if self.typed.take_if(|typed| typed.elapsed() > TYPING).is_some() {
            // The path may have changed by the next time.
            self.fastest = None;
        }
        match self.typed {
            None => usize::MAX,
            Some(_) if self.marks.len() >= self.extra.saturating_add(FLIGHT) => 0,
            Some(_) => STEP,
        }
    }

    pub(super) fn note_sent(
        &mut self,
        count: usize,
        connection: &mut Connection,
        out: &mut Outbox,
    ) {
        if self.typed.is_some() {
            self.unmarked = self.unmarked.saturating_add(count);
            if self.unmarked >= STEP {
                self.unmarked = 0;
                self.marks.push_back((connection.globals.ask(None, out), Instant::now()));
            }
        }
    }

    /// Takes the replies that have come.
    pub(super) fn note_replies(&mut self, connection: &mut Connection, out: &mut Outbox) {
        while let Some((ticket, sent)) =
            self.marks.pop_front_if(|(ticket, _)| connection.globals.poll_answer(*ticket).is_some())
        {
            connection.release_ticket(ticket, out);
            let time = sent.elapsed();
            let fastest =
                *self.fastest.insert(self.fastest.map_or(time, |fastest| fastest.min(time)));
            let is_prompt = time.saturating_sub(fastest).saturating_mul(4) <= fastest;
            self.extra = if is_prompt {
                self.extra.saturating_add(1).min(MAX_EXTRA)
            } else {
                self.extra.saturating_sub(1)
            };
        }
    }
}
