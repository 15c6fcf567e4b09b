//! The laws, on every spec of DNS, SSH, SFTP, SOCKS, DHCP, BGP and 9P.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| melange_fuzz::check_laws(true, data));
