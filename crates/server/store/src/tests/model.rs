//! Random writes, applied both to a keyspace and to a map of what it should hold.

use std::collections::BTreeMap;
use std::ops::Range;

use lastwrite_base::UnixMillis;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::{DbIndex, Entry, Keyspace};

pub(crate) const DB: DbIndex = DbIndex(0);
pub(crate) const DBS: [DbIndex; 2] = [DB, DbIndex(1)];

pub(crate) type Contents = BTreeMap<Vec<u8>, (Vec<u8>, Option<UnixMillis>)>;

pub(crate) fn config(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

pub(crate) fn key(number: u32) -> Vec<u8> {
    format!("key:{number}").into_bytes()
}

pub(crate) fn text(entry: &Entry) -> Vec<u8> {
    let string = entry.string().unwrap();
    string.to_bytes().into_owned()
}

/// Adds entries to `contents`, which must have none of their keys.
pub(crate) fn gather<'a>(entries: impl IntoIterator<Item = &'a Entry>, contents: &mut Contents) {
    for entry in entries {
        let earlier = contents.insert(entry.key().to_vec(), (text(entry), entry.deadline()));
        assert_eq!(earlier, None, "{entry:?} came up twice");
    }
}

/// Most act on a run of keys, so that a few of them split or merge many chunks.
#[derive(Clone, Debug)]
pub(crate) enum Write {
    Set(Range<u32>, String, Option<i64>),
    Remove(Range<u32>),
    SetDeadline(Range<u32>, Option<i64>),
    Patch(u32, usize, String),
    Copy(u32, u32),
    Flush,
    Swap,
}

pub(crate) fn writes() -> impl Strategy<Value = (DbIndex, Write)> {
    let runs = |longest: u32| (0..1000u32, 1..longest).prop_map(|(first, len)| first..first + len);
    let deadlines = || proptest::option::of(0..1000i64);
    let offsets = prop_oneof![0..20usize, 8180..8200usize, 65_520..65_540usize];
    let write = prop_oneof![
        6 => (runs(600), "[a1]{0,3}", deadlines())
            .prop_map(|(keys, value, deadline)| Write::Set(keys, value, deadline)),
        4 => runs(1200).prop_map(|keys| Write::Remove(keys.start / 4..keys.end)),
        2 => (runs(200), deadlines()).prop_map(|(keys, to)| Write::SetDeadline(keys, to)),
        4 => (0..4u32, offsets, "[a-z]{1,20}")
            .prop_map(|(key, offset, text)| Write::Patch(key, offset, text)),
        2 => (0..4u32, 0..4u32).prop_map(|(from, to)| Write::Copy(from, to)),
        1 => Just(Write::Flush),
        1 => Just(Write::Swap),
    ];
    (prop_oneof![3 => Just(DB), 1 => Just(DBS[1])], write)
}

pub(crate) struct Model {
    pub(crate) keyspace: Keyspace,
    pub(crate) expected: [Contents; 2],
}

impl Model {
    pub(crate) fn new() -> Self {
        Self { keyspace: Keyspace::new(2, [3; 16]), expected: Default::default() }
    }

    pub(crate) fn apply(&mut self, (index, write): (DbIndex, Write)) {
        let (db, expected) = (self.keyspace.db_mut(index), &mut self.expected[index.0 as usize]);
        match write {
            Write::Set(keys, value, first_deadline) => {
                for number in keys {
                    let deadline =
                        first_deadline.map(|first| UnixMillis(first + i64::from(number)));
                    db.set(&key(number), value.as_bytes(), deadline);
                    expected.insert(key(number), (value.clone().into_bytes(), deadline));
                }
            }
            Write::Remove(keys) => keys.map(key).for_each(|key| {
                assert_eq!(db.remove(&key).is_some(), expected.remove(&key).is_some());
            }),
            Write::SetDeadline(keys, deadline) => keys.map(key).for_each(|key| {
                db.cell(&key).set_deadline(deadline.map(UnixMillis));
                expected.entry(key).and_modify(|(_, old)| *old = deadline.map(UnixMillis));
            }),
            Write::Patch(number, offset, text) => {
                db.cell(&key(number)).write_at(offset, text.as_bytes());
                let (value, _) = expected.entry(key(number)).or_default();
                value.resize(value.len().max(offset + text.len()), 0);
                value[offset..][..text.len()].copy_from_slice(text.as_bytes());
            }
            Write::Copy(from, to) => {
                if let Some(source) = db.get(&key(from)).cloned() {
                    db.cell(&key(to)).copy_from(&source);
                    expected.insert(key(to), expected[&key(from)].clone());
                }
            }
            Write::Flush => assert_eq!(db.take().len(), std::mem::take(expected).len()),
            Write::Swap => {
                self.keyspace.swap(DBS[0], DBS[1]);
                self.expected.swap(0, 1);
            }
        }
    }

    /// Panics unless the keyspace holds exactly what it should, and counts it rightly.
    pub(crate) fn verify(&self) {
        let mut rebuilt = self.keyspace.empty_like();
        for (index, expected) in DBS.into_iter().zip(&self.expected) {
            let (db, mut found) = (self.keyspace.db(index), Contents::new());
            gather(db.iter(), &mut found);
            assert!(found == *expected, "database {} holds something else", index.0);
            assert_eq!((db.len(), db.deadline_count()), counts(expected));
            for entry in expected.keys().map(|key| db.get(key).expect("every key can be found")) {
                rebuilt.db_mut(index).cell(entry.key()).copy_from(entry);
            }
        }
        assert_eq!(self.keyspace.used_memory(), rebuilt.used_memory());
    }
}

/// The number of keys, and of those with deadlines.
pub(crate) fn counts(contents: &Contents) -> (usize, usize) {
    (contents.len(), contents.values().filter(|(_, deadline)| deadline.is_some()).count())
}
