//! Turns a snapshot into an RDB, a step at a time.

use lastwrite_store::{DbSnapshot, Snapshot};

use super::{MAGIC, Metadata, Output, Version, opcode};
use crate::checksum::Checksum;
use crate::sink::{Sink, StepEncoder};
use crate::values;

/// The directives `rdbcompression` and `rdbchecksum`.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub compress: bool,
    pub checksum: bool,
}

pub struct Encoder(StepEncoder);

impl Encoder {
    pub fn new(snapshot: Snapshot, metadata: Metadata, options: Options) -> Self {
        let Options { compress, checksum } = options;
        let mut steps =
            StepEncoder::of(move |sink| encode(snapshot, metadata, Output::new(sink, compress)));
        steps.checksum = checksum.then(Checksum::new);
        Self(steps)
    }

    /// Counts the whole keys that it has written.
    pub fn keys(&self) -> u64 {
        self.0.keys
    }

    /// Appends `at_least` bytes or a few more, or else the rest of the file. Returns true once the
    /// file is complete.
    pub fn fill(&mut self, out: &mut Vec<u8>, at_least: usize) -> bool {
        self.0.fill(out, at_least, |sum| sum.map_or(0, |sum| sum.value()).to_le_bytes().into())
    }
}

async fn encode(snapshot: Snapshot, metadata: Metadata, mut out: Output) -> Sink {
    out.raw(MAGIC);
    out.raw(format!("{:04}", Version::to_write(snapshot.has_field_deadlines()).0).as_bytes());
    for (name, value) in metadata.fields() {
        out.raw(&[opcode::AUX]);
        out.bytes(name.as_bytes()).await;
        out.bytes(&value).await;
    }
    for code in snapshot.libraries().iter() {
        out.raw(&[opcode::FUNCTION]);
        out.bytes(code).await;
    }
    for db in snapshot {
        encode_db(db, &mut out).await;
    }
    out.raw(&[opcode::END]);
    out.sink
}

async fn encode_db(db: DbSnapshot, out: &mut Output) {
    out.raw(&[opcode::SELECT_DB]);
    out.number(db.index().0.into());
    out.raw(&[opcode::RESIZE_DB]);
    out.count(db.key_count());
    out.count(db.deadline_count());
    for batch in db {
        for entry in batch.iter() {
            if let Some(deadline) = entry.deadline() {
                out.raw(&[opcode::DEADLINE_MS]);
                out.raw(&deadline.0.to_le_bytes());
            }
            out.raw(&[values::kind_of(entry.value())]);
            out.bytes(entry.key()).await;
            values::write(entry.value(), out).await;
            out.sink.count_key();
        }
    }
}
