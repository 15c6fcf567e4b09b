//! The programs as they are installed and run: the manual's commands, the packaging, and the soak.

#![cfg(test)]
#![cfg(feature = "peers")]
#![allow(clippy::arithmetic_side_effects, reason = "an overflow fails a test")]

mod manual;
mod packaging;
mod soak;
