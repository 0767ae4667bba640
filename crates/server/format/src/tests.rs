//! What the formats write, accept and refuse. Expected bytes are those of Redis 7.2.11.

mod annotations;
mod aof;
mod collections;
mod manifest;
mod modules;
mod rdb;
mod stream;

use std::collections::BTreeMap;

use lastwrite_base::UnixMillis;
use lastwrite_store::{DbIndex, Keyspace};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{RestoreError, Restored};

const DATABASES: u32 = 100;

/// The value and deadline of each key, by database and name.
type Dataset = BTreeMap<(u32, Vec<u8>), (Vec<u8>, Option<i64>)>;

fn seeded() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Strings of every encoding, and integers at the edges of each width.
fn strings() -> impl Strategy<Value = Vec<u8>> {
    let edge = (0..64u32, -1..=1i128, any::<bool>())
        .prop_map(|(bits, by, negative)| ((1 << bits) + by) * if negative { -1 } else { 1 });
    prop_oneof![
        vec(any::<u8>(), 0..80),
        vec(prop::sample::select(&b"-+0019 "[..]), 0..4),
        edge.prop_map(|integer| integer.to_string().into_bytes()),
        (vec(any::<u8>(), 1..5), 0..40usize).prop_map(|(unit, times)| unit.repeat(times)),
    ]
}

fn datasets() -> impl Strategy<Value = Dataset> {
    let key = (prop_oneof![0..2u32, 0..DATABASES], strings());
    btree_map(key, (strings(), prop::option::of(0..i64::MAX)), 0..30)
}

fn one_key(key: &str, value: &[u8], deadline: Option<i64>) -> Dataset {
    [((0, key.into()), (value.to_vec(), deadline))].into()
}

/// Bytes that do not compress.
fn noise(len: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(1);
    (0..len).map(|_| rng.u8(..)).collect()
}

fn keyspace(dataset: &Dataset) -> Keyspace {
    let mut keyspace = Keyspace::new(DATABASES, [7; 16]);
    for ((db, key), (value, deadline)) in dataset {
        keyspace.db_mut(DbIndex(*db)).set(key, value.as_slice(), deadline.map(UnixMillis));
    }
    keyspace
}

fn dataset(keyspace: &Keyspace) -> Dataset {
    let mut dataset = Dataset::new();
    for (DbIndex(index), db) in keyspace.occupied() {
        dataset.extend(db.iter().map(|entry| {
            let string = entry.string().unwrap();
            let deadline = entry.deadline().map(|deadline| deadline.0);
            ((index, entry.key().to_vec()), (string.to_bytes().into_owned(), deadline))
        }));
    }
    dataset
}

/// What an encoder's `fill` writes in each step.
fn steps(mut fill: impl FnMut(&mut Vec<u8>) -> bool) -> Vec<Vec<u8>> {
    let mut steps = vec![Vec::new()];
    while !fill(steps.last_mut().unwrap()) {
        steps.push(Vec::new());
    }
    steps
}

fn restore(payload: &[u8]) -> Result<Restored, RestoreError> {
    crate::restore(payload, keyspace(&Dataset::new()).layout())
}
