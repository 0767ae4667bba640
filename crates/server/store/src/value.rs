//! Values, as borrowed views of however they are stored.

use std::borrow::Cow;
use std::ops::Range;

use lastwrite_resp::parse_i64;
use triomphe::Arc;

use crate::allocator::block;
use crate::{Compaction, Object, Relocate};

/// The most that one write copies of a string that a snapshot shares.
const PIECE_LEN: usize = 64 * 1024;

/// What a key holds.
#[derive(Clone, Copy, Debug)]
pub enum Value<'a> {
    String(Str<'a>),
    Object(&'a Object),
}

impl Value<'_> {
    /// The name that `TYPE` gives.
    pub fn type_name(self) -> &'static str {
        match self {
            Self::String(_) => "string",
            Self::Object(object) => object.type_name(),
        }
    }
}

/// A string, kept as an integer if it spells one.
impl<'a> From<&'a [u8]> for Value<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self::String(parse_i64(bytes).map_or(Str::Bytes(bytes), Str::Integer))
    }
}

impl From<i64> for Value<'_> {
    #[inline]
    fn from(integer: i64) -> Self {
        Self::String(Str::Integer(integer))
    }
}

/// A string value.
#[derive(Clone, Copy, Debug)]
pub enum Str<'a> {
    /// Stands for its decimal text.
    Integer(i64),
    Bytes(&'a [u8]),
    Long(&'a LongString),
}

impl<'a> Str<'a> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Integer(integer) => itoa::Buffer::new().format(integer).len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Long(long) => long.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// The integer that the string spells, if any.
    #[inline]
    pub fn to_integer(self) -> Option<i64> {
        match self {
            Self::Integer(integer) => Some(integer),
            Self::Bytes(bytes) => parse_i64(bytes),
            Self::Long(_) => None,
        }
    }

    /// The bytes in one piece, which may take a copy.
    pub fn to_bytes(self) -> Cow<'a, [u8]> {
        if let Self::Bytes(bytes) = self {
            return Cow::Borrowed(bytes);
        }
        let mut bytes = Vec::with_capacity(self.len());
        self.for_each_piece(|piece| bytes.extend_from_slice(piece));
        Cow::Owned(bytes)
    }

    /// Visits the bytes in order, without copying them.
    #[inline]
    pub fn for_each_piece(self, mut visit: impl FnMut(&[u8])) {
        match self {
            Self::Integer(integer) => visit(itoa::Buffer::new().format(integer).as_bytes()),
            Self::Bytes(bytes) => visit(bytes),
            Self::Long(long) => long.pieces.iter().for_each(|piece| visit(piece)),
        }
    }

    /// The bytes in `range`, which must lie within the string, a piece at a time.
    pub(crate) fn slices(self, range: Range<usize>) -> impl Iterator<Item = Cow<'a, [u8]>> {
        pieces_of(range).map(move |(piece, within)| match self {
            Self::Integer(_) => self.to_bytes()[within].to_vec().into(),
            Self::Bytes(bytes) => bytes[piece * PIECE_LEN..][within].into(),
            Self::Long(long) => long.pieces[piece][within].into(),
        })
    }

    /// Appends the bytes in `range`, which must lie within the string.
    pub fn copy_range(self, range: Range<usize>, out: &mut Vec<u8>) {
        let Self::Long(long) = self else {
            return out.extend_from_slice(&self.to_bytes()[range]);
        };
        for (piece, within) in pieces_of(range) {
            out.extend_from_slice(&long.pieces[piece][within]);
        }
    }
}

/// A string too long to keep beside its key. Clones share their pieces until they write to them.
#[derive(Clone, Debug, Default)]
pub struct LongString {
    /// All but the last are full.
    pieces: Vec<Arc<Vec<u8>>>,
}

impl LongString {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        Self { pieces: bytes.chunks(PIECE_LEN).map(|piece| Arc::new(piece.to_vec())).collect() }
    }

    pub(crate) fn len(&self) -> usize {
        self.pieces.last().map_or(0, |last| (self.pieces.len() - 1) * PIECE_LEN + last.len())
    }

    pub(crate) fn footprint(&self) -> usize {
        /// A piece's pointer, reference count and vector.
        const PER_PIECE: usize = 40;
        let rest = self.len() % PIECE_LEN;
        self.len() - rest + block(rest) + self.pieces.len() * PER_PIECE
    }

    /// Overwrites from `offset`, first growing with zeros as far as needed.
    pub(crate) fn write_at(&mut self, offset: usize, mut bytes: &[u8]) {
        let end = offset + bytes.len();
        // A write far past the end takes no memory for the gap.
        let mut zeros = None;
        for (piece, within) in pieces_of(self.len()..end) {
            if within.len() == PIECE_LEN {
                self.pieces.push(zeros.get_or_insert_with(|| Arc::new(vec![0; PIECE_LEN])).clone());
                continue;
            }
            self.pieces.resize_with(piece + 1, Arc::default);
            let piece = Arc::make_mut(&mut self.pieces[piece]);
            // Doubling would take room that `footprint` does not count.
            piece.reserve_exact(block(within.end) - piece.len());
            piece.resize(within.end, 0);
        }
        for (piece, within) in pieces_of(offset..end) {
            let (head, rest) = bytes.split_at(within.len());
            Arc::make_mut(&mut self.pieces[piece])[within].copy_from_slice(head);
            bytes = rest;
        }
    }
}

/// The pieces that a range of a long string touches, each with its part of the range.
fn pieces_of(range: Range<usize>) -> impl Iterator<Item = (usize, Range<usize>)> {
    let pieces = range.start / PIECE_LEN..range.end.div_ceil(PIECE_LEN);
    pieces
        .map(move |piece| {
            let base = piece * PIECE_LEN;
            (piece, range.start.saturating_sub(base)..PIECE_LEN.min(range.end - base))
        })
        .filter(|(_, within)| !within.is_empty())
}

impl Relocate for LongString {
    fn relocate(&mut self, round: &mut Compaction) {
        // A full piece has pages to itself.
        self.pieces.last_mut().into_iter().for_each(|piece| piece.relocate(round));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_to_a_shared_string_copies_one_piece() {
        let original = LongString::new(&vec![b'a'; 10 * PIECE_LEN]);
        let mut edited = original.clone();
        edited.write_at(3 * PIECE_LEN + 1, b"b");
        assert_eq!(edited.pieces.iter().filter(|piece| piece.is_unique()).count(), 1);
        assert!(!Str::Long(&original).to_bytes().contains(&b'b'));
    }

    #[test]
    fn a_gap_reads_as_zeros_and_shares_one_piece() {
        let mut string = LongString::new(b"a");
        string.write_at(10 * PIECE_LEN, b"b");
        string.write_at(5 * PIECE_LEN, b"c");
        assert_eq!(string.pieces.iter().filter(|piece| piece.is_unique()).count(), 3);
        let mut expected = vec![0; 10 * PIECE_LEN + 1];
        (expected[0], expected[5 * PIECE_LEN], expected[10 * PIECE_LEN]) = (b'a', b'c', b'b');
        assert!(Str::Long(&string).to_bytes() == expected);
    }
}
