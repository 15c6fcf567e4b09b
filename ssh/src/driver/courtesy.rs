//! Letting other processes run during a bulk transfer.
//!
//! Such a transfer seldom sleeps, and Linux keeps a process that a keystroke has woken waiting for the
//! rest of its time slice. So it yields between its steps. A process that only computes would then get
//! a whole slice for each of those, so after a long wait it stops yielding for a while.

use std::time::{Duration, Instant};

/// A longer wait than this was not for a keystroke.
const BRIEF: Duration = Duration::from_millis(1);
/// The pause after one, as a multiple of it. Long waits then take a fiftieth of the time at most.
const PAUSE: u32 = 50;

#[derive(Debug, Default)]
pub(super) struct Courtesy {
    paused_until: Option<Instant>,
}

impl Courtesy {
    pub(super) fn give_way(&mut self) {
        let start = Instant::now();
        if self.paused_until.is_none_or(|end| end <= start) {
            std::thread::yield_now();
            let waited = start.elapsed();
            self.paused_until =
                start.checked_add(waited.saturating_mul(PAUSE)).filter(|_| waited > BRIEF);
        }
    }
}
