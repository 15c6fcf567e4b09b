//! The fastest way to run a filter on this machine.

use std::io;

use crate::{Checked, Program};

/// A filter as checked native code on x86-64, and in the interpreter on other processors.
#[derive(Debug)]
pub struct Matcher(Runner);

#[cfg(all(unix, target_arch = "x86_64"))]
type Runner = crate::Filter;
#[cfg(not(all(unix, target_arch = "x86_64")))]
type Runner = Program;

impl Matcher {
    /// Makes `program` ready to run. It fails if that is too large, or the system gives no
    /// executable memory.
    pub fn new(program: &Program) -> io::Result<Self> {
        cfg_select! {
            all(unix, target_arch = "x86_64") => Self::native(&program.certify().and_then(|file| crate::check(&file)).map_err(io::Error::other)?),
            _ => Ok(Self(program.clone())),
        }
    }

    /// Makes checked code ready to run, which fails on any other processor than its own.
    pub fn native(checked: &Checked) -> io::Result<Self> {
        cfg_select! {
            all(unix, target_arch = "x86_64") => checked.load().map(Self),
            _ => {
                let _ = checked;
                Err(io::Error::new(io::ErrorKind::Unsupported, "a compiled filter runs only on x86-64"))
            }
        }
    }

    /// Whether the filter selects `packet`, which had `wire_length` bytes before it was cut.
    #[inline]
    pub fn matches(&self, packet: &[u8], wire_length: usize) -> bool {
        self.0.matches(packet, wire_length)
    }
}
