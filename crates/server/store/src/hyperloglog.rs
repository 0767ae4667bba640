//! HyperLogLogs: strings that hold, byte for byte, what Redis's would after the same commands.
//!
//! The header is `HYLL`, the form, three spare bytes, and the last count, little-endian, with its
//! top bit set once it is out of date. The registers follow, in the sparse or the dense form.

mod dense;
mod estimate;
mod sparse;

use std::borrow::Cow;
use std::ops::Range;

use crate::Str;
use crate::murmur::murmur;

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
/// A register holds a rank: the position of the first one among a hash's other bits.
const MAX_RANK: u8 = (u64::BITS - INDEX_BITS + 1) as u8;

const MAGIC: &[u8] = b"HYLL";
const FORM: usize = 4;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const COUNT: Range<usize> = 8..16;
const STALE: u8 = 0x80;
const HEADER_LEN: usize = 16;

/// Why a string cannot be used as a HyperLogLog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NotHyperLogLog {
    /// The header or the length is wrong.
    Foreign,
    /// The registers are.
    Damaged,
}

/// A checked string, borrowed until it is changed.
pub struct HyperLogLog<'a> {
    bytes: Cow<'a, [u8]>,
}

impl Default for HyperLogLog<'_> {
    fn default() -> Self {
        let mut bytes = MAGIC.to_vec();
        bytes.resize(HEADER_LEN, 0);
        bytes[FORM] = SPARSE;
        bytes.extend(sparse::empty());
        let mut empty = Self { bytes: bytes.into() };
        empty.forget_count();
        empty
    }
}

impl<'a> HyperLogLog<'a> {
    pub fn parse(string: Str<'a>) -> Result<Self, NotHyperLogLog> {
        // No form takes more than two bytes a register, which is well within a first piece.
        let longest = HEADER_LEN + 2 * REGISTERS;
        let bytes = string.slices(0..string.len().min(longest + 1)).next().unwrap_or_default();
        let (header, body) = bytes.split_at_checked(HEADER_LEN).ok_or(NotHyperLogLog::Foreign)?;
        match (header.starts_with(MAGIC), header[FORM]) {
            (true, DENSE) if body.len() == dense::LEN => Ok(Self { bytes }),
            (true, SPARSE) if sparse::is_whole(body) => Ok(Self { bytes }),
            (true, SPARSE) => Err(NotHyperLogLog::Damaged),
            _ => Err(NotHyperLogLog::Foreign),
        }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes.into_owned()
    }

    /// Says whether a register changed. The sparse form is left once it would grow past the limit.
    pub fn add(&mut self, element: &[u8], max_sparse_len: usize) -> bool {
        let hash = murmur(element);
        let rank = ((hash >> INDEX_BITS).trailing_zeros() as u8 + 1).min(MAX_RANK);
        self.raise(hash as usize % REGISTERS, rank, max_sparse_len)
    }

    /// Adds all that the union has seen.
    pub fn absorb(&mut self, union: &Union, max_sparse_len: usize) {
        if union.has_dense_part {
            self.make_dense();
        }
        for (index, &rank) in union.ranks.iter().enumerate().filter(|&(_, &rank)| rank > 0) {
            self.raise(index, rank, max_sparse_len);
        }
        self.forget_count();
    }

    /// The count in the header, unless it is out of date.
    pub fn remembered_count(&self) -> Option<i64> {
        let count = self.bytes[COUNT].try_into().expect("a count takes eight bytes");
        Some(i64::from_le_bytes(count)).filter(|&count| count >= 0)
    }

    /// Counts afresh, and keeps the result in the header.
    pub fn recount(&mut self) -> Result<i64, NotHyperLogLog> {
        let mut alone = Union::default();
        alone.include(self)?;
        let count = alone.count();
        self.bytes.to_mut()[COUNT].copy_from_slice(&count.to_le_bytes());
        Ok(count)
    }

    fn forget_count(&mut self) {
        self.bytes.to_mut()[COUNT.end - 1] |= STALE;
    }

    fn is_dense(&self) -> bool {
        self.bytes[FORM] == DENSE
    }

    fn body(&self) -> &[u8] {
        &self.bytes[HEADER_LEN..]
    }

    fn raise(&mut self, index: usize, rank: u8, max_sparse_len: usize) -> bool {
        if self.is_dense() {
            if dense::get(self.body(), index) >= rank {
                return false;
            }
        } else {
            let place = sparse::Place::of(self.body(), index);
            if place.rank() >= rank {
                return false;
            }
            if !place.set(self.bytes.to_mut(), rank, max_sparse_len) {
                self.make_dense();
            }
        }
        if self.is_dense() {
            dense::set(&mut self.bytes.to_mut()[HEADER_LEN..], index, rank);
        }
        self.forget_count();
        true
    }

    fn make_dense(&mut self) {
        if self.is_dense() {
            return;
        }
        let mut bytes = self.bytes[..HEADER_LEN].to_vec();
        bytes[FORM] = DENSE;
        bytes.resize(HEADER_LEN + dense::LEN, 0);
        for (index, rank) in sparse::occupied(self.body()) {
            dense::set(&mut bytes[HEADER_LEN..], index, rank);
        }
        self.bytes = bytes.into();
    }
}

/// The highest rank that each register has in any of several HyperLogLogs.
pub struct Union {
    ranks: [u8; REGISTERS],
    has_dense_part: bool,
}

impl Default for Union {
    fn default() -> Self {
        Self { ranks: [0; REGISTERS], has_dense_part: false }
    }
}

impl Union {
    pub fn include(&mut self, part: &HyperLogLog) -> Result<(), NotHyperLogLog> {
        let raise = |(index, rank): (usize, u8)| self.ranks[index] = self.ranks[index].max(rank);
        if !part.is_dense() {
            sparse::occupied(part.body()).for_each(raise);
            return Ok(());
        }
        dense::ranks(part.body()).enumerate().for_each(raise);
        self.has_dense_part = true;
        match self.ranks.iter().max() {
            Some(&highest) if highest > MAX_RANK => Err(NotHyperLogLog::Damaged),
            _ => Ok(()),
        }
    }

    /// About how many distinct elements were added.
    pub fn count(&self) -> i64 {
        estimate::count(&self.ranks)
    }
}
