//! Nothing that a stranger or a member sends makes a group's members panic, or talk for ever.

#![no_main]

libfuzzer_sys::fuzz_target!(|script: &[u8]| drop(melange_group::fuzz::play(script)));
