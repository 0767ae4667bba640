//! A replication stream or an AOF, cut into the units in which a server logs a write.

use lastwrite_resp::Args;
use lastwrite_wire::{Commands, is};

use super::effects::hash;

/// A log has these besides writes.
const NO_WRITES: [&str; 7] = ["ping", "select", "publish", "spublish", "replconf", "multi", "exec"];

/// One command or transaction, which may write nothing.
#[derive(Default)]
pub(super) struct Unit {
    pub(super) start: u64,
    pub(super) end: u64,
    pub(super) print: Print,
    /// A server logs such a unit of its own accord too, when a key expires or is evicted.
    pub(super) is_deletion: bool,
}

/// What the writes of a request or a unit are recognised by.
#[derive(Default)]
pub(super) struct Print {
    /// It is 0 without any write.
    pub(super) digest: u64,
    pub(super) words: Vec<u32>,
}

#[derive(Default)]
pub(super) struct Units {
    commands: Commands,
    unit: Unit,
    is_in_transaction: bool,
    /// The next byte is expected at this offset.
    expected: u64,
}

impl Print {
    /// The words begin at `first`, though the digest covers all of them.
    pub(super) fn add(&mut self, args: Args<'_>, first: usize) {
        let name = args.at(0).iter().map(|byte| u64::from(byte.to_ascii_lowercase()));
        self.digest = name.fold(self.digest, mix);
        for (index, word) in args.iter().map(hash).enumerate().skip(1) {
            self.digest = mix(self.digest, word);
            self.words.extend((first <= index).then_some(word as u32));
        }
    }

    pub(super) fn clear(&mut self) {
        self.digest = 0;
        self.words.clear();
    }
}

impl Unit {
    /// Its words must be sorted.
    pub(super) fn has(&self, word: u32) -> bool {
        self.print.words.binary_search(&word).is_ok()
    }
}

fn mix(digest: u64, word: u64) -> u64 {
    (digest.rotate_left(23) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl Units {
    /// Bytes that do not follow the last ones begin at a command.
    pub(super) fn feed(&mut self, offset: u64, bytes: &[u8], mut take: impl FnMut(&mut Unit)) {
        if offset != self.expected {
            let unit = Unit { start: offset, end: offset, ..Unit::default() };
            *self = Self { unit, ..Self::default() };
        }
        self.expected = offset + bytes.len() as u64;
        let Self { commands, unit, is_in_transaction, .. } = self;
        commands.feed(bytes, |args, bytes| {
            unit.end += bytes.len() as u64;
            *is_in_transaction =
                (*is_in_transaction || is(args, &["multi"])) && !is(args, &["exec"]);
            let is_annotation = bytes.starts_with(b"#") || args.is_empty();
            if !is_annotation && !NO_WRITES.iter().any(|name| is(args, &[name])) {
                let deletes = ["del", "unlink", "hdel"].iter().any(|name| is(args, &[name]));
                unit.is_deletion = deletes && (unit.is_deletion || unit.print.digest == 0);
                unit.print.add(args, 1);
            }
            if !*is_in_transaction {
                take(unit);
                unit.start = unit.end;
                unit.print.clear();
            }
        });
    }
}
