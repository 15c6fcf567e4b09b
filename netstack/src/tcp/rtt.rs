//! The round-trip time, and the retransmission timeout (RFC 6298).

use std::time::Duration;

const INITIAL: Duration = Duration::from_secs(1);
/// The first timeout for data, where the SYN had to be sent again (section 5.7).
const AFTER_LOST_SYN: Duration = Duration::from_secs(3);
const MAX: Duration = Duration::from_mins(1);
/// How long a peer may delay an acknowledgment. It is the clock's granularity in the formula, and
/// so the least timeout, as in Linux; the RFC advises a second.
pub(super) const PEER_ACK_DELAY: Duration = Duration::from_millis(200);

#[derive(Debug, Default)]
pub(super) struct Rtt {
    estimate: Option<Estimate>,
    lost_syn: bool,
    /// The timeouts since the last sample.
    backoffs: u32,
}

/// Each in nanoseconds.
#[derive(Clone, Copy, Debug)]
struct Estimate {
    smoothed: u64,
    variation: u64,
    least: u64,
}

impl Rtt {
    #[inline]
    #[expect(clippy::arithmetic_side_effects, reason = "no term is above 7 minutes")]
    pub(super) fn sample(&mut self, rtt: Duration) {
        let rtt = u64::try_from(rtt.min(MAX).as_nanos()).unwrap_or(0);
        self.backoffs = 0;
        self.estimate = Some(self.estimate.map_or(
            Estimate { smoothed: rtt, variation: rtt / 2, least: rtt },
            |old| Estimate {
                variation: (3 * old.variation + old.smoothed.abs_diff(rtt)) / 4,
                smoothed: (7 * old.smoothed + rtt) / 8,
                least: old.least.min(rtt),
            },
        ));
    }

    pub(super) fn smoothed(&self) -> Option<Duration> {
        self.estimate.map(|estimate| Duration::from_nanos(estimate.smoothed))
    }

    pub(super) fn least(&self) -> Duration {
        Duration::from_nanos(self.estimate.map_or(0, |estimate| estimate.least))
    }

    #[inline]
    pub(super) fn timeout(&self) -> Duration {
        let base = match self.estimate {
            Some(Estimate { smoothed, variation, .. }) => Duration::from_nanos(smoothed)
                .saturating_add(Duration::from_nanos(variation << 2).max(PEER_ACK_DELAY)),
            None if self.lost_syn => AFTER_LOST_SYN,
            None => INITIAL,
        };
        doubled(base, self.backoffs)
    }

    pub(super) fn back_off(&mut self) {
        self.backoffs = self.backoffs.saturating_add(1);
    }

    pub(super) fn backoffs(&self) -> u32 {
        self.backoffs
    }

    /// The handshake is over, and its timeouts count no longer.
    pub(super) fn established(&mut self) {
        self.lost_syn = std::mem::take(&mut self.backoffs) > 0;
    }
}

/// `timeout`, doubled so many times, up to a minute.
#[inline]
pub(super) fn doubled(timeout: Duration, times: u32) -> Duration {
    if times == 0 { timeout } else { timeout.saturating_mul(2u32.saturating_pow(times)) }.min(MAX)
}
