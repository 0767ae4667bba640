//! Positions in a list or a sorted set. A negative one counts from the back.

use std::ops::Range;

use lastwrite_store::End;

use crate::{Error, integer};

/// The index that a position names in a sequence of `len`, if any.
pub(super) fn index(position: i64, len: usize) -> Option<usize> {
    usize::try_from(from_front(position, len)).ok().filter(|&index| index < len)
}

/// Two positions, both included.
#[derive(Clone, Copy)]
pub(super) struct Span {
    first: i64,
    last: i64,
}

impl Span {
    #[inline]
    pub(super) fn parse(first: &[u8], last: &[u8]) -> Result<Self, Error> {
        Ok(Self { first: integer(first)?, last: integer(last)? })
    }

    /// The part that lies within a sequence of `len`.
    #[inline]
    pub(super) fn within(self, len: usize) -> Range<usize> {
        let clamp = |index: i64| index.clamp(0, len as i64) as usize;
        let end = clamp(from_front(self.last, len).saturating_add(1));
        clamp(from_front(self.first, len)).min(end)..end
    }
}

/// At most `count` of the indices, after leaving out some `from` one end.
pub(super) fn narrow(
    indices: Range<usize>,
    from: End,
    skipped: usize,
    count: usize,
) -> Range<usize> {
    let skipped = skipped.min(indices.len());
    let count = count.min(indices.len() - skipped);
    let start =
        if from == End::Front { indices.start + skipped } else { indices.end - skipped - count };
    start..start + count
}

#[inline]
fn from_front(position: i64, len: usize) -> i64 {
    if position < 0 { position + len as i64 } else { position }
}
