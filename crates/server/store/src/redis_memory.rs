//! The bytes that Redis 7.2 takes for the same data, on 64 bits with jemalloc. A prediction counts
//! these, so that it evicts or refuses when Redis would.

use lastwrite_resp::parse_i64;

use crate::entry::MAX_EMBEDDED_LEN;
use crate::{Entry, Str, Value};

const OBJECT: usize = 16;
pub(crate) const DICT_ENTRY: usize = 24;
const DICT: usize = 56;
/// The header and the terminator of a listpack.
pub(crate) const EMPTY_LISTPACK: usize = 7;

/// Whose layout `used_memory` and `MEMORY USAGE` count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MemoryModel {
    #[default]
    Own,
    /// This leaves out the buckets of each database's tables, since `maxmemory` can hold back their
    /// growth.
    Redis {
        /// Whether the integers below 10,000 take no room, as when no key needs its own idle time.
        shares_integers: bool,
    },
}

/// A key with its value and its deadline.
pub(crate) fn entry(entry: &Entry, shares_integers: bool) -> usize {
    let value = match entry.value() {
        Value::String(Str::Integer(0..10_000)) if shares_integers => 0,
        Value::String(Str::Integer(_)) => OBJECT,
        Value::String(text) if text.len() <= MAX_EMBEDDED_LEN => {
            allocation(OBJECT + text.len() + 4)
        }
        Value::String(text) => OBJECT + sds(text.len()),
        Value::Object(object) => OBJECT + object.redis_footprint(),
    };
    DICT_ENTRY * (1 + usize::from(entry.deadline().is_some())) + sds(entry.key().len()) + value
}

/// jemalloc's size classes are 8 bytes apart up to 64, and then there are four to each doubling.
#[inline]
pub(crate) fn allocation(len: usize) -> usize {
    let mask = (1 << ((len | 32).ilog2() - 2)) - 1;
    (len + mask) & !mask
}

/// A string with its header and its terminator.
#[inline]
pub(crate) fn sds(len: usize) -> usize {
    let header = match len {
        ..32 => 1,
        32..256 => 3,
        256..65_536 => 5,
        _ => 9,
    };
    allocation(header + len + 1)
}

/// A hash table without its entries.
pub(crate) fn dict(len: usize) -> usize {
    DICT + size_of::<u64>() * len.next_power_of_two().max(4)
}

pub(crate) fn listpack(items: impl Iterator<Item = usize>) -> usize {
    allocation(EMPTY_LISTPACK + items.sum::<usize>())
}

/// `count` allocations of about the same size, which hold `total` bytes between them.
pub(crate) fn alike(count: usize, total: usize) -> usize {
    count * allocation(total.checked_div(count).unwrap_or(0))
}

/// The bytes that an item takes in a listpack.
#[inline]
pub(crate) fn listpack_item(item: &[u8]) -> usize {
    let encoded = match (parse_i64(item), item.len()) {
        (Some(integer), _) => return listpack_integer(integer),
        (None, len @ ..64) => 1 + len,
        (None, len @ ..4096) => 2 + len,
        (None, len) => 5 + len,
    };
    encoded + encoded.ilog2() as usize / 7 + 1
}

#[inline]
pub(crate) fn listpack_integer(integer: i64) -> usize {
    match integer {
        0..128 => 2,
        -0x1000..0x1000 => 3,
        -0x8000..0x8000 => 4,
        -0x80_0000..0x80_0000 => 5,
        -0x8000_0000..0x8000_0000 => 6,
        _ => 10,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DbIndex, Keyspace};

    #[test]
    fn a_string_takes_what_memory_usage_gives_on_redis() {
        let seen = [(1, 56), (5, 64), (44, 96), (45, 104), (61, 128), (1000, 1072), (8000, 8240)];
        let mut keyspace = Keyspace::new(1, [7; 16]);
        keyspace.set_memory_model(MemoryModel::Redis { shares_integers: true });
        let db = keyspace.db_mut(DbIndex(0));
        for (len, bytes) in seen {
            db.set(b"k", &vec![b'x'; len][..], None);
            assert_eq!((db.memory_of(b"k"), db.used_memory()), (Some(bytes), bytes), "{len}");
        }
    }

    #[test]
    fn a_change_of_model_counts_the_data_again() {
        let mut keyspace = Keyspace::new(1, [7; 16]);
        keyspace.db_mut(DbIndex(0)).set(b"k", 1, None);
        for (shares_integers, bytes) in [(true, 32), (false, 48)] {
            keyspace.set_memory_model(MemoryModel::Redis { shares_integers });
            assert_eq!(keyspace.used_memory(), bytes);
        }
        keyspace.db_mut(DbIndex(0)).remove(b"k");
        assert_eq!(keyspace.used_memory(), 0);
    }
}
