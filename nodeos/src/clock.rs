//! The time, which a node reads itself, as it must time its upcalls.

use std::fmt::Debug;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

/// A source of time.
pub trait Clock: Debug + Send + Sync + 'static {
    /// The time since some start. It never goes back.
    fn now(&self) -> Duration;

    /// The time since 1970, which may jump.
    fn date(&self) -> Duration {
        self.now()
    }
}

/// The machine's time.
#[derive(Debug)]
pub struct SystemClock(Instant);

impl Default for SystemClock {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Duration {
        self.0.elapsed()
    }

    fn date(&self) -> Duration {
        SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }
}

/// A time that stands still until it is moved, for simulations. Its clones show the same time.
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<Mutex<Duration>>);

impl ManualClock {
    /// Moves it forward to `time`.
    pub fn advance_to(&self, time: Duration) {
        let mut now = self.0.lock();
        *now = time.max(*now);
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Duration {
        *self.0.lock()
    }
}
