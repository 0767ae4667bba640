//! Loading and saving, and what must hold for any data that loads.

use lastwrite_format::{aof, rdb};
use lastwrite_node::{LoadError, Loader};
use lastwrite_store::{Entry, Keyspace, SortedSet};

/// Saving more would only slow the search.
const MAX_SAVED: usize = 1 << 18;

pub(crate) fn empty() -> Keyspace {
    Keyspace::new(16, [7; 16])
}

/// Loads one file of an AOF, `piece_len` bytes at a time.
pub(crate) fn load(bytes: &[u8], piece_len: usize) -> Result<Keyspace, LoadError> {
    let mut loader = Loader::without_node(vec!["file".into()], true, empty());
    bytes.chunks(piece_len).try_for_each(|piece| loader.feed(piece))?;
    loader.end_file()?;
    Ok(loader.finish().keyspace)
}

pub(crate) fn as_rdb(keyspace: &Keyspace) -> Vec<u8> {
    let options = rdb::Options { compress: true, checksum: true };
    let mut encoder = rdb::Encoder::new(keyspace.snapshot(), Default::default(), options);
    let mut bytes = Vec::new();
    while !encoder.fill(&mut bytes, 4096) {}
    bytes
}

fn as_commands(keyspace: &Keyspace) -> Vec<u8> {
    let (mut encoder, mut bytes) = (aof::PlainEncoder::new(keyspace.snapshot()), Vec::new());
    while !encoder.fill(&mut bytes, 4096) {}
    bytes
}

/// A server that holds this data must be able to start from what it saves, in either form.
pub(crate) fn assert_survives_a_restart(keyspace: &Keyspace) {
    if keyspace.used_memory() > MAX_SAVED {
        return;
    }
    for (form, saved) in [("RDB", as_rdb(keyspace)), ("AOF", as_commands(keyspace))] {
        let again = load(&saved, usize::MAX).unwrap_or_else(|error| panic!("{form}: {error}"));
        assert_eq!(again.key_count(), keyspace.key_count(), "in the {form}");
        for (index, db) in keyspace.occupied() {
            for old in db.iter() {
                let new = again.db(index).get(old.key()).unwrap();
                let is_same = new.digest() == old.digest() || has_equal_scores(old, new);
                assert!(is_same, "{form}: {:?} became {:?}", old.value(), new.value());
                assert_eq!(new.deadline(), old.deadline(), "in the {form}");
            }
        }
    }
}

/// A score of -0 comes back as 0 from a set that is packed on the way, in Redis 7.2.11 too.
fn has_equal_scores(old: &Entry, new: &Entry) -> bool {
    matches!((old.get::<SortedSet>(), new.get::<SortedSet>()), (Ok(old), Ok(new)) if old.iter().eq(new.iter()))
}
