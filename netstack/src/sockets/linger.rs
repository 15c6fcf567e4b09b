//! The end of a stack. A system delivers what a program wrote after that has ended; here no one
//! else can, so the end of the runtime waits for it, and so does dropping a socket after that.

use std::time::Duration;

use super::host::Host;
use crate::Protocol;

/// How long a FIN alone is waited for: enough to send it twice on a short path.
const FIN_PATIENCE: Duration = Duration::from_millis(300);

impl Host {
    /// How much is yet to be delivered, which is 0 for nothing but FINs. `None` if nothing is.
    pub(super) fn undelivered(&self) -> Option<usize> {
        let (usage, queued) =
            (self.layers.usage(), self.behind || self.layers.lower().lower().is_holding());
        let amount = usage.unacknowledged.saturating_add(queued.into());
        (amount > 0 || usage.closing > 0).then_some(amount)
    }

    /// Drives the stack on this thread while it gets on. A stream that is left unfinished is reset,
    /// so that its peer does not wait for the rest.
    pub(super) fn linger(&mut self) {
        let mut progress = (usize::MAX, self.now());
        while let Some(amount) = self.undelivered().filter(|_| !self.has_failed()) {
            let now = self.now();
            if amount < progress.0 {
                progress = (amount, now);
            }
            if now - progress.1 > if amount == 0 { FIN_PATIENCE } else { self.device.patience() } {
                self.layers.reset_all(now, |status| status.unacknowledged > 0);
                while self.transmit_one(now).is_some() {}
                return self.settle(now);
            }
            self.layers.handle_timeout(now);
            if !self.receive(now) {
                std::thread::sleep(Duration::from_micros(200));
            }
            self.settle(now);
        }
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        self.linger();
    }
}
