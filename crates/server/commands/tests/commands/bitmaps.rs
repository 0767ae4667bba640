use lastwrite_resp::Frame;
use lastwrite_store::DbIndex;

use crate::harness::{Harness, bulk, check, escaped};

#[test]
fn setbit_grows_the_string_and_logs_only_changes() {
    check(
        r"
        SETBIT a 9 1 => 0 => same
        SETBIT a 9 1 => 1
        SETBIT a 10 0 => 0
        SETBIT a 16 0 => 0 => same
        GET a => '\x00@\x00'
        GETBIT a 9 => 1
        GETBIT a 99999 => 0
        GETBIT b 0 => 0
        SET n 12 => OK => same
        SETBIT n 15 1 => 0 => same
        INCR n => 14 => same
    ",
    );
}

#[test]
fn a_bit_out_of_range_is_refused_and_creates_nothing() {
    check(
        "
        SETBIT a 8388608 1 => -ERR bit offset is not an integer or out of range
        SETBIT a 9223372036854775807 1 => -ERR bit offset is not an integer or out of range
        SETBIT a -1 1 => -ERR bit offset is not an integer or out of range
        SETBIT a 1 2 => -ERR bit is not an integer or out of range
        GETBIT a #1 => -ERR bit offset is not an integer or out of range
        BITFIELD a SET u8 0 1 SET u8 #1048576 1 => -ERR bit offset is not an integer or out of range
        BITFIELD a SET u8 #9223372036854775807 1 => -ERR bit offset is not an integer or out of range
        EXISTS a => 0
        SETBIT a 8388607 1 => 0 => same
    ",
    );
}

#[test]
fn ranges_count_bytes_or_bits_from_either_end() {
    check(
        r#"
        SET s foobar => OK => same
        BITCOUNT s => 26
        BITCOUNT s 1 1 => 6
        BITCOUNT s 5 30 BIT => 17
        BITCOUNT s -10 -20 => 0
        BITCOUNT s -20 -10 => 4
        BITCOUNT s 1 => -ERR syntax error
        BITCOUNT s 0 1 WORD => -ERR syntax error
        BITCOUNT none x y => 0
        BITPOS s 1 -10 -20 => 1
        BITPOS s 1 7 15 BIT => 9
        BITPOS s 2 => -ERR The bit argument must be 1 or 0.
        SET ones "\xff\xff" => OK => same
        BITPOS ones 0 => 16
        BITPOS ones 0 1 => 16
        BITPOS ones 0 2 => -1
        BITPOS ones 0 0 -1 => -1
        BITPOS none 0 => 0
        BITPOS none 1 => -1
    "#,
    );
}

#[test]
fn bitop_pads_with_zeros_and_replaces_its_destination() {
    check(
        r"
        MSET a abc b q => OK => same
        SET d 1 PXAT 2000000 => OK => same
        BITOP AND d a b => 3 => same
        GET d => 'a\x00\x00'
        TTL d => -1
        BITOP XOR a a b none => 3 => same
        GET a => '\x10bc'
        BITOP NOT d b => 1 => same
        GET d => '\x8e'
        OBJECT ENCODING d => 'raw'
        BITOP OR d none => 0 => same
        BITOP OR d none => 0
        BITOP NOT d a b => -ERR BITOP NOT must be called with a single source key.
        BITOP NAND d a b => -ERR syntax error
    ",
    );
}

#[test]
fn bitfield_wraps_saturates_or_fails() {
    check(
        "
        BITFIELD f SET i8 #1 -2 GET u8 8 GET i4 12 INCRBY u8 8 3 => [0 254 -2 1] => same
        BITFIELD f OVERFLOW SAT INCRBY i8 8 -500 INCRBY u2 0 9 => [-128 3] => same
        BITFIELD f OVERFLOW FAIL INCRBY u2 0 1 SET u2 0 3 => [nil 3]
        BITFIELD f SET i64 3 -9223372036854775808 INCRBY i64 3 -1 => [288230376151711744 9223372036854775807] => same
        BITFIELD g OVERFLOW SAT SET u8 0 -1 SET i8 0 -9223372036854775808 GET i8 0 => [0 -1 127] => same
        BITFIELD_RO g GET u4 4 GET u63 100 => [15 0]
        BITFIELD none GET u8 0 => [0]
        BITFIELD none => []
        BITFIELD_RO g SET u8 0 1 => -ERR BITFIELD_RO only supports the GET subcommand
        BITFIELD g OVERFLOW NEVER => -ERR Invalid OVERFLOW type specified
        BITFIELD g GET u8 => -ERR syntax error
        BITFIELD g GET u64 0 => -ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.
    ",
    );
}

/// Redis logs nothing here, and its replicas miss the key.
#[test]
fn a_bitfield_that_only_grows_the_string_is_logged() {
    check("BITFIELD f OVERFLOW FAIL SET u8 80 1000 => [nil] => same \n STRLEN f => 11");
}

#[test]
fn long_strings_agree_with_a_plain_list_of_bits() {
    const PIECE_BITS: usize = 64 * 1024 * 8;
    let (mut harness, mut rng) = (Harness::new(), fastrand::Rng::with_seed(1));
    let mut near_an_edge = || rng.usize(1..=2) * PIECE_BITS + rng.usize(..600) - 300;
    let mut bits = vec![false; 3 * PIECE_BITS];
    harness.frame(&format!("SETBIT a {} 0", bits.len() - 1));
    for _ in 0..20 {
        let position = near_an_edge();
        harness.frame(&format!("BITFIELD a SET u3 {position} 5"));
        bits[position..position + 3].copy_from_slice(&[true, false, true]);
        let (start, end) = (near_an_edge(), near_an_edge());
        let ones: Vec<_> = (start..=end).filter(|&position| bits[position]).collect();
        let (count, first) = (ones.len(), ones.first().map_or(-1, |&first| first as i64));
        harness.check(&format!(
            "BITCOUNT a {start} {end} BIT => {count}
             BITPOS a 1 {start} {end} BIT => {first}"
        ));
        if first >= 0 {
            harness.frame("BITOP NOT b a");
            harness.check(&format!("BITPOS b 0 {start} {end} BIT => {first}"));
        }
    }
    let byte = |bits: &[bool]| bits.iter().fold(0, |byte, &bit| byte << 1 | u8::from(bit));
    assert!(bulk(harness.frame("GET a")) == bits.chunks(8).map(byte).collect::<Vec<_>>());
}

#[test]
fn a_hundred_thousand_ids_take_under_a_tenth_of_a_megabyte() {
    let mut harness = Harness::new();
    harness.frame(&format!("SETRANGE ids 50000 {}", escaped(&[0xff; 12_499])));
    (499_992..500_000).for_each(|id| _ = harness.frame(&format!("SETBIT ids {id} 1")));
    assert_eq!(harness.frame("BITCOUNT ids 400000 499999 BIT"), Frame::Integer(100_000));
    assert!(harness.keyspace.db(DbIndex(0)).get(b"ids").unwrap().footprint() <= 100_000);
}
