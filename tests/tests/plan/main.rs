//! PLAN, from its source text to routers under the simulator.

#![cfg(test)]
#![allow(clippy::arithmetic_side_effects, reason = "an overflow fails a test")]

mod command;
mod language;
mod network;
mod privilege;
mod properties;

use melange_tests::plan::{line, main_of, said};

/// What `main()` says on a line of four nodes.
#[track_caller]
fn run(source: &str, bound: u32) -> Vec<String> {
    let mut network = line(4);
    network.inject(0, &main_of(source, bound)).unwrap();
    said(network)
}
