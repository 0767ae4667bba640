//! Turns a snapshot into the commands that would rebuild it, a step at a time.

use lastwrite_base::UnixMillis;
use lastwrite_store::Str::{self, Bytes, Integer};
use lastwrite_store::stream::StreamId;
use lastwrite_store::{Object, Snapshot, Value};

use super::annotation;
use crate::checksum::Checksum;
use crate::sink::{Sink, StepEncoder};
use crate::values;

/// Redis uses this limit, which keeps each command cheap to parse however large its key.
const ITEMS_PER_COMMAND: usize = 64;

#[derive(Clone, Copy, Default)]
pub struct PlainOptions {
    /// The file starts with this time in a `#TS` line, as `aof-timestamp-enabled` asks.
    pub time: Option<UnixMillis>,
    /// As in Redis, the pending entries that have left their stream are lost.
    pub drops_deleted_pending: bool,
}

/// Returns whether `drops_deleted_pending` would lose anything.
pub fn has_deleted_pending(snapshot: Snapshot) -> bool {
    snapshot.into_iter().flatten().any(|batch| {
        batch.iter().any(|entry| match entry.value() {
            Value::Object(Object::Stream(stream)) => stream.groups().any(|(_, group)| {
                group.pending_from(StreamId::ZERO).any(|(id, _)| stream.entries.get(id).is_none())
            }),
            _ => false,
        })
    })
}

/// Writes the base of an AOF under `aof-use-rdb-preamble no`.
pub struct PlainEncoder(StepEncoder);

impl PlainEncoder {
    pub fn new(snapshot: Snapshot) -> Self {
        Self::with(snapshot, PlainOptions::default())
    }

    pub fn with(snapshot: Snapshot, options: PlainOptions) -> Self {
        Self(StepEncoder::of(move |sink| encode(snapshot, Commands(sink, options))))
    }

    /// Makes the whole file one batch, as `aof-checksums` asks.
    pub fn with_checksum(mut self) -> Self {
        self.0.checksum = Some(Checksum::new());
        self
    }

    /// Counts the whole keys that it has written.
    pub fn keys(&self) -> u64 {
        self.0.keys
    }

    /// Appends `at_least` bytes or a few more, or else the rest of the file. Returns true once the
    /// file is complete.
    pub fn fill(&mut self, out: &mut Vec<u8>, at_least: usize) -> bool {
        self.0.fill(out, at_least, |sum| {
            sum.map_or(Vec::new(), |sum| annotation::batch_of(sum, None))
        })
    }
}

async fn encode(snapshot: Snapshot, mut out: Commands) -> Sink {
    if let Some(time) = out.options().time {
        out.0.put(format!("#TS:{}\r\n", time.0.div_euclid(1000)).as_bytes());
    }
    for code in snapshot.libraries().iter() {
        out.command(&[Bytes(b"FUNCTION"), Bytes(b"LOAD"), Bytes(code)]).await;
    }
    for db in snapshot {
        out.command(&[Bytes(b"SELECT"), Integer(db.index().0.into())]).await;
        for batch in db {
            for entry in batch.iter() {
                let key = entry.key();
                values::write_commands(key, entry.value(), &mut out).await;
                if let Some(deadline) = entry.deadline() {
                    out.command(&[Bytes(b"PEXPIREAT"), Bytes(key), Integer(deadline.0)]).await;
                }
                out.0.count_key();
            }
        }
    }
    out.0
}

/// Writes commands in RESP. A step can end inside any argument.
pub(crate) struct Commands(Sink, PlainOptions);

impl Commands {
    pub(crate) fn options(&self) -> PlainOptions {
        self.1
    }

    pub(crate) async fn command(&mut self, args: &[Str<'_>]) {
        self.begin(args.len());
        for &arg in args {
            self.argument(arg).await;
        }
    }

    /// Starts a command, whose `count` arguments must follow.
    pub(crate) fn begin(&mut self, count: usize) {
        self.header(b"*", count);
    }

    pub(crate) async fn argument(&mut self, arg: Str<'_>) {
        self.header(b"$", arg.len());
        self.0.put_string(arg).await;
        self.0.put(b"\r\n");
    }

    /// This precedes each of a key's `len` items, which are `width` arguments each. It starts
    /// `name key` anew whenever the last command is full.
    pub(crate) async fn before_item(&mut self, batch: Batch<'_>, index: usize) {
        if index.is_multiple_of(ITEMS_PER_COMMAND) {
            self.begin(2 + batch.width * ITEMS_PER_COMMAND.min(batch.len - index));
            self.argument(Bytes(batch.name.as_bytes())).await;
            self.argument(Bytes(batch.key)).await;
        }
    }

    /// Writes a value that no ordinary command can rebuild. Its payload is made in one step.
    pub(crate) async fn restore(&mut self, key: &[u8], value: Value<'_>) {
        let payload = crate::dump(value, true);
        self.command(&[Bytes(b"RESTORE"), Bytes(key), Integer(0), Bytes(&payload)]).await;
    }

    fn header(&mut self, marker: &[u8], number: usize) {
        self.0.put(marker);
        self.0.put(itoa::Buffer::new().format(number).as_bytes());
        self.0.put(b"\r\n");
    }
}

/// The items of one key, to be added by as many commands as it takes.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    pub(crate) name: &'static str,
    pub(crate) key: &'a [u8],
    pub(crate) len: usize,
    pub(crate) width: usize,
}
