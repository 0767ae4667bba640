//! Turns a snapshot into the commands that would rebuild it, a step at a time.

use lastwrite_resp::{Protocol, Reply, encode_command};
use lastwrite_store::{DbSnapshot, Entry, Snapshot, Value};

use crate::walk::{self, Layout, Walk, Written};

/// Writes the base of an AOF under `aof-use-rdb-preamble no`.
pub struct PlainEncoder(Walk);

impl PlainEncoder {
    pub fn new(snapshot: Snapshot) -> Self {
        Self(Walk::new(snapshot))
    }

    /// Appends `at_least` bytes, and beyond that at most one key's commands; or else the rest of
    /// the file. True once the file is complete.
    pub fn fill(&mut self, out: &mut Vec<u8>, at_least: usize) -> bool {
        let goal = walk::goal(out, at_least);
        self.0.write(&mut Commands, out, goal)
    }
}

struct Commands;

impl Layout for Commands {
    fn begin_db(&mut self, db: &DbSnapshot, out: &mut Vec<u8>) {
        encode_command(out, &[b"SELECT", itoa::Buffer::new().format(db.index().0).as_bytes()]);
    }

    fn begin_entry(&mut self, entry: &Entry, out: &mut Vec<u8>) -> Written {
        let string = match entry.value() {
            Value::String(string) => string,
            Value::Object(object) => match *object {},
        };
        let mut command = Reply::new(out, Protocol::Resp2);
        command.array(3);
        command.bulk("SET");
        command.bulk(entry.key());
        out.push(b'$');
        out.extend_from_slice(itoa::Buffer::new().format(string.len()).as_bytes());
        out.extend_from_slice(b"\r\n");
        Written::Head
    }

    fn end_entry(&mut self, entry: &Entry, out: &mut Vec<u8>) {
        out.extend_from_slice(b"\r\n");
        if let Some(deadline) = entry.deadline() {
            let mut millis = itoa::Buffer::new();
            encode_command(out, &[b"PEXPIREAT", entry.key(), millis.format(deadline.0).as_bytes()]);
        }
    }
}
