//! How doubles are spelt. The expected texts are those of Redis 7.2.11.

use lastwrite_resp::DoubleText;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn text(value: f64) -> String {
    String::from_utf8(DoubleText::new(value).as_ref().to_vec()).unwrap()
}

#[test]
fn doubles_are_spelt_as_redis_spells_them() {
    for (value, expected) in [
        (0.0, "0"),
        (-0.0, "-0"),
        (f64::NEG_INFINITY, "-inf"),
        (-2.5, "-2.5"),
        (0.1 + 0.2, "0.30000000000000004"),
        (0.00001, "0.00001"),
        (1.5e-7, "1.5e-7"),
        (123456.1234567, "1.234561234567e+5"),
        (1e17, "100000000000000000"),
        (4611686018427387904.0, "4611686018427387904"),
        (4611686018427388904.0, "4611686018427389000"),
        (1e21, "1e+21"),
        (1e23, "99999999999999990000000"),
        (1e-320, "1e-320"),
    ] {
        assert_eq!(text(value), expected);
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 20_000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_double_reads_back_from_its_text(value in any::<f64>()) {
        prop_assert_eq!(text(value).parse::<f64>().unwrap().to_bits(), value.to_bits());
    }
}
