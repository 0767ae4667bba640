//! Replies are those that the Redis modules document.

use std::num::NonZero;

use lastwrite_resp::Protocol;
use lastwrite_store::{Bloom, CountingBloom, Cuckoo, CuckooOptions, Filter, NoRoom, Shape};

use crate::harness::{Harness, bulk, check, elements, escaped};

/// The share of items never added that the filter claims.
fn error_rate(filter: &impl Filter) -> f64 {
    const PROBES: u32 = 100_000;
    let claimed = (0..PROBES).filter(|probe| filter.contains(&probe.to_le_bytes())).count();
    claimed as f64 / f64::from(PROBES)
}

fn item(number: u64) -> [u8; 8] {
    number.to_le_bytes()
}

#[test]
fn a_bloom_filter_logs_only_what_is_new() {
    check(
        "
        BF.ADD f a => 1 => same
        BF.ADD f a => 0
        BF.MADD f a b b => [0 1 0] => same
        BF.MEXISTS f a c => [1 0]
        BF.EXISTS none a => 0
        BF.CARD f => 2
        BF.CARD none => 0
        BF.INFO f CAPACITY => [100]
        BF.INFO none => -ERR not found
        BF.RESERVE f 0.1 10 => -ERR item exists
        TYPE f => lw-sbloom
    ",
    );
}

#[test]
fn a_full_bloom_filter_grows_or_refuses() {
    check(
        "
        BF.INSERT g CAPACITY 2 ERROR 0.001 EXPANSION 3 ITEMS a b c => [1 1 1] => same
        BF.INFO g FILTERS => [2]
        BF.INFO g CAPACITY => [8]
        BF.RESERVE f 0.001 2 NONSCALING => OK => same
        BF.MADD f a b c => [1 1 -ERR non scaling filter is full] => same
        BF.ADD f c => -ERR non scaling filter is full
        BF.ADD f a => 0
        BF.INFO f => [Capacity 2 Size 69 Number of filters 1 Number of items inserted 2 Expansion rate nil]
    ",
    );
}

#[test]
fn a_filter_that_is_wrongly_asked_for_or_too_large_is_not_made() {
    check(
        "
        BF.RESERVE f 1 10 => -ERR (0 < error rate range < 1)
        BF.RESERVE f nan 10 => -ERR bad error rate
        BF.RESERVE f 0.1 0 => -ERR (capacity should be larger than 0)
        BF.RESERVE f 0.1 1 EXPANSION => -ERR bad expansion
        BF.RESERVE f 0.1 1 NONSCALING EXPANSION 2 => -ERR Nonscaling filters cannot expand
        BF.INSERT f NOCREATE ITEMS a => -ERR not found
        BF.INSERT f CAPACITY 5 ITEMS => -ERR wrong number of arguments for 'bf.insert' command
        BF.RESERVE f 0.01 179000000 => -ERR filter would exceed the limit of 256 MiB
        BF.RESERVE f 5e-324 9223372036854775807 => -ERR filter would exceed the limit of 256 MiB
        CBF.RESERVE f 0.01 26000000 => -ERR filter would exceed the limit of 256 MiB
        CF.RESERVE f 9223372036854775807 BUCKETSIZE 255 => -ERR filter would exceed the limit of 256 MiB
        CF.INSERT f CAPACITY 268435457 ITEMS a => -ERR filter would exceed the limit of 256 MiB
        CF.RESERVE f 8 BUCKETSIZE 0 => -ERR BUCKETSIZE: value must be in the range [1, 255]
        CF.RESERVE f 8 EXPANSION 32769 => -ERR EXPANSION: value must be in the range [0, 32768]
        CF.DEL f a => -ERR not found
        CBF.ADD f a => -ERR not found
        EXISTS f => 0
        BF.RESERVE f 0.01 178000000 => OK => same
        CF.EXISTS f a => -WRONGTYPE Operation against a key holding the wrong kind of value
    ",
    );
}

#[test]
fn growth_stops_at_the_size_limit_and_loses_nothing() {
    let mut filter = Bloom::new(Shape::new(10_000, 0.01), NonZero::new(1 << 15)).unwrap();
    let added = (0..).take_while(|&number| filter.add(&item(number)).is_ok()).count() as u64;
    assert_eq!((filter.add(&item(added)), filter.item_count()), (Err(NoRoom::TooLarge), 10_000));
    assert!((0..added).all(|number| filter.contains(&item(number))));
}

#[test]
fn a_filled_bloom_filter_holds_every_item_and_keeps_its_error_rate() {
    // A power of two is the rate with the least to spare.
    for (rate, capacity, expansion) in [
        (0.01, 20_000, 0),
        (0.03125, 20_000, 0),
        (0.5, 20_000, 0),
        (0.01, 300, 2),
        (0.03125, 2_000, 1),
    ] {
        let mut filter = Bloom::new(Shape::new(capacity, rate), NonZero::new(expansion)).unwrap();
        let mut added = 0;
        while filter.item_count() < filter.capacity().max(19_000) {
            filter.add(&item(added)).unwrap();
            added += 1;
        }
        assert!((0..added).all(|number| filter.contains(&item(number))));
        let measured = error_rate(&filter);
        assert!(measured > 0.0 && measured <= rate, "{measured} for {rate}, expansion {expansion}");
    }
}

#[test]
fn a_cuckoo_filter_counts_and_removes_copies() {
    check(
        "
        CF.ADD f a => 1 => same
        CF.ADD f a => 1 => same
        CF.ADDNX f a => 0
        CF.INSERTNX f ITEMS a b => [0 1] => same
        CF.COUNT f a => 2
        CF.DEL f a => 1 => same
        CF.DEL f c => 0
        CF.MEXISTS f a c => [1 0]
        CF.INFO f => [Size 1088 Number of buckets 512 Number of filters 1 Number of items inserted 2 Number of items deleted 1 Bucket size 2 Expansion rate 1 Max iterations 20]
    ",
    );
}

#[test]
fn a_full_cuckoo_filter_is_left_as_it_was() {
    let mut harness = check("CF.RESERVE f 64 EXPANSION 0 => OK => same");
    let mut refused = 0;
    for number in 0..100 {
        let before = harness.keyspace.digest();
        harness.frame(&format!("CF.ADD f {number}"));
        if harness.logged().is_empty() {
            harness.check(&format!(
                "CF.ADD f {number} => -ERR filter is full \n CF.INSERT f ITEMS {number} => [-1]"
            ));
            assert_eq!(harness.keyspace.digest(), before);
            refused += 1;
        }
    }
    assert!((36..50).contains(&refused), "{refused}");
}

/// Adds and removes at random, and checks that no item's count is below its number of copies.
fn never_undercounts<T>(
    mut filter: T,
    add: fn(&mut T, &[u8]) -> Result<(), NoRoom>,
    remove: fn(&mut T, &[u8]) -> bool,
    count: fn(&T, &[u8]) -> u64,
) -> T {
    let (mut rng, mut copies) = (fastrand::Rng::with_seed(1), [0; 3000]);
    for _ in 0..12_000 {
        let number = rng.u64(..3000);
        let copies = &mut copies[number as usize];
        if *copies > 1 || (*copies > 0 && rng.bool()) {
            assert!(remove(&mut filter, &item(number)));
            *copies -= 1;
        } else {
            add(&mut filter, &item(number)).unwrap();
            *copies += 1;
        }
    }
    assert!((0..).zip(copies).all(|(number, copies)| count(&filter, &item(number)) >= copies));
    filter
}

#[test]
fn removing_one_item_never_hides_another() {
    for (size, expansion) in [(1, 2), (2, 4), (4, 1)] {
        let (bucket_size, max_moves) = (NonZero::new(size).unwrap(), NonZero::new(20).unwrap());
        let filter = Cuckoo::new(256, CuckooOptions { bucket_size, max_moves, expansion }).unwrap();
        let filter = never_undercounts(filter, Cuckoo::add, Cuckoo::remove, Cuckoo::count);
        let layers = filter.layers().len() as f64;
        assert!(layers > 2.0 && error_rate(&filter) <= layers * f64::from(size) * 2.0 / 255.0);
    }
    let filter = CountingBloom::new(Shape::new(3200, 0.05)).unwrap();
    let filter =
        never_undercounts(filter, CountingBloom::add, CountingBloom::remove, CountingBloom::count);
    assert!(error_rate(&filter) <= 0.05);
}

#[test]
fn a_counting_filter_takes_copies_up_to_its_capacity() {
    check(
        "
        CBF.RESERVE f 0.001 3 => OK => same
        CBF.MADD f a a b c => [1 1 1 -ERR filter is full] => same
        CBF.COUNT f a => 2
        CBF.DEL f b => 1 => same
        CBF.DEL f b => 0
        CBF.ADD f c => 1 => same
        CBF.MEXISTS f a b c => [1 0 1]
        CBF.INFO f => [Capacity 3 Size 124 Number of items inserted 3]
    ",
    );
}

#[test]
fn a_counter_that_has_lost_count_never_falls() {
    let mut filter = CountingBloom::new(Shape::new(300, 0.01)).unwrap();
    (0..300).for_each(|_| filter.add(b"a").unwrap());
    assert!((0..299).all(|_| filter.remove(b"a")));
    assert_eq!(filter.count(b"a"), 255);
}

#[test]
fn a_scanned_filter_loads_only_as_its_own_kind() {
    let mut harness = check("BF.ADD f a => 1 => same \n BF.SCANDUMP f 1 => [0 '']");
    let chunk = escaped(&bulk(elements(harness.frame("BF.SCANDUMP f 0")).remove(1)));
    harness.check(&format!(
        "CF.LOADCHUNK g 1 {chunk} => -ERR received bad data
         BF.LOADCHUNK g 1 {chunk} => OK => same
         BF.MEXISTS g a b => [1 0]"
    ));
}

#[test]
fn resp3_has_booleans_and_maps() {
    let mut harness = Harness::new();
    harness.protocol = Protocol::Resp3;
    harness.check(
        "
        BF.MADD f a a => [true false] => same
        BF.INFO f ITEMS => {Number of items inserted: 1}
        CF.INSERT c ITEMS a => [true] => same
        CF.INSERTNX c ITEMS a => [0]
    ",
    );
}
