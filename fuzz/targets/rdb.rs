#![no_main]

use lastwrite_fuzz::{rdb, sow};

libfuzzer_sys::fuzz_target!(init: sow(rdb::seeds), |input: &[u8]| rdb::check(input));
