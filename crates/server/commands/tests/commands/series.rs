//! Replies are those that the Redis module documents.

use std::collections::BTreeMap;

use lastwrite_resp::{Frame, Protocol};

use crate::harness::{Harness, check, elements, show};

#[test]
fn the_time_of_a_star_is_logged_as_a_number() {
    check(
        "
        TS.ADD s * 1.5 RETENTION 0 => 1000000 => TS.ADD s 1000000 1.5 RETENTION 0
        TS.CREATE t => OK => same
        TS.GET t => []
        TS.MADD t * 2 none 1 1 s 7 x s 8 3 => [1000000 -ERR TSDB: the key does not exist -ERR TSDB: invalid value 8] => TS.MADD t 1000000 2 s 8 3
        TS.MADD none 1 1 => [-ERR TSDB: the key does not exist]
        TS.RANGE s - + => [[8 3] [1000000 1.5]]
        TS.GET s => [1000000 1.5]
    ",
    );
}

#[test]
fn each_policy_settles_a_duplicate() {
    check(
        "
        TS.ADD s 1 5 => 1 => same
        TS.ADD s 1 6 => -ERR TSDB: Error at upsert, update is not supported when DUPLICATE_POLICY is set to BLOCK mode
        TS.ADD s 1 1e308 ON_DUPLICATE MAX => 1 => same
        TS.ADD s 1 1e308 ON_DUPLICATE SUM => -ERR TSDB: the sum is too large
    ",
    );
    for (policy, kept) in [("FIRST", 5), ("LAST", 6), ("MIN", 2), ("MAX", 9), ("SUM", 22)] {
        check(&format!(
            "TS.CREATE s DUPLICATE_POLICY {policy} => OK => same
             TS.MADD s 1 5 s 1 9 s 1 2 s 1 6 => [1 1 1 1] => same
             TS.GET s => [1 {kept}]"
        ));
    }
}

#[test]
fn retention_goes_by_the_newest_sample_and_an_empty_series_stays() {
    check(
        "
        TS.CREATE s RETENTION 10 ENCODING COMPRESSED CHUNK_SIZE 128 LABELS room hall => OK => same
        TS.MADD s 4 1 s 5 2 s 15 3 => [4 5 15] => same
        TS.RANGE s - + => [[5 2] [15 3]]
        TS.ADD s 4 1 => -ERR TSDB: Timestamp is older than retention
        TS.INFO s => [totalSamples 2 memoryUsage 168 firstTimestamp 5 lastTimestamp 15 retentionTime 10 chunkCount 1 chunkSize 4096 chunkType uncompressed duplicatePolicy block labels [['room' 'hall']] sourceKey nil rules []]
        TS.DEL s 6 14 => 0
        TS.DEL s - + => 2 => same
        TYPE s => lw-series
    ",
    );
}

#[test]
fn wrong_arguments_change_nothing() {
    check(
        "
        TS.ADD s -1 1 => -ERR TSDB: invalid timestamp, must be a nonnegative integer
        TS.ADD s 1 inf => -ERR TSDB: invalid value
        TS.ADD s 1 1 RETENTION -1 => -ERR TSDB: Couldn't parse RETENTION
        TS.CREATE s LABELS a => -ERR TSDB: Couldn't parse LABELS
        TS.MADD s 1 1 s => -ERR wrong number of arguments for 'ts.madd' command
        TS.RANGE s - + => -ERR TSDB: the key does not exist
        TS.CREATE s => OK => same
        TS.CREATE s => -ERR TSDB: key already exists
        TS.RANGE s + - => -ERR TSDB: wrong fromTimestamp
        TS.RANGE s - + AGGREGATION avg 0 => -ERR TSDB: bucketDuration must be greater than zero
        TS.RANGE s - + AGGREGATION twa 1 => -ERR TSDB: Unknown aggregation type
        TS.RANGE s - + ALIGN 3 => -ERR TSDB: ALIGN parameter can only be used with AGGREGATION
        TS.RANGE s - + ALIGN start AGGREGATION sum 5 => -ERR TSDB: start alignment can only be used with explicit start timestamp
    ",
    );
}

#[test]
fn a_range_can_be_filtered_stamped_and_filled() {
    check(
        "
        TS.ADD s 1 1 => 1 => same
        TS.MADD s 2 2 s 35 3 => [2 35] => same
        TS.RANGE s - + FILTER_BY_TS 35 1 FILTER_BY_VALUE 2 9 => [[35 3]]
        TS.RANGE s - + AGGREGATION sum 10 BUCKETTIMESTAMP ~ EMPTY => [[5 3] [15 0] [25 0] [35 3]]
        TS.REVRANGE s - + COUNT 3 AGGREGATION last 10 EMPTY => [[30 3] [20 2] [10 2]]
        TS.RANGE s 2 + ALIGN - AGGREGATION avg 15 BUCKETTIMESTAMP + EMPTY => [[17 2] [32 NaN] [47 3]]
        TS.ADD s 9223372036854775807 4 => 9223372036854775807 => same
        TS.RANGE s 35 + AGGREGATION count 1 EMPTY => -ERR TSDB: more than 1000000 buckets are empty
        TS.RANGE s 35 + COUNT 2 AGGREGATION count 1 EMPTY => [[35 1] [36 0]]
        TS.REVRANGE s - + ALIGN 9223372036854775807 AGGREGATION max 9223372036854775807 => [[9223372036854775807 4] [0 3]]
    ",
    );
}

#[test]
fn resp3_has_doubles_and_maps() {
    let mut harness = check("TS.ADD s 1 0.1 LABELS a b => 1 => same");
    harness.protocol = Protocol::Resp3;
    assert_eq!(harness.run(crate::harness::words("TS.GET s").args()), b"*2\r\n:1\r\n,0.1\r\n");
    assert!(
        show(&harness.frame("TS.INFO s"))
            .ends_with("labels: {'a': 'b'}, sourceKey: nil, rules: {}}")
    );
}

fn samples(frame: Frame) -> Vec<(i64, f64)> {
    let sample = |pair| match &elements(pair)[..] {
        [Frame::Integer(time), Frame::Simple(value)] => (*time, value.parse().unwrap()),
        other => panic!("{other:?} is not a sample"),
    };
    elements(frame).into_iter().map(sample).collect()
}

/// Every aggregator's result, in whole numbers for as long as it can be.
fn aggregates(values: &[i64]) -> [(&'static str, f64); 12] {
    let (count, sum) = (values.len() as i64, values.iter().sum::<i64>());
    let (min, max) = (*values.iter().min().unwrap(), *values.iter().max().unwrap());
    let spread = (count * values.iter().map(|value| value * value).sum::<i64>() - sum * sum) as f64;
    let [population, sample] = [count, (count - 1).max(1)].map(|of| spread / (count * of) as f64);
    [
        ("avg", sum as f64 / count as f64),
        ("sum", sum as f64),
        ("min", min as f64),
        ("max", max as f64),
        ("range", (max - min) as f64),
        ("count", count as f64),
        ("first", values[0] as f64),
        ("last", values[values.len() - 1] as f64),
        ("var.p", population),
        ("var.s", sample),
        ("std.p", population.sqrt()),
        ("std.s", sample.sqrt()),
    ]
}

fn compare_aggregates(harness: &mut Harness, model: &BTreeMap<i64, i64>, rng: &mut fastrand::Rng) {
    let (from, width, origin) = (rng.i64(0..6000), rng.i64(1..300), rng.i64(0..9000));
    let (to, count, which) = (from + rng.i64(0..3000), rng.usize(1..40), rng.usize(..12));
    let mut buckets = BTreeMap::<_, Vec<_>>::new();
    for (&time, &value) in model.range(from..=to) {
        let start = (time - width..=time).rfind(|start| (start - origin) % width == 0).unwrap();
        buckets.entry(start).or_default().push(value);
    }
    let mut expected: Vec<_> = buckets
        .iter()
        .map(|(&start, values)| (start.max(0), aggregates(values)[which].1))
        .collect();
    for command in ["TS.RANGE", "TS.REVRANGE"] {
        let name = aggregates(&[0])[which].0;
        let query = format!(
            "{command} s {from} {to} COUNT {count} ALIGN {origin} AGGREGATION {name} {width}"
        );
        let found = samples(harness.frame(&query));
        assert_eq!(found.len(), expected.len().min(count), "{query}");
        let agree = |(a, b): (&(i64, f64), &(i64, f64))| a.0 == b.0 && (a.1 - b.1).abs() < 1e-9;
        assert!(found.iter().zip(&expected).all(agree), "{query}");
        expected.reverse();
    }
}

#[test]
fn a_long_series_agrees_with_a_plain_map() {
    const RETENTION: i64 = 4000;
    let mut harness =
        check(&format!("TS.CREATE s RETENTION {RETENTION} DUPLICATE_POLICY SUM => OK => same"));
    let (mut model, mut rng) = (BTreeMap::new(), fastrand::Rng::with_seed(1));
    for step in 0..8000 {
        let (time, value) = (if rng.bool() { step } else { rng.i64(0..=step) }, rng.i64(-50..50));
        harness.frame(&format!("TS.ADD s {time} {value}"));
        *model.entry(time).or_default() += value;
        model = model.split_off(&(model.last_key_value().unwrap().0 - RETENTION));
        if step % 400 == 399 {
            let (before, to) = (model.len(), time + rng.i64(-9..700));
            model.retain(|other, _| !(time..=to).contains(other));
            let removed = harness.frame(&format!("TS.DEL s {time} {to}"));
            assert_eq!(removed, Frame::Integer((before - model.len()) as i64));
            let all: Vec<_> = model.iter().map(|(&time, &value)| (time, value as f64)).collect();
            assert_eq!(samples(harness.frame("TS.RANGE s - +")), all);
            (0..15).for_each(|_| compare_aggregates(&mut harness, &model, &mut rng));
        }
    }
}
