//! Which counters have been seen.

use crate::Refusal;

/// A sliding window, as in RFC 4303, section 3.4.3. What is 128 or more behind counts as lost.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Window {
    highest: u64,
    /// Bit `n` stands for `highest - n`.
    seen: u128,
}

impl Window {
    /// Takes the counter of an authentic datagram.
    pub(super) fn admit(&mut self, counter: u64) -> Result<(), Refusal> {
        let shifted = |bits: u128, by: u64| bits.checked_shl(by.try_into().ok()?);
        if counter > self.highest {
            self.seen = shifted(self.seen, counter.abs_diff(self.highest)).unwrap_or(0);
            self.highest = counter;
        }
        let bit = shifted(1, counter.abs_diff(self.highest)).filter(|bit| self.seen & bit == 0);
        self.seen |= bit.ok_or(Refusal::Replayed)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_counter_passes_once_and_only_while_it_is_in_the_window() {
        let mut window = Window::default();
        let counters = [0, 0, 5, 3, 3, 5, 130, 3, 4, 2, u64::MAX, 130, u64::MAX];
        let passed: Vec<_> = counters.into_iter().filter(|&n| window.admit(n).is_ok()).collect();
        assert_eq!(passed, [0, 5, 3, 130, 4, u64::MAX]);
    }
}
