//! The choices that generators make.

/// A source of choices. Zeros must give the simplest packet, so that test inputs can shrink.
pub trait Entropy {
    /// The next byte.
    fn byte(&mut self) -> u8;

    /// A number below `bound`, or 0 if that is 0.
    fn below(&mut self, bound: usize) -> usize {
        let mut drawn = 0_usize;
        let mut left = bound.saturating_sub(1);
        while left > 0 {
            drawn = drawn << 8 | usize::from(self.byte());
            left >>= 8;
        }
        drawn.checked_rem(bound).unwrap_or(0)
    }
}

/// The bytes in turn, and zeros after them.
impl Entropy for &[u8] {
    fn byte(&mut self) -> u8 {
        self.split_off_first().copied().unwrap_or(0)
    }
}
