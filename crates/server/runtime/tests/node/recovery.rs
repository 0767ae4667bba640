//! Restarting on an AOF that was cut short.

use std::path::Path;

use lastwrite_testkit::machine::Files;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{INCREMENT, run};

fn command() -> impl Strategy<Value = String> {
    prop_oneof![
        "SET k[0-3] [a-z]{1,9}( EX 100)?",
        "INCR n[01]",
        "APPEND k[0-3] EXEC",
        "DEL k[0-3]",
        "SELECT [05]",
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 8,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_aof_cut_at_any_byte_gives_a_prefix_and_later_writes_survive(units in vec(vec(command(), 1..4), 4..8)) {
        let (states, files) = run(Files::new(), async |client| {
            let mut states = vec![(0, client.digest().await)];
            for unit in &units {
                client.transact(unit).await;
                states.push((client.aof_len(), client.digest().await));
            }
            states
        });
        let whole = files[Path::new(INCREMENT)].clone();
        prop_assume!(!whole.is_empty());

        for cut in 0..=whole.len() {
            let mut files = files.clone();
            files.insert(INCREMENT.into(), whole[..cut].to_vec());
            let ((recovered, kept, later), files) = run(files, async |client| {
                let (recovered, kept) = (client.digest().await, client.aof_len());
                client.call("INCR later").await;
                (recovered, kept, client.digest().await)
            });
            let (_, prefix) = states.iter().rfind(|(len, _)| *len <= cut).unwrap();
            prop_assert_eq!(&recovered, prefix, "cut at {}", cut);
            prop_assert!(kept == cut || files.values().any(|file| *file == whole[kept..cut]), "the tail is gone");

            let (restarted, _) = run(files, async |client| client.digest().await);
            prop_assert_ne!(&later, &recovered);
            prop_assert_eq!(restarted, later, "cut at {}", cut);
        }
    }
}
