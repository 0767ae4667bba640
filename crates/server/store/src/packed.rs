//! Byte strings end to end in one allocation: a small collection, or one chunk of a large one.
//!
//! Each item has its length before and after it, so the sequence reads from either end.

use std::fmt;
use std::ops::Range;

use crate::allocator::block;
use crate::{Compaction, Element, Relocate};

/// Stands, on the outer side of four bytes of length, for a length too great for one byte.
const WIDE: u8 = u8::MAX;
const WIDE_MARK_LEN: usize = 1 + size_of::<u32>();

/// A sequence of byte strings. Reaching an item takes a walk from the nearer end, and a clone
/// copies everything, so owners keep it small. Methods panic at an index beyond the end.
#[derive(Clone, Default, PartialEq)]
pub struct Packed {
    bytes: Vec<u8>,
    len: usize,
}

impl Packed {
    /// Makes them in one allocation.
    pub(crate) fn of<'a>(items: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let byte_len = items.clone().map(|item| framed_len(item.len())).sum();
        let mut packed = Self { bytes: Vec::with_capacity(block(byte_len)), len: 0 };
        packed.bytes.resize(byte_len, 0);
        items
            .inspect(|_| packed.len += 1)
            .fold(&mut packed.bytes[..], |out, item| frame(item, out));
        packed
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The bytes that the items and their lengths take.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.bytes.len()
    }

    /// The allocation that holds them.
    #[inline]
    pub fn footprint(&self) -> usize {
        block(self.bytes.len())
    }

    #[inline]
    pub fn iter(&self) -> Items<'_> {
        Items { bytes: &self.bytes, len: self.len }
    }

    /// The items two at a time.
    #[inline]
    pub fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut items = self.iter();
        std::iter::from_fn(move || items.next().zip(items.next()))
    }

    pub fn get(&self, index: usize) -> Option<&[u8]> {
        (index < self.len).then(|| self.range(index..index + 1).next())?
    }

    pub fn range(&self, range: Range<usize>) -> Items<'_> {
        Items { len: range.len(), bytes: &self.bytes[self.span(range)] }
    }

    #[inline]
    pub fn push(&mut self, item: &[u8]) {
        self.insert(self.len, item);
    }

    #[inline]
    pub fn insert(&mut self, index: usize, item: &[u8]) {
        self.splice(index..index, &[item]);
    }

    pub fn remove(&mut self, range: Range<usize>) {
        self.splice(range, &[]);
    }

    /// Puts `items` in the place of those in `range`.
    pub fn splice(&mut self, range: Range<usize>, items: &[&[u8]]) {
        let Range { start, end } = self.span(range.clone());
        let room: usize = items.iter().map(|item| framed_len(item.len())).sum();
        let (old_len, new_len) = (self.bytes.len(), self.bytes.len() - (end - start) + room);
        if new_len > self.bytes.capacity() {
            // The allocator's own steps are enough. Doubling would waste a third of the memory.
            self.bytes.reserve_exact(block(new_len) - old_len);
        }
        self.bytes.resize(old_len.max(new_len), 0);
        if start + room != end {
            self.bytes.copy_within(end..old_len, start + room);
            self.bytes.truncate(new_len);
        }
        items.iter().fold(&mut self.bytes[start..], |out, item| frame(item, out));
        self.len = self.len - range.len() + items.len();
        // `footprint` does not count spare room, so there must be little. An allocator may keep a
        // block that is only told to shrink.
        if block(new_len) < self.bytes.capacity() * 3 / 4 {
            let mut smaller = Vec::with_capacity(block(new_len));
            smaller.extend_from_slice(&self.bytes);
            self.bytes = smaller;
        }
    }

    /// Gives up the items from `index` on.
    pub fn split_off(&mut self, index: usize) -> Self {
        let bytes = self.bytes.split_off(self.span(index..index).start);
        self.bytes.shrink_to_fit();
        Self { bytes, len: std::mem::replace(&mut self.len, index) - index }
    }

    /// Undoes `split_off`.
    pub fn append(&mut self, other: &Self) {
        self.bytes.extend_from_slice(&other.bytes);
        self.len += other.len;
    }

    /// Where the items in `range` lie among the bytes.
    #[inline]
    fn span(&self, range: Range<usize>) -> Range<usize> {
        assert!(range.start <= range.end && range.end <= self.len, "the range is within the items");
        let start = self.iter().offset_of(range.start);
        let rest = Items { bytes: &self.bytes[start..], len: self.len - range.start };
        start..start + rest.offset_of(range.len())
    }
}

impl<T: AsRef<[u8]>> FromIterator<T> for Packed {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut packed = Self::default();
        items.into_iter().for_each(|item| packed.push(item.as_ref()));
        packed
    }
}

impl fmt::Debug for Packed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(Element::from)).finish()
    }
}

/// Whether there are at most `most` names, none longer than `longest`, and no two alike.
pub(crate) fn are_few_and_distinct<'a>(
    mut names: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    most: usize,
    longest: usize,
) -> bool {
    // Names that differ mostly do so at their ends, and that spares a call.
    let is_same = |a: &[u8], b: &[u8]| a.last() == b.last() && a == b;
    if names.len() > most {
        return false;
    }
    while let Some(name) = names.next() {
        if name.len() > longest || names.clone().any(|other| is_same(name, other)) {
            return false;
        }
    }
    true
}

#[inline]
fn mark_len(len: usize) -> usize {
    if len < WIDE.into() { 1 } else { WIDE_MARK_LEN }
}

#[inline]
fn framed_len(len: usize) -> usize {
    len + 2 * mark_len(len)
}

/// Writes an item at the start of `out`, and gives the rest.
#[inline]
fn frame<'a>(item: &[u8], out: &'a mut [u8]) -> &'a mut [u8] {
    let (framed, rest) = out.split_at_mut(framed_len(item.len()));
    let (start, last) = (mark_len(item.len()), framed.len() - 1);
    let outer = item.len().min(WIDE.into()) as u8;
    (framed[0], framed[last]) = (outer, outer);
    if outer == WIDE {
        let len = u32::try_from(item.len()).expect("no argument is that long").to_le_bytes();
        framed[1..start].copy_from_slice(&len);
        framed[start + item.len()..last].copy_from_slice(&len);
    }
    framed[start..start + item.len()].copy_from_slice(item);
    rest
}

/// Some neighbouring items of a `Packed`.
#[derive(Clone, Default)]
pub struct Items<'a> {
    bytes: &'a [u8],
    len: usize,
}

impl Items<'_> {
    /// How many bytes the first `count` items take.
    #[inline]
    fn offset_of(mut self, count: usize) -> usize {
        let (total, after) = (self.bytes.len(), self.len - count);
        if count <= after {
            self.by_ref().take(count).for_each(drop);
            total - self.bytes.len()
        } else {
            self.by_ref().rev().take(after).for_each(drop);
            self.bytes.len()
        }
    }
}

impl<'a> Iterator for Items<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let len = match self.bytes.split_first()? {
            (&WIDE, rest) => u32::from_le_bytes(*rest.first_chunk()?) as usize,
            (&len, _) => len.into(),
        };
        let (framed, rest) = self.bytes.split_at(framed_len(len));
        (self.bytes, self.len) = (rest, self.len - 1);
        Some(&framed[mark_len(len)..][..len])
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl<'a> DoubleEndedIterator for Items<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<&'a [u8]> {
        let len = match self.bytes.split_last()? {
            (&WIDE, rest) => u32::from_le_bytes(*rest.last_chunk()?) as usize,
            (&len, _) => len.into(),
        };
        let (rest, framed) = self.bytes.split_at(self.bytes.len() - framed_len(len));
        (self.bytes, self.len) = (rest, self.len - 1);
        Some(&framed[mark_len(len)..][..len])
    }
}

impl ExactSizeIterator for Items<'_> {}

impl Relocate for Packed {
    fn relocate(&mut self, round: &mut Compaction) {
        self.bytes.relocate(round);
    }
}
