//! Hashes of values, which do not depend on how those are encoded.

use std::hash::{DefaultHasher, Hash, Hasher};

use lastwrite_base::{Profile, Quirk, UnixMillis};
use lastwrite_store::{Entry, Object, Stream, Value};

/// A collection with more elements is large.
const SMALL: usize = 32;

pub(super) fn size_if_large(entry: &Entry) -> Option<usize> {
    let Value::Object(object) = entry.value() else { return None };
    Some(size(object)).filter(|size| *size > SMALL)
}

/// Covers the deadline, and what is cheap to know of a collection.
pub(super) fn outline(seed: u64, entry: &Entry, server: Profile) -> u64 {
    let hash = with_deadline(seed, entry.deadline());
    let Value::Object(object) = entry.value() else { return hash };
    let hash = chain(hash ^ size(object) as u64, object.type_name().as_bytes());
    match object {
        // A queue can keep its length while everything in it changes.
        Object::List(list) => {
            list.iter().next().into_iter().chain(list.iter().next_back()).fold(hash, chain)
        }
        Object::Stream(stream) => hash ^ groups(stream, server),
        _ => hash,
    }
}

/// Covers every byte and every element, with its deadline.
pub(super) fn contents(seed: u64, entry: &Entry) -> u64 {
    let object = match entry.value() {
        Value::Object(object) => object,
        Value::String(string) => {
            let mut crc = scramble(seed);
            string.for_each_piece(|piece| crc = crc64::crc64(crc, piece));
            return scramble(crc);
        }
    };
    match object {
        Object::List(list) => list.iter().fold(seed, chain),
        Object::Set(set) => in_any_order(set.iter().map(|member| chain(seed, &member))),
        // As in Redis, a packed set forgets the sign of a zero, and adding zero does the same.
        Object::SortedSet(set) => set
            .iter()
            .fold(seed, |hash, (member, score)| chain(hash ^ (score + 0.0).to_bits(), member)),
        Object::Hash(hash) => {
            let values = hash.iter().map(|(field, value)| chain(chain(seed, field), value));
            let deadlines =
                hash.deadlines().map(|(it, at)| with_deadline(chain(seed, it), Some(at)));
            in_any_order(values.chain(deadlines))
        }
        Object::Stream(stream) => stream.entries.iter().fold(seed, |hash, entry| {
            let hash = chain(hash, &u128::from(entry.id).to_le_bytes());
            entry.fields().fold(hash, |hash, (name, value)| chain(chain(hash, name), value))
        }),
        _ => chain(seed, &entry.digest()),
    }
}

/// A series counts its chunks as its elements, and how those fall depends on its past.
fn size(object: &Object) -> usize {
    match object {
        Object::Series(series) => series.sample_count(),
        other => other.element_count(),
    }
}

/// Leaves out times, which each node reads from its own clock.
fn groups(stream: &Stream, server: Profile) -> u64 {
    let (mut state, mut hasher) = (stream.state(), DefaultHasher::new());
    // Redis does not keep these equal between nodes, but our server must.
    if server.has(Quirk::StreamReadsNotLogged) {
        for group in state.groups.values_mut() {
            group.progress.entries_read = None;
            group.consumers.retain(|_, pending| !pending.is_empty());
            group
                .consumers
                .values_mut()
                .flat_map(|it| it.values_mut())
                .for_each(|count| *count = 0);
        }
    }
    state.hash(&mut hasher);
    hasher.finish()
}

fn with_deadline(hash: u64, deadline: Option<UnixMillis>) -> u64 {
    scramble(hash ^ deadline.map_or(u64::MAX, |deadline| deadline.0.cast_unsigned()))
}

fn in_any_order(hashes: impl Iterator<Item = u64>) -> u64 {
    hashes.fold(0, u64::wrapping_add)
}

pub(super) fn chain(hash: u64, bytes: &[u8]) -> u64 {
    scramble(crc64::crc64(scramble(hash) ^ bytes.len() as u64, bytes))
}

/// A CRC is linear, so without this the changes to two entries could cancel out in a sum.
fn scramble(bits: u64) -> u64 {
    fastrand::Rng::with_seed(bits).u64(..)
}
