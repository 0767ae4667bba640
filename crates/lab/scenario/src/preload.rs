//! The keys that are on a disk before the first boot. They count as acknowledged writes.

use std::sync::Arc;

use lastwrite_base::UnixMillis;
use lastwrite_format::rdb::Decoder;
use lastwrite_store::{Entry, Hash, Keyspace, Object, Value};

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
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ValueDigest {
    /// This leaves out the fields of a hash that have deadlines.
    lasting: [u8; 20],
    /// Each of those with its value, in the order of their deadlines and names.
    expiring: Vec<(UnixMillis, [u8; 20])>,
}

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
    /// Digests a reply to `DUMP`, unless it holds what our server cannot.
    pub fn of_payload(payload: &[u8]) -> Option<Self> {
        let restored = lastwrite_format::restore(payload, Keyspace::new(1, [0; 16]).layout());
        Some(Self::of(restored.ok()?.value()))
    }

    fn of(value: Value) -> Self {
        let digest = |value: Value| Entry::new(b"", value, None).digest();
        let Value::Object(Object::Hash(hash)) = value else {
            return Self { lasting: digest(value), expiring: Vec::new() };
        };
        let (mut lasting, mut expiring) = (hash.clone(), Vec::new());
        for (field, deadline) in hash.deadlines() {
            let pair = [&field.len().to_le_bytes(), field, hash.get(field).unwrap_or_default()];
            expiring.push((deadline, digest(pair.concat().as_slice().into())));
            lasting.remove(field);
        }
        Self { lasting: digest(Value::Object(&lasting.into())), expiring }
    }

    /// Whether `later` is this value, apart from the fields whose deadlines had come by `now`.
    pub fn is_kept_in(&self, later: &Self, now: Option<UnixMillis>) -> bool {
        let is_live = |(deadline, _): &&(UnixMillis, _)| Some(*deadline) > now;
        self.lasting == later.lasting
            && self.expiring.iter().filter(is_live).eq(later.expiring.iter().filter(is_live))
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
        digest: ValueDigest::of(entry.value()),
        deadline: entry.deadline().into_iter().chain(end_of_fields(entry)).min(),
    }
}

/// A hash goes with its last field.
fn end_of_fields(entry: &Entry) -> Option<UnixMillis> {
    let hash = entry.get::<Hash>().ok()?;
    hash.deadlines().nth(hash.len() - 1).map(|(_, deadline)| deadline)
}
