//! The auxiliary fields: what an RDB says about itself.

use lastwrite_base::{REDIS_VERSION, UnixMillis};
use lastwrite_resp::parse_i64;
use lastwrite_store::DbIndex;

/// What a file lacks, as old ones do, is read as zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Metadata {
    /// The file keeps it to the second.
    pub created: UnixMillis,
    pub used_memory: u64,
    /// The file is the base of an AOF.
    pub aof_base: bool,
    pub replication: Option<Replication>,
}

/// The place in the replication stream at which the snapshot was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replication {
    pub id: [u8; 40],
    pub offset: u64,
    /// The database that the stream had selected there.
    pub stream_db: DbIndex,
}

impl Metadata {
    /// The name and value of each field, in Redis's order.
    pub(super) fn fields(&self) -> Vec<(&'static str, Vec<u8>)> {
        let mut fields = vec![
            ("redis-ver", REDIS_VERSION.into()),
            ("redis-bits", "64".into()),
            ("ctime", (self.created.0 / 1000).to_string().into()),
            ("used-mem", self.used_memory.to_string().into()),
        ];
        if let Some(Replication { id, offset, stream_db }) = self.replication {
            fields.push(("repl-stream-db", stream_db.0.to_string().into()));
            fields.push(("repl-id", id.into()));
            fields.push(("repl-offset", offset.to_string().into()));
        }
        fields.push(("aof-base", u8::from(self.aof_base).to_string().into()));
        fields
    }
}

/// The fields read so far.
#[derive(Default)]
pub(super) struct Fields {
    metadata: Metadata,
    id: Option<[u8; 40]>,
    offset: Option<u64>,
    stream_db: Option<u32>,
}

impl Fields {
    /// The format lets a reader skip any field that it does not understand.
    pub(super) fn note(&mut self, name: &[u8], value: &[u8]) {
        let number = parse_i64(value);
        let count = number.and_then(|number| u64::try_from(number).ok());
        match name.to_ascii_lowercase().as_slice() {
            b"ctime" => self.metadata.created.0 = number.unwrap_or(0).saturating_mul(1000),
            b"used-mem" => self.metadata.used_memory = count.unwrap_or(0),
            b"aof-base" | b"aof-preamble" => self.metadata.aof_base = number == Some(1),
            b"repl-id" => self.id = value.try_into().ok(),
            b"repl-offset" => self.offset = count,
            b"repl-stream-db" => self.stream_db = count.and_then(|db| db.try_into().ok()),
            _ => {}
        }
    }

    /// A stream can be resumed only with all three of its fields, and in a database that exists.
    pub(super) fn into_metadata(self, databases: u32) -> Metadata {
        let replication = match (self.id, self.offset, self.stream_db) {
            (Some(id), Some(offset), Some(db)) if db < databases => {
                Some(Replication { id, offset, stream_db: DbIndex(db) })
            }
            _ => None,
        };
        Metadata { replication, ..self.metadata }
    }
}
