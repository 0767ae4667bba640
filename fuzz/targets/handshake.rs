#![no_main]

use lastwrite_fuzz::{handshake, sow};

libfuzzer_sys::fuzz_target!(init: sow(handshake::seeds), |input: &[u8]| handshake::check(input));
