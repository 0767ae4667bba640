#![no_main]

use lastwrite_fuzz::{lua, sow};

libfuzzer_sys::fuzz_target!(init: sow(lua::seeds), |input: &[u8]| lua::check(input));
