//! Counts keys by type, and ranks the biggest.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use lastwrite_store::{DbIndex, Entry, Keyspace, Value};
use serde::Serialize;

/// Sizes are the bytes that a key takes in memory, as `MEMORY USAGE` counts them.
#[derive(Serialize)]
pub struct Census {
    pub keys: u64,
    pub keys_with_deadline: u64,
    pub types: BTreeMap<&'static str, TypeCount>,
    /// The biggest first. Ties go by database, and then by name.
    pub biggest: Vec<BigKey>,
}

#[derive(Default, Serialize)]
pub struct TypeCount {
    pub keys: u64,
    pub bytes: u64,
}

#[derive(Serialize)]
pub struct BigKey {
    pub db: u32,
    /// A byte that is not UTF-8 is written as `\xNN`.
    pub key: String,
    #[serde(rename = "type")]
    pub type_name: &'static str,
    pub bytes: u64,
    /// The bytes of a string, or the elements of anything else.
    pub length: u64,
}

impl Census {
    pub(crate) fn of(keyspace: &Keyspace, ranks: usize) -> Self {
        let (mut types, mut ranking) = (BTreeMap::<_, TypeCount>::new(), BinaryHeap::new());
        for (index, db) in keyspace.occupied() {
            for entry in db.iter() {
                let count = types.entry(entry.value().type_name()).or_default();
                let bytes = db.memory_of(entry.key()).unwrap_or(0) as u64;
                count.keys += 1;
                count.bytes += bytes;
                ranking.push((Reverse(bytes), index.0, entry.key()));
                if ranking.len() > ranks {
                    ranking.pop();
                }
            }
        }
        let describe = |(Reverse(bytes), db, key)| {
            Some(BigKey::of(db, keyspace.db(DbIndex(db)).get(key)?, bytes))
        };
        Self {
            keys: keyspace.key_count() as u64,
            keys_with_deadline: keyspace.occupied().map(|(_, db)| db.deadline_count() as u64).sum(),
            types,
            biggest: ranking.into_sorted_vec().into_iter().filter_map(describe).collect(),
        }
    }
}

impl BigKey {
    fn of(db: u32, entry: &Entry, bytes: u64) -> Self {
        let length = match entry.value() {
            Value::String(string) => string.len(),
            Value::Object(object) => object.element_count(),
        };
        let chunks = entry.key().utf8_chunks();
        Self {
            db,
            key: chunks
                .map(|it| format!("{}{}", it.valid(), it.invalid().escape_ascii()))
                .collect(),
            type_name: entry.value().type_name(),
            bytes,
            length: length as u64,
        }
    }
}
