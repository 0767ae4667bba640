#![no_main]

use lastwrite_fuzz::{config, sow};

libfuzzer_sys::fuzz_target!(init: sow(config::seeds), |input: &[u8]| config::check(input));
