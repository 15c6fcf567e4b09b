#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| mpl_runtime::laws::fuzz::<sensor::Report>(data));
