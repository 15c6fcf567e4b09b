//! A connection's timers, and what each does (RFC 9293 section 3.10.8).

use std::time::Duration;

use super::receive::Due;
use super::segment::Header;
use super::send::Urge;
use super::state::State;
use super::tcb::Tcb;
use crate::{Error, Time};

/// The timeouts in a row after which the user can see that there is trouble: R1 of section 3.8.3.
const TROUBLE_AFTER: u32 = 3;
/// How long a handshake that a stranger has begun is kept up.
const HALF_OPEN_LIFETIME: Duration = Duration::from_secs(30);
/// How often a connection gives back the memory of its empty buffers.
const TRIM_INTERVAL: Duration = Duration::from_secs(2);

/// Timers that are due together run in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Timer {
    /// The user timeout, which runs from the first sign of silence.
    GiveUp,
    /// The end of TIME-WAIT, or of an orphan's FIN-WAIT-2.
    Linger,
    Reorder,
    Probe,
    Retransmit,
    Persist,
    KeepAlive,
    DelayedAck,
    Trim,
}

const ALL: [Timer; 9] = {
    use Timer::{DelayedAck, GiveUp, KeepAlive, Linger, Persist, Probe, Reorder, Retransmit, Trim};
    [GiveUp, Linger, Reorder, Probe, Retransmit, Persist, KeepAlive, DelayedAck, Trim]
};

#[derive(Debug)]
pub(super) struct Timers {
    due: [Time; ALL.len()],
    /// When the peer was last heard, and the keep-alive probes since.
    heard: (Time, u8),
}

impl Timers {
    pub(super) fn new(now: Time) -> Self {
        Self { due: [Time::NEVER; _], heard: (now, 0) }
    }

    #[inline]
    pub(super) fn get(&self, timer: Timer) -> Time {
        self.due.get(timer as usize).copied().unwrap_or(Time::NEVER)
    }

    #[inline]
    pub(super) fn is_set(&self, timer: Timer) -> bool {
        self.get(timer) != Time::NEVER
    }

    #[inline]
    pub(super) fn set(&mut self, timer: Timer, time: Time) {
        if let Some(due) = self.due.get_mut(timer as usize) {
            *due = time;
        }
    }

    #[inline]
    pub(super) fn clear(&mut self, timer: Timer) {
        self.set(timer, Time::NEVER);
    }

    pub(super) fn clear_all(&mut self) {
        self.due = [Time::NEVER; _];
    }

    #[inline]
    pub(super) fn next(&self) -> Time {
        self.due.into_iter().fold(Time::NEVER, Time::min)
    }

    #[inline]
    pub(super) fn heard(&mut self, now: Time) {
        self.heard = (now, 0);
    }
}

impl Tcb {
    /// Runs the timers that are due. One that ends the connection may have a reset to send.
    pub(super) fn timers_expire(&mut self, now: Time) -> Option<Header> {
        for timer in ALL {
            if self.timers.get(timer) > now {
                continue;
            }
            self.timers.clear(timer);
            match timer {
                Timer::Linger => self.end(None),
                Timer::Reorder => self.detect_losses(now),
                Timer::Probe => self.on_probe_timeout(now),
                Timer::Retransmit => {
                    self.arm_give_up(now);
                    self.on_retransmission_timeout(now);
                    if self.rtt.backoffs() >= TROUBLE_AFTER {
                        self.life.soft_error.get_or_insert(Error::TimedOut);
                    }
                }
                Timer::Persist => {
                    self.arm_give_up(now);
                    self.sending.probes = self.sending.probes.saturating_add(1);
                    self.sending.urge = Some(Urge::WindowProbe);
                }
                Timer::KeepAlive if self.keep_alive(now) => {}
                Timer::GiveUp | Timer::KeepAlive => return self.give_up(),
                Timer::DelayedAck => self.acknowledging.due = Due::Now,
                Timer::Trim => self.trim(now),
            }
        }
        None
    }

    fn arm_give_up(&mut self, now: Time) {
        if !self.timers.is_set(Timer::GiveUp) {
            let timeout = if self.life.passive && self.life.state.is_opening() {
                HALF_OPEN_LIFETIME
            } else {
                self.options.timeout
            };
            self.timers.set(Timer::GiveUp, now + timeout);
        }
    }

    fn give_up(&mut self) -> Option<Header> {
        let opening = self.life.state.is_opening();
        self.abort(self.life.soft_error.unwrap_or(Error::TimedOut)).filter(|_| !opening)
    }

    /// The timer is not moved for each segment; when it runs out, it looks at the last.
    pub(super) fn arm_keep_alive(&mut self, now: Time) {
        let open = !matches!(
            self.life.state,
            State::SynSent | State::SynReceived | State::TimeWait | State::Closed
        );
        let due = self
            .options
            .keep_alive
            .filter(|_| open)
            .map_or(Time::NEVER, |keep_alive| now.max(self.timers.heard.0 + keep_alive.idle));
        self.timers.set(Timer::KeepAlive, due);
    }

    /// False if the peer has left every probe unanswered.
    fn keep_alive(&mut self, now: Time) -> bool {
        let Some(keep_alive) = self.options.keep_alive else { return true };
        let (heard, probes) = self.timers.heard;
        if now - heard < keep_alive.idle {
            self.arm_keep_alive(now);
            return true;
        }
        self.timers.set(Timer::KeepAlive, now + keep_alive.interval.max(Duration::from_secs(1)));
        if self.outbox.is_settled() {
            (self.timers.heard.1, self.sending.urge) =
                (probes.saturating_add(1), Some(Urge::KeepAlive));
        }
        probes < keep_alive.probes.max(2)
    }

    /// Sees to it that the memory of an empty buffer is given back.
    #[inline]
    pub(super) fn arm_trim(&mut self, now: Time) {
        let spare = self.inbox.unread() == 0 && self.inbox.memory() > 0
            || self.outbox.buffered() == 0 && self.outbox.memory() > 0;
        if spare && !self.timers.is_set(Timer::Trim) {
            self.timers.set(Timer::Trim, now + TRIM_INTERVAL);
        }
    }

    pub(super) fn trim(&mut self, now: Time) {
        self.inbox.trim(now);
        self.outbox.trim();
        self.scoreboard.trim();
    }
}
