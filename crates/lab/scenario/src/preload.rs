//! The keys that are on a disk before the first boot. They count as acknowledged writes.

use std::sync::Arc;

use lastwrite_base::UnixMillis;
use lastwrite_format::rdb::Decoder;
use lastwrite_store::{Entry, Keyspace};

use crate::model::NodeId;

/// The `rdb` file whose keys the audit follows.
#[derive(Clone, Debug)]
pub struct Preload {
    pub node: NodeId,
    /// The error says why the file cannot be read.
    pub keys: Result<Arc<[StoredKey]>, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoredKey {
    pub db: u32,
    /// The name as [`key_name`] gives it.
    pub name: String,
    pub raw_name: Vec<u8>,
    pub digest: ValueDigest,
    pub deadline: Option<UnixMillis>,
}

/// Equal values have equal digests, however they are encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ValueDigest([u8; 20]);

impl Preload {
    pub(crate) fn read(node: NodeId, rdb: &[u8], databases: u32) -> Self {
        let mut decoder = Decoder::new(Keyspace::new(databases, [0; 16]), false);
        let loaded = decoder.feed(rdb).and_then(|_| decoder.finish());
        let keys = loaded.map_err(|error| error.to_string()).map(|loaded| {
            let databases = loaded.keyspace.occupied();
            let keys =
                databases.flat_map(|(index, db)| db.iter().map(move |it| stored(index.0, it)));
            let mut keys: Vec<_> = keys.collect();
            keys.sort_by(|a, b| (a.db, &a.name).cmp(&(b.db, &b.name)));
            keys.into()
        });
        Self { node, keys }
    }
}

impl ValueDigest {
    /// Digests a reply to `DUMP`, unless that is in the format of a newer server.
    pub fn of_payload(payload: &[u8]) -> Option<Self> {
        let restored = lastwrite_format::restore(payload, Keyspace::new(1, [0; 16]).layout());
        Some(Self(Entry::new(b"", restored.ok()?.value(), None).digest()))
    }
}

/// A key's name as text, which is escaped if it is not UTF-8.
pub fn key_name(name: &[u8]) -> String {
    str::from_utf8(name).map_or_else(|_| name.escape_ascii().to_string(), str::to_owned)
}

fn stored(db: u32, entry: &Entry) -> StoredKey {
    StoredKey {
        db,
        name: key_name(entry.key()),
        raw_name: entry.key().to_vec(),
        digest: ValueDigest(Entry::new(b"", entry.value(), None).digest()),
        deadline: entry.deadline(),
    }
}
