#![no_main]

use lastwrite_fuzz::{aof, sow};

libfuzzer_sys::fuzz_target!(init: sow(aof::seeds), |input: &[u8]| aof::check(input));
