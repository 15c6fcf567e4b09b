//! A limit on bandwidth.

use std::time::Duration;

/// What may be sent at once after a pause, in the time that it is worth.
const BURST: Duration = Duration::from_millis(100);

/// A token bucket, kept as the time at which it is full again. A packet of any size may pass while
/// there is a token, and those after it wait for the debt.
#[derive(Debug, Default)]
pub(crate) struct Bucket {
    full_at: Duration,
}

impl Bucket {
    /// Whether `bytes` may be sent now, at `rate` bytes a second.
    pub(crate) fn admit(&mut self, now: Duration, bytes: usize, rate: u64) -> bool {
        let cost = (bytes as u64).saturating_mul(1_000_000_000).checked_div(rate);
        let Some(cost) = cost.filter(|_| self.full_at < now.saturating_add(BURST)) else {
            return false;
        };
        self.full_at = self.full_at.max(now).saturating_add(Duration::from_nanos(cost));
        true
    }
}
