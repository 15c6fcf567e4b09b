//! The mask of permissions, which all threads of the user process share.

use std::sync::{Mutex, PoisonError};

use rustix::fs::Mode;

use crate::programs::config::Mask;

/// Runs `make`, which makes a file or a process, under `mask` or else the usual one. Threads take turns.
pub(super) fn with_mask<T>(mask: Option<Mask>, make: impl FnOnce() -> T) -> T {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let usual = mask.map(|mask| rustix::process::umask(Mode::from_raw_mode(mask.0)));
    let made = make();
    usual.map(rustix::process::umask);
    made
}
