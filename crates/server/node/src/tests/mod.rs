//! The bare node, driven by the scripts in `aof/` and `replication/`.

mod disk;
mod layers;
mod rig;

use std::path::Path;

use lastwrite_testkit::script::run_scripts;
use proptest::test_runner::{Config, RngSeed};

use self::rig::Rig;

pub(crate) fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

#[test]
fn the_aof_follows_its_scripts() {
    run_scripts(Path::new("src/tests/aof"), Rig::default, Rig::apply);
}

#[test]
fn replication_follows_its_scripts() {
    run_scripts(Path::new("src/tests/replication"), Rig::default, Rig::apply);
}
