//! What happens to a packet between two nodes.

use std::num::NonZeroU64;
use std::time::Duration;

/// One direction between two nodes. By default it takes a millisecond and has no fault.
/// Each probability is from 0 to 1, and is drawn for each packet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// The time that a packet takes.
    pub delay: Duration,
    /// The probability that a packet is lost. At 1, the link is cut.
    pub loss: f64,
    /// The probability that it arrives twice.
    pub duplication: f64,
    /// The probability that one of its bits is flipped.
    pub corruption: f64,
    /// The probability that it is held back for up to [`holding`](Self::holding), while others pass.
    pub reordering: f64,
    /// The longest that a packet is held back.
    pub holding: Duration,
    /// The bytes that the link takes in a second. Packets wait for their turn.
    pub rate: Option<NonZeroU64>,
    /// The longest that a packet waits for its turn; one that would wait longer is lost.
    pub queue: Duration,
}

impl Default for Link {
    fn default() -> Self {
        Self {
            delay: Duration::from_millis(1),
            loss: 0.0,
            duplication: 0.0,
            corruption: 0.0,
            reordering: 0.0,
            holding: Duration::from_millis(10),
            rate: None,
            queue: Duration::from_millis(100),
        }
    }
}

impl Link {
    /// The time for which `size` bytes occupy the link.
    pub(crate) fn occupation(&self, size: usize) -> Duration {
        let nanos = |rate: NonZeroU64| (size as u64).saturating_mul(1_000_000_000) / rate;
        Duration::from_nanos(self.rate.map_or(0, nanos))
    }
}
