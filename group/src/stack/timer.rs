//! Time, as layers see it.

use std::time::Duration;

/// The time, the earliest deadline, and the intervals that all follow from the timeout.
pub(crate) struct Clock {
    pub(crate) now: Duration,
    pub(super) wake: Option<Duration>,
    /// The silence after which a member is suspected.
    pub(crate) timeout: Duration,
}

impl Clock {
    /// How often a member shows that it is alive.
    pub(crate) fn heartbeat(&self) -> Duration {
        self.part_of_timeout(10)
    }

    /// How soon something that may be lost is tried again.
    pub(crate) fn retry(&self) -> Duration {
        self.part_of_timeout(100)
    }

    pub(crate) fn part_of_timeout(&self, parts: u32) -> Duration {
        self.timeout.checked_div(parts).unwrap_or_default()
    }

    pub(crate) fn since(&self, then: Duration) -> Duration {
        self.now.saturating_sub(then)
    }

    /// Asks for a tick. Each tick forgets what was asked before it.
    pub(crate) fn wake_at(&mut self, time: Duration) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }
}

/// Fires again and again until it is stopped, each time later, up to a longest interval.
#[derive(Default)]
pub(crate) struct Timer {
    due: Option<Duration>,
    interval: Duration,
    longest: Duration,
}

impl Timer {
    pub(crate) fn every(interval: Duration, clock: &mut Clock) -> Self {
        let mut timer = Self::default();
        timer.start(interval, interval, clock);
        timer
    }

    /// Fires soon, and backs off to the heartbeat's pace. It never puts off what is due.
    pub(crate) fn retry(&mut self, clock: &mut Clock) {
        self.start(clock.retry(), clock.heartbeat(), clock);
    }

    /// Retries while `needed`, with no new start for a timer that runs.
    pub(crate) fn retry_while(&mut self, needed: bool, clock: &mut Clock) {
        match (needed, self.due) {
            (true, None) => self.retry(clock),
            (true, Some(_)) => {}
            (false, _) => self.due = None,
        }
    }

    pub(crate) fn start(&mut self, first: Duration, longest: Duration, clock: &mut Clock) {
        let due = clock.now.saturating_add(first).min(self.due.unwrap_or(Duration::MAX));
        *self = Self { due: Some(due), interval: first, longest };
        clock.wake_at(due);
    }

    pub(crate) fn is_running(&self) -> bool {
        self.due.is_some()
    }

    /// To be asked at every tick.
    pub(crate) fn fired(&mut self, clock: &mut Clock) -> bool {
        let Some(due) = &mut self.due else { return false };
        let fired = *due <= clock.now;
        if fired {
            *due = clock.now.saturating_add(self.interval);
            self.interval = self.interval.saturating_mul(2).min(self.longest);
        }
        clock.wake_at(*due);
        fired
    }
}
