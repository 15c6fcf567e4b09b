//! Runs chunks.
//!
//! The `loader` checks a chunk's arguments, and finds its `code`, which is verified and compiled
//! once. `run` then steps through it, with the `operators`, until it ends or its `meter` does.

mod code;
mod compile;
mod loader;
mod meter;
mod operators;
mod run;

pub(crate) use code::{Code, Definition, Target};
pub(crate) use loader::Loader;
pub use meter::Allowance;
pub(crate) use meter::Meter;
pub(crate) use run::{World, run};
