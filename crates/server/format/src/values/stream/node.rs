//! One node of a stream, as a listpack.
//!
//! It opens with its numbers of entries and of deleted entries, the field names that entries may
//! share, and a zero. An entry is its flags, its id as two differences from the node's, its values
//! or its own fields, and how many elements all that took.

use lastwrite_store::Str::{self, Bytes, Integer};
use lastwrite_store::stream::{Entries, MAX_NODE_BYTES, Node, StreamId};

use crate::packed::listpack::{self, Builder};
use crate::rdb::Cause;

const DELETED: i64 = 1;
const SHARES_NAMES: i64 = 2;
/// The flags and the two halves of the id.
const HEAD_LEN: usize = 3;

pub(super) fn pack(start: StreamId, node: &Node) -> Vec<u8> {
    let count = |count: usize| Integer(count as i64);
    let mut pack = Builder::new();
    pack.extend([node.entries().len(), 0, node.names().count()].map(count));
    pack.extend(node.names().map(Bytes).chain([count(0)]));
    for entry in node.entries() {
        let (fields, shares_names) = (entry.fields(), entry.shares_names());
        let len = if shares_names { fields.len() } else { 1 + 2 * fields.len() };
        pack.push(Integer(if shares_names { SHARES_NAMES } else { 0 }));
        pack.push(Integer(entry.id.ms.wrapping_sub(start.ms) as i64));
        pack.push(Integer(entry.id.seq.wrapping_sub(start.seq) as i64));
        if shares_names {
            pack.extend(fields.map(|(_, value)| Bytes(value)));
        } else {
            pack.push(count(fields.len()));
            pack.extend(fields.flat_map(|(name, value)| [Bytes(name), Bytes(value)]));
        }
        pack.push(count(HEAD_LEN + len));
    }
    pack.finish()
}

/// Adds the node's entries after those that are there.
pub(super) fn unpack(start: StreamId, bytes: &[u8], entries: &mut Entries) -> Result<(), Cause> {
    let elements = listpack::read(bytes)?;
    let added = add_entries(start, Elements(&elements), entries);
    added.ok_or(Cause::Damaged("a stream's node is malformed, or its ids are out of order"))
}

fn add_entries(start: StreamId, mut rest: Elements, entries: &mut Entries) -> Option<()> {
    let (counts, mut found) = ([rest.count()?, rest.count()?], [0, 0]);
    let name_count = rest.count()?;
    let names: Vec<_> = rest.take(name_count)?.iter().map(|name| name.to_bytes()).collect();
    rest.expect(0)?;
    while !rest.0.is_empty() {
        let (flags, id, own) = rest.entry(start, name_count)?;
        found[usize::from(flags & DELETED != 0)] += 1;
        if flags & DELETED != 0 {
            continue;
        }
        let own: Vec<_> = own.iter().map(|word| word.to_bytes()).collect();
        let words: Vec<&[u8]> = match flags & SHARES_NAMES {
            0 => own.iter().map(|word| &**word).collect(),
            _ => names.iter().zip(&own).flat_map(|(name, value)| [&**name, value]).collect(),
        };
        let size: usize = words.iter().map(|word| word.len()).sum();
        if id <= entries.history().last_id || words.is_empty() || size > MAX_NODE_BYTES {
            return None;
        }
        if found[0] == 1 {
            entries.open_node(id, names.iter().map(|name| &**name));
        }
        entries.push_to_open_node(id, words.into_iter());
    }
    (found == counts).then_some(())
}

struct Elements<'a>(&'a [Str<'a>]);

impl<'a> Elements<'a> {
    /// The flags, the id, and the values or fields.
    fn entry(&mut self, start: StreamId, names: usize) -> Option<(i64, StreamId, &'a [Str<'a>])> {
        let before = self.0.len();
        let flags = self.integer()?;
        let ms = start.ms.wrapping_add_signed(self.integer()?);
        let seq = start.seq.wrapping_add_signed(self.integer()?);
        let len = if flags & SHARES_NAMES == 0 { self.count()?.checked_mul(2)? } else { names };
        let words = self.take(len)?;
        self.expect(before - self.0.len())?;
        Some((flags, StreamId { ms, seq }, words))
    }

    fn take(&mut self, len: usize) -> Option<&'a [Str<'a>]> {
        self.0.split_off(..len)
    }

    fn integer(&mut self) -> Option<i64> {
        self.0.split_off_first()?.to_integer()
    }

    fn count(&mut self) -> Option<usize> {
        self.integer()?.try_into().ok()
    }

    fn expect(&mut self, count: usize) -> Option<()> {
        (self.count()? == count).then_some(())
    }
}
