#![no_main]

use lastwrite_fuzz::{manifest, sow};

libfuzzer_sys::fuzz_target!(init: sow(manifest::seeds), |input: &[u8]| manifest::check(input));
