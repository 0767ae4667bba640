//! Turns a snapshot into an RDB, a step at a time.

use crc64::crc64;
use lastwrite_store::{DbSnapshot, Entry, Snapshot, Str, Value};

use super::write::{self, StringWriter};
use super::{MAGIC, Metadata, TYPE_STRING, VERSION, opcode};
use crate::walk::{self, Layout, Walk, Written};

/// The directives `rdbcompression` and `rdbchecksum`.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub compress: bool,
    pub checksum: bool,
}

pub struct Encoder {
    phase: Phase,
    walk: Walk,
    records: Records,
    /// Of everything written so far, if checksums are on.
    checksum: Option<u64>,
}

enum Phase {
    Header(Metadata),
    Keys,
    Finished,
}

impl Encoder {
    pub fn new(snapshot: Snapshot, metadata: Metadata, options: Options) -> Self {
        Self {
            phase: Phase::Header(metadata),
            walk: Walk::new(snapshot),
            records: Records { strings: StringWriter::new(options.compress) },
            checksum: options.checksum.then_some(0),
        }
    }

    /// Appends `at_least` bytes, and beyond that at most one key or compressed value; or else the
    /// rest of the file. True once the file is complete.
    pub fn fill(&mut self, out: &mut Vec<u8>, at_least: usize) -> bool {
        let (start, goal) = (out.len(), walk::goal(out, at_least));
        match &self.phase {
            Phase::Header(metadata) => self.records.header(metadata, out),
            Phase::Keys => {}
            Phase::Finished => return true,
        }
        self.phase = Phase::Keys;
        let is_finished = self.walk.write(&mut self.records, out, goal);
        if is_finished {
            out.push(opcode::END);
        }
        self.checksum = self.checksum.map(|so_far| crc64(so_far, &out[start..]));
        if is_finished {
            out.extend_from_slice(&self.checksum.unwrap_or(0).to_le_bytes());
            self.phase = Phase::Finished;
        }
        is_finished
    }
}

struct Records {
    strings: StringWriter,
}

impl Records {
    fn header(&mut self, metadata: &Metadata, out: &mut Vec<u8>) {
        out.extend_from_slice(MAGIC);
        out.extend_from_slice(format!("{VERSION:04}").as_bytes());
        metadata.for_each_field(|name, value| {
            out.push(opcode::AUX);
            self.strings.write(Str::Bytes(name.as_bytes()), out);
            self.strings.write(Str::Bytes(value), out);
        });
    }
}

impl Layout for Records {
    fn begin_db(&mut self, db: &DbSnapshot, out: &mut Vec<u8>) {
        out.push(opcode::SELECT_DB);
        write::length(db.index().0 as usize, out);
        out.push(opcode::RESIZE_DB);
        write::length(db.key_count(), out);
        write::length(db.deadline_count(), out);
    }

    #[inline]
    fn begin_entry(&mut self, entry: &Entry, out: &mut Vec<u8>) -> Written {
        if let Some(deadline) = entry.deadline() {
            out.push(opcode::DEADLINE_MS);
            out.extend_from_slice(&deadline.0.to_le_bytes());
        }
        let string = match entry.value() {
            Value::String(string) => string,
            Value::Object(object) => match *object {},
        };
        out.push(TYPE_STRING);
        self.strings.write(Str::Bytes(entry.key()), out);
        self.strings.begin(string, out)
    }
}
