#![no_main]

use lastwrite_fuzz::{packed, sow};

libfuzzer_sys::fuzz_target!(init: sow(packed::seeds), |input: &[u8]| packed::check(input));
