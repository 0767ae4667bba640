//! Real processes under load: killed at random, or left to run.
//!
//! `cargo bench --bench soak -- [always] [no] [lossless] [steady]`, on Linux. `ROUNDS` (200) is the count of
//! kills under each fsync policy, `FAILOVERS` (100) that of new leaders, and `MINUTES` (30) the
//! length of the steady load. `SEED` repeats the choices of a run. It panics at the first promise
//! that is broken.

#![expect(clippy::disallowed_methods, reason = "real processes run in real time")]

mod elections;
mod kills;
mod steady;

const PARTS: [&str; 4] = ["always", "no", "lossless", "steady"];

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    assert!(named.iter().all(|name| PARTS.contains(&name.as_str())), "choose from {PARTS:?}");
    let seed = setting("SEED", fastrand::u64(..));
    println!("SEED={seed}");
    let mut rng = fastrand::Rng::with_seed(seed);
    for part in PARTS.iter().filter(|part| named.is_empty() || named.iter().any(|it| it == *part)) {
        match *part {
            "steady" => steady::run(setting("MINUTES", 30), &mut rng),
            "lossless" => elections::run(setting("FAILOVERS", 100), &mut rng),
            policy => kills::run(policy, setting("ROUNDS", 200), &mut rng),
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{name} must be a number"));
    std::env::var(name).map_or(default, parse)
}
