#![no_main]

use lastwrite_fuzz::{resp, sow};

libfuzzer_sys::fuzz_target!(init: sow(resp::seeds), |input: &[u8]| resp::check(input));
