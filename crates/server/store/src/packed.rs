//! Byte strings end to end in one allocation: a small collection, or one chunk of a large one.
//!
//! The number of items comes first. Each item has its length before it and, in a sequence that is
//! `TWO_WAY`, after it as well.

use std::fmt;
use std::mem;
use std::ops::Range;

use crate::allocator::block;
use crate::{Compaction, Element, Relocate};

/// Stands, on the outer side of four bytes of length, for a length too great for one byte.
const WIDE: u8 = u8::MAX;
const WIDE_MARK_LEN: usize = 1 + size_of::<u32>();

const COUNT_LEN: usize = size_of::<u32>();

/// A sequence of byte strings. Reaching an item takes a walk, and a clone copies everything, so
/// owners keep it small. Methods panic at an index beyond the end.
///
/// It keeps no spare room, since the allocator's own steps are enough. When empty it has no bytes.
#[derive(Clone, Default, PartialEq)]
pub struct Packed<const TWO_WAY: bool = true>(Box<[u8]>);

/// It saves a byte for each item, and reads only from the front.
pub(crate) type OneWay = Packed<false>;

impl<const TWO_WAY: bool> Packed<TWO_WAY> {
    /// Makes them in one allocation.
    pub(crate) fn of<'a>(items: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let sizes = items.clone().map(|item| framed_len::<TWO_WAY>(item.len()));
        let (count, byte_len) = sizes.fold((0, 0), |(count, sum), len| (count + 1, sum + len));
        let mut bytes = vec![0; COUNT_LEN + byte_len];
        items.fold(&mut bytes[COUNT_LEN..], |out, item| frame::<TWO_WAY>(item, out));
        Self::counting(count, bytes)
    }

    #[inline]
    fn counting(count: usize, mut bytes: Vec<u8>) -> Self {
        if count == 0 {
            return Self::default();
        }
        let count = u32::try_from(count).expect("owners keep it small");
        bytes[..COUNT_LEN].copy_from_slice(&count.to_le_bytes());
        Self(bytes.into_boxed_slice())
    }

    #[inline]
    fn framed(&self) -> &[u8] {
        self.0.get(COUNT_LEN..).unwrap_or_default()
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.first_chunk().map_or(0, |count| u32::from_le_bytes(*count) as usize)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The bytes that the items and their lengths take.
    #[inline]
    pub fn byte_len(&self) -> usize {
        self.framed().len()
    }

    /// The allocation that holds them.
    #[inline]
    pub fn footprint(&self) -> usize {
        block(self.0.len())
    }

    #[inline]
    pub fn iter(&self) -> Items<'_, TWO_WAY> {
        Items { bytes: self.framed(), len: self.len() }
    }

    /// The items two at a time.
    #[inline]
    pub fn pairs(&self) -> impl Iterator<Item = (&[u8], &[u8])> {
        let mut items = self.iter();
        std::iter::from_fn(move || items.next().zip(items.next()))
    }

    pub fn get(&self, index: usize) -> Option<&[u8]> {
        (index < self.len()).then(|| self.range(index..index + 1).next())?
    }

    pub fn range(&self, range: Range<usize>) -> Items<'_, TWO_WAY> {
        Items { len: range.len(), bytes: &self.framed()[self.span(range)] }
    }

    #[inline]
    pub fn push(&mut self, item: &[u8]) {
        self.insert(self.len(), item);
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
        let room: usize = items.iter().map(|item| framed_len::<TWO_WAY>(item.len())).sum();
        let count = self.len() - range.len() + items.len();
        self.replace(self.span(range), room, count, |out| {
            items.iter().fold(out, |out, item| frame::<TWO_WAY>(item, out));
        });
    }

    /// Gives up the items from `index` on.
    pub fn split_off(&mut self, index: usize) -> Self {
        let upper = Self::of(self.range(index..self.len()));
        self.remove(index..self.len());
        upper
    }

    /// Undoes `split_off`.
    pub fn append(&mut self, other: &Self) {
        let (end, more) = (self.byte_len(), other.framed());
        self.replace(end..end, more.len(), self.len() + other.len(), |out| {
            out.copy_from_slice(more)
        });
    }

    /// Has `fill` write `room` bytes in the place of `span`, which leaves `count` items.
    #[inline]
    fn replace(
        &mut self,
        span: Range<usize>,
        room: usize,
        count: usize,
        fill: impl FnOnce(&mut [u8]),
    ) {
        let (start, end) = (COUNT_LEN + span.start, COUNT_LEN + span.end);
        let old_len = COUNT_LEN + self.byte_len();
        let (new_len, mut bytes) = (old_len - span.len() + room, Vec::from(mem::take(&mut self.0)));
        bytes.reserve_exact(new_len.saturating_sub(bytes.len()));
        bytes.resize(old_len.max(new_len), 0);
        if start + room != end {
            bytes.copy_within(end..old_len, start + room);
            bytes.truncate(new_len);
        }
        fill(&mut bytes[start..start + room]);
        // An allocator may keep a block that is only told to shrink, which `footprint` would miss.
        if block(new_len) < block(old_len) {
            bytes = bytes.clone();
        }
        *self = Self::counting(count, bytes);
    }

    /// Where the items in `range` lie among the bytes.
    #[inline]
    fn span(&self, range: Range<usize>) -> Range<usize> {
        assert!(
            range.start <= range.end && range.end <= self.len(),
            "the range is within the items"
        );
        let start = self.iter().offset_of(range.start);
        let rest =
            Items::<TWO_WAY> { bytes: &self.framed()[start..], len: self.len() - range.start };
        start..start + rest.offset_of(range.len())
    }
}

impl<T: AsRef<[u8]>, const TWO_WAY: bool> FromIterator<T> for Packed<TWO_WAY> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut packed = Self::default();
        items.into_iter().for_each(|item| packed.push(item.as_ref()));
        packed
    }
}

impl<const TWO_WAY: bool> fmt::Debug for Packed<TWO_WAY> {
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
fn framed_len<const TWO_WAY: bool>(len: usize) -> usize {
    len + (1 + usize::from(TWO_WAY)) * mark_len(len)
}

/// Writes an item at the start of `out`, and gives the rest.
#[inline]
fn frame<'a, const TWO_WAY: bool>(item: &[u8], out: &'a mut [u8]) -> &'a mut [u8] {
    let (framed, rest) = out.split_at_mut(framed_len::<TWO_WAY>(item.len()));
    let (front, after) = framed.split_at_mut(mark_len(item.len()));
    let (middle, back) = after.split_at_mut(item.len());
    middle.copy_from_slice(item);
    front[0] = item.len().min(WIDE.into()) as u8;
    if let [WIDE, wide @ ..] = front {
        let len = u32::try_from(item.len()).expect("no argument is that long");
        wide.copy_from_slice(&len.to_le_bytes());
    }
    if let [wide @ .., outer] = back {
        *outer = front[0];
        if *outer == WIDE {
            wide.copy_from_slice(&front[1..]);
        }
    }
    rest
}

/// Some neighbouring items of a `Packed`.
#[derive(Clone, Default)]
pub struct Items<'a, const TWO_WAY: bool = true> {
    bytes: &'a [u8],
    len: usize,
}

impl<const TWO_WAY: bool> Items<'_, TWO_WAY> {
    /// How many bytes the first `count` items take.
    #[inline]
    fn offset_of(mut self, count: usize) -> usize {
        let (total, after) = (self.bytes.len(), self.len - count);
        if after == 0 {
            total
        } else if count <= after || !TWO_WAY {
            self.by_ref().take(count).for_each(drop);
            total - self.bytes.len()
        } else {
            let mut two_way = Items::<true> { bytes: self.bytes, len: self.len };
            two_way.by_ref().rev().take(after).for_each(drop);
            two_way.bytes.len()
        }
    }
}

impl<'a, const TWO_WAY: bool> Iterator for Items<'a, TWO_WAY> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let len = match self.bytes.split_first()? {
            (&WIDE, rest) => u32::from_le_bytes(*rest.first_chunk()?) as usize,
            (&len, _) => len.into(),
        };
        let (framed, rest) = self.bytes.split_at(framed_len::<TWO_WAY>(len));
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
        let (rest, framed) = self.bytes.split_at(self.bytes.len() - framed_len::<true>(len));
        (self.bytes, self.len) = (rest, self.len - 1);
        Some(&framed[mark_len(len)..][..len])
    }
}

impl<const TWO_WAY: bool> ExactSizeIterator for Items<'_, TWO_WAY> {}

impl<const TWO_WAY: bool> Relocate for Packed<TWO_WAY> {
    fn relocate(&mut self, round: &mut Compaction) {
        self.0.relocate(round);
    }
}
