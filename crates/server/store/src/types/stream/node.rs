//! A run of a stream's entries, which share the field names of the first.
//!
//! A node ends where Redis would end its listpack, because `XTRIM ~` drops whole nodes and clients
//! can see that. So it keeps count of the bytes that the listpack would take.

use std::iter;
use std::ops::RangeInclusive;

use super::StreamId;
use crate::allocator::block;
use crate::redis_memory::{EMPTY_LISTPACK, listpack_integer, listpack_item};
use crate::{Compaction, Packing, Relocate};

/// The most bytes of names and values in a node, and so in one entry.
pub const MAX_NODE_BYTES: usize = 1 << 30;

/// An entry's field names and values in turn, or only its names.
pub trait Words<'a>: ExactSizeIterator<Item = &'a [u8]> + Clone {}
impl<'a, T: ExactSizeIterator<Item = &'a [u8]> + Clone> Words<'a> for T {}

#[derive(Clone, Debug)]
pub struct Node {
    /// The first entry's names, then the entries. A deleted entry's bytes stay, as in Redis.
    bytes: Vec<u8>,
    /// Of the entries that are left.
    slots: Vec<Slot>,
    /// The ids of the first and the last entry added, deleted or not.
    span: RangeInclusive<StreamId>,
    deleted: usize,
    /// The listpack's length, but for the two counts at its start.
    listpack_len: usize,
}

#[derive(Clone, Copy, Debug)]
struct Slot {
    id: StreamId,
    start: usize,
}

/// One entry of a stream.
#[derive(Clone, Copy, Debug)]
pub struct StreamEntry<'a> {
    pub id: StreamId,
    node: &'a [u8],
    start: usize,
}

/// Stands where an entry's number of fields would, if its names are the node's.
const SAME_NAMES: usize = 0;

impl Node {
    pub(super) fn new<'a>(id: StreamId, names: impl Words<'a>) -> Self {
        let (count, mut bytes) = (names.len(), Vec::new());
        write_number(count, &mut bytes);
        names.clone().for_each(|name| write_word(name, &mut bytes));
        let listpack_len =
            EMPTY_LISTPACK + counts_len([count, 0]) + names.map(listpack_item).sum::<usize>();
        Self { bytes, slots: Vec::new(), span: id..=id, deleted: 0, listpack_len }
    }

    /// The field names that entries may share.
    pub fn names(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..];
        let count = read_number(&mut rest);
        iter::repeat_with(move || read_word(&mut rest)).take(count)
    }

    pub fn entries(&self) -> impl DoubleEndedIterator<Item = StreamEntry<'_>> + ExactSizeIterator {
        self.within(StreamId::ZERO..=StreamId::MAX)
    }

    pub(super) fn within(
        &self,
        ids: RangeInclusive<StreamId>,
    ) -> impl DoubleEndedIterator<Item = StreamEntry<'_>> + ExactSizeIterator {
        let slots = &self.slots[self.count_below(*ids.start())..];
        let slots = &slots[..slots.partition_point(|slot| slot.id <= *ids.end())];
        slots.iter().map(|&Slot { id, start }| StreamEntry { id, node: &self.bytes, start })
    }

    pub(super) fn len(&self) -> usize {
        self.slots.len()
    }

    pub(super) fn count_below(&self, id: StreamId) -> usize {
        self.slots.partition_point(|slot| slot.id < id)
    }

    pub(super) fn last_added(&self) -> StreamId {
        *self.span.end()
    }

    pub(super) fn footprint(&self) -> usize {
        block(size_of::<(u64, Self)>())
            + block(self.bytes.len())
            + block(size_of_val(&self.slots[..]))
    }

    pub(super) fn listpack_len(&self) -> usize {
        self.listpack_len
    }

    pub(super) fn has_room<'a>(&self, words: impl Words<'a>, packing: &Packing) -> bool {
        let limit =
            |directive| if directive == 0 { MAX_NODE_BYTES } else { MAX_NODE_BYTES.min(directive) };
        let taken = self.listpack_len + counts_len([self.len(), self.deleted]);
        taken + words.map(<[u8]>::len).sum::<usize>() < limit(packing.stream_node_max_bytes)
            && self.len() + self.deleted < limit(packing.stream_node_max_entries)
    }

    pub(super) fn push<'a>(&mut self, id: StreamId, words: impl Words<'a>) {
        let (first, count) = (*self.span.start(), words.len() / 2);
        let has_same_names = self.names().eq(words.clone().step_by(2));
        self.slots.push(Slot { id, start: self.bytes.len() });
        self.span = first..=id;
        write_number(if has_same_names { SAME_NAMES } else { count }, &mut self.bytes);
        let shared = usize::from(has_same_names);
        for word in words.skip(shared).step_by(1 + shared) {
            write_word(word, &mut self.bytes);
            self.listpack_len += listpack_item(word);
        }
        // The flags, the id as two differences, and the numbers that let a reader step over it.
        self.listpack_len += listpack_integer(id.ms.wrapping_sub(first.ms) as i64)
            + listpack_integer(id.seq.wrapping_sub(first.seq) as i64)
            + match has_same_names {
                true => counts_len([0, count + 3]),
                false => counts_len([0, count, 2 * count + 4]),
            };
    }

    /// Gives back the room kept for more entries.
    pub(super) fn close(&mut self) {
        self.bytes.shrink_to_fit();
        self.slots.shrink_to_fit();
    }

    /// Deletes `count` entries, from the one at `position`.
    pub(super) fn delete(&mut self, position: usize, count: usize) {
        self.slots.drain(position..position + count);
        self.deleted += count;
    }
}

impl<'a> StreamEntry<'a> {
    /// Whether its field names are those of its node.
    pub fn shares_names(self) -> bool {
        read_number(&mut &self.node[self.start..]) == SAME_NAMES
    }

    /// Each name with its value, in the order given. A name may come up twice.
    pub fn fields(self) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone {
        let (mut own, mut shared) = (&self.node[self.start..], None);
        let count = match read_number(&mut own) {
            SAME_NAMES => read_number(shared.insert(self.node)),
            count => count,
        };
        (0..count).map(move |_| {
            let name = read_word(shared.as_mut().unwrap_or(&mut own));
            (name, read_word(&mut own))
        })
    }
}

fn write_word(word: &[u8], out: &mut Vec<u8>) {
    write_number(word.len(), out);
    out.extend_from_slice(word);
}

fn read_word<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    let len = read_number(bytes);
    let (word, rest) = bytes.split_at(len);
    *bytes = rest;
    word
}

/// Seven bits to a byte, the lowest first. The top bit says that more follow.
fn write_number(mut number: usize, out: &mut Vec<u8>) {
    while number >= 0x80 {
        out.push(number as u8 | 0x80);
        number >>= 7;
    }
    out.push(number as u8);
}

fn read_number(bytes: &mut &[u8]) -> usize {
    let (digits, rest) = bytes.split_at(1 + bytes.iter().take_while(|&&byte| byte >= 0x80).count());
    *bytes = rest;
    digits.iter().rfold(0, |number, byte| number << 7 | usize::from(byte & 0x7f))
}

fn counts_len<const N: usize>(counts: [usize; N]) -> usize {
    counts.into_iter().map(|count| listpack_integer(count as i64)).sum()
}

impl Relocate for Slot {}

impl Relocate for Node {
    fn relocate(&mut self, round: &mut Compaction) {
        self.bytes.relocate(round);
        self.slots.relocate(round);
    }
}
