//! The laws, on every spec up to the transport layer and of capture files.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| melange_fuzz::check_laws(false, data));
