//! A string as bits, numbered from the top bit of its first byte.

use std::borrow::Cow;
use std::ops::Range;

use crate::Str;

impl<'a> Str<'a> {
    /// The number of ones in `bits`, which must lie within the string.
    pub fn count_ones(self, bits: Range<u64>) -> u64 {
        let (head, whole, tail) = split(bits);
        let edges = head.chain(tail).filter(|&position| self.bit(position)).count() as u64;
        edges + self.slices(whole).map(|slice| count_ones(&slice)).sum::<u64>()
    }

    /// The first of `bits` that is `wanted`. They must lie within the string.
    pub fn find_bit(self, wanted: bool, bits: Range<u64>) -> Option<u64> {
        let (head, whole, tail) = split(bits);
        let find = |mut bits: Range<u64>| bits.find(|&position| self.bit(position) == wanted);
        let in_whole_bytes = || {
            let blank = if wanted { 0 } else { u8::MAX };
            let first = (whole.start + count_leading(self.slices(whole.clone()), blank)) as u64;
            find(first * 8..whole.end as u64 * 8)
        };
        find(head).or_else(in_whole_bytes).or_else(|| find(tail))
    }

    /// Bits past the end are zero.
    pub fn bit(self, position: u64) -> bool {
        let mut byte = [0];
        self.read_at((position / 8) as usize, &mut byte);
        byte[0] << (position % 8) >= 0x80
    }

    /// Fills `out` with the bytes from `offset` on, and with zeros past the end.
    pub fn read_at(self, offset: usize, mut out: &mut [u8]) {
        for slice in self.slices(offset..self.len().min(offset + out.len())) {
            let (filled, rest) = out.split_at_mut(slice.len());
            filled.copy_from_slice(&slice);
            out = rest;
        }
        out.fill(0);
    }
}

/// The bits before the first whole byte, the whole bytes, and the bits after them.
fn split(bits: Range<u64>) -> (Range<u64>, Range<usize>, Range<u64>) {
    let start = bits.start.next_multiple_of(8).min(bits.end);
    let end = (bits.end / 8 * 8).max(start);
    (bits.start..start, (start / 8) as usize..(end / 8) as usize, end..bits.end)
}

fn count_ones(bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let in_words = words.iter().map(|word| u64::from_ne_bytes(*word).count_ones());
    in_words.chain(rest.iter().map(|byte| byte.count_ones())).map(u64::from).sum()
}

/// How many bytes are `blank` before the first that is not.
fn count_leading<'a>(slices: impl Iterator<Item = Cow<'a, [u8]>>, blank: u8) -> usize {
    const STRIDE: usize = 32;
    let mut count = 0;
    for slice in slices {
        let strides = slice.as_chunks().0.iter().take_while(|&&bytes| bytes == [blank; STRIDE]);
        let skipped = strides.count() * STRIDE;
        match slice[skipped..].iter().position(|&byte| byte != blank) {
            Some(position) => return count + skipped + position,
            None => count += slice.len(),
        }
    }
    count
}
