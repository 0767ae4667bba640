use std::ops::Range;

use lastwrite_commands::Expiry;
use lastwrite_store::{DbIndex, HyperLogLog};

use crate::harness::{Harness, check};

fn add_ids(harness: &mut Harness, key: &str, ids: Range<u32>) {
    let ids: Vec<_> = ids.map(|id| id.to_string()).collect();
    harness.frame(&format!("PFADD {key} {}", ids.join(" ")));
}

#[test]
fn a_count_is_kept_in_the_string_until_a_register_changes() {
    check(
        r"
        PFADD h => 1 => same
        PFADD h => 0
        GET h => 'HYLL\x01\x00\x00\x00\x00\x00\x00\x00\x00\x00\x00\x80\x7f\xff'
        PFADD h a b c => 1 => same
        PFCOUNT h => 3 => same
        PFADD h a => 0
        PFCOUNT h => 3
        GET h => 'HYLL\x01\x00\x00\x00\x03\x00\x00\x00\x00\x00\x00\x00`\xf3\x80P\xb1\x84K\xfb\x80BZ'
        OBJECT ENCODING h => 'raw'
        PFCOUNT none => 0
    ",
    );
}

#[test]
fn a_union_counts_shared_elements_once_and_keeps_the_deadline() {
    check(
        "
        PFADD a 1 2 3 => 1 => same
        PFADD b 3 4 => 1 => same
        PEXPIREAT a 1005000 => 1 => same
        PFCOUNT a b none => 4
        PFMERGE a b none => OK => same
        PFCOUNT a => 4 => same
        TTL a => 5
        PFMERGE empty => OK => same
        PFCOUNT empty => 0 => same
    ",
    );
}

#[test]
fn both_forms_have_the_bytes_and_the_counts_of_redis() {
    for (ids, count, len, digest) in [
        (1_000, 996, 1_896, "0edf75af6d04803170331065b2e6590e796c33f9"),
        (100_000, 99_331, 12_304, "67cdb7feda6d270f17ec6746841a89d9aac2f0d3"),
    ] {
        let mut harness = Harness::new();
        add_ids(&mut harness, "h", 400_000..400_000 + ids);
        harness.check(&format!("PFCOUNT h => {count} => same \n STRLEN h => {len}"));
        let entry = harness.keyspace.db(DbIndex(0)).get(b"h").unwrap();
        assert_eq!(entry.digest().map(|byte| format!("{byte:02x}")).concat(), digest);
        // Like Redis, it takes one block of 14,336 bytes at most, and its key.
        assert!(entry.footprint() <= 14_336 + 160);
    }
}

#[test]
fn the_standard_error_is_near_the_promised_one() {
    const TRIALS: u64 = 60;
    const ELEMENTS: u64 = 80_000;
    let squared_error = |trial: u64| {
        let mut sketch = HyperLogLog::default();
        (0..ELEMENTS).for_each(|id| _ = sketch.add(&(trial * ELEMENTS + id).to_le_bytes(), 0));
        (sketch.recount().unwrap() as f64 / ELEMENTS as f64 - 1.0).powi(2)
    };
    let error = ((0..TRIALS).map(squared_error).sum::<f64>() / TRIALS as f64).sqrt();
    assert!((0.0061..0.0101).contains(&error), "{error}");
}

/// Redis's replicas keep the count, and so differ from their master.
#[test]
fn a_replica_keeps_a_count_only_when_its_master_does() {
    let mut replica = check("PFADD h a b => 1 => same");
    let before = replica.keyspace.digest();
    for expiry in [Expiry::Hide, Expiry::HideUnlessWriting] {
        replica.expiry = expiry;
        assert_eq!(replica.check("PFCOUNT h => 2").keyspace.digest(), before);
    }
    replica.expiry = Expiry::Ignore;
    assert_ne!(replica.check("PFCOUNT h => 2 => same").keyspace.digest(), before);
}

#[test]
fn other_strings_and_damaged_runs_are_refused_by_every_command() {
    const FOREIGN: &str = "WRONGTYPE Key is not a valid HyperLogLog string value.";
    const DAMAGED: &str = "INVALIDOBJ Corrupted HLL object detected";
    for (damage, error) in [
        ("SET h 12", FOREIGN),
        ("SETRANGE h 0 X", FOREIGN),
        (r#"SETRANGE h 4 "\x00""#, FOREIGN),
        (r#"SETRANGE h 4 "\x02""#, FOREIGN),
        (r#"APPEND h "\x7f""#, DAMAGED),
        (r#"SETRANGE h 16 "\x7f\xff""#, DAMAGED),
        (r#"SETRANGE h 16 "\x40\x00""#, DAMAGED),
        ("SETRANGE h 200000 x", DAMAGED),
    ] {
        let mut harness = check("PFADD h a b c => 1 => same \n PFCOUNT h => 3 => same");
        harness.frame(damage);
        for command in ["PFADD h x", "PFCOUNT h", "PFCOUNT none h", "PFMERGE d h", "PFMERGE h"] {
            harness.check(&format!("{command} => -{error}"));
        }
    }
}

/// Redis leaves such a register out of its count.
#[test]
fn a_rank_that_no_hash_can_have_is_not_counted() {
    let mut harness = Harness::new();
    add_ids(&mut harness, "h", 0..3000);
    harness.check(
        r#"
        SETRANGE h 16 "\xff" => 12304 => same
        PFCOUNT h => -INVALIDOBJ Corrupted HLL object detected
        PFMERGE d h => -INVALIDOBJ Corrupted HLL object detected
    "#,
    );
}
