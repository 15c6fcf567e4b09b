//! Buffers for the kernel to copy pages into.

use std::ops::{Deref, DerefMut, Range};

const PAGE: usize = 4096;

/// Zeros that start on a page, and take no memory until they are used. A large `Vec` starts a few
/// bytes into one, and from a pipe or a file AMD's Zen 3 copies to there at a tenth of its speed.
#[derive(Debug)]
pub(super) struct Pages {
    bytes: Vec<u8>,
    used: Range<usize>,
}

impl Pages {
    pub(super) fn new(size: usize) -> Self {
        let bytes = vec![0; size.saturating_add(PAGE)];
        let start = bytes.as_ptr().addr().wrapping_neg() % PAGE;
        Self { bytes, used: start..start.saturating_add(size) }
    }
}

impl Deref for Pages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.bytes.get(self.used.clone()).unwrap_or_default()
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [u8] {
        self.bytes.get_mut(self.used.clone()).unwrap_or_default()
    }
}
