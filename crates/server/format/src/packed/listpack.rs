//! The listpack: its size, a count, the elements and an end mark. Each element is followed by its
//! own size, written to be read backwards.

use lastwrite_store::Str;

use super::{END, fits, is_count_of, take, take_integer};
use crate::rdb::Cause;

const HEADER_LEN: usize = 6;

const STRING_6: u8 = 0x80;
const INT_13: u8 = 0xC0;
const STRING_12: u8 = 0xE0;
const STRING_32: u8 = 0xF0;
/// The first byte and the width of each wider integer.
const INTEGERS: [(u8, usize); 4] = [(0xF1, 2), (0xF2, 3), (0xF3, 4), (0xF4, 8)];

pub(crate) fn read(bytes: &[u8]) -> Result<Vec<Str<'_>>, Cause> {
    elements(bytes).ok_or(Cause::Damaged("a listpack is malformed"))
}

fn elements(bytes: &[u8]) -> Option<Vec<Str<'_>>> {
    let mut rest = bytes.strip_suffix(&[END])?;
    let size = u32::from_le_bytes(take(&mut rest)?);
    let count = u16::from_le_bytes(take(&mut rest)?);
    // Each element takes two bytes or more, so a false count reserves little.
    let mut elements = Vec::with_capacity(usize::from(count).min(rest.len() / 2));
    while !rest.is_empty() {
        let before = rest.len();
        elements.push(take_element(&mut rest)?);
        for expected in back_link(before - rest.len()) {
            rest = rest.strip_prefix(&[expected])?;
        }
    }
    (size as usize == bytes.len() && is_count_of(count, elements.len())).then_some(elements)
}

fn take_element<'a>(bytes: &mut &'a [u8]) -> Option<Str<'a>> {
    let [first] = take(bytes)?;
    let len = match first {
        ..STRING_6 => return Some(Str::Integer(first.into())),
        STRING_6..INT_13 => usize::from(first - STRING_6),
        INT_13..STRING_12 => {
            let [low] = take(bytes)?;
            return Some(Str::Integer((i16::from_be_bytes([first, low]) << 3 >> 3).into()));
        }
        STRING_12..STRING_32 => {
            u16::from_be_bytes([first - STRING_12, take::<1>(bytes)?[0]]).into()
        }
        STRING_32 => u32::from_le_bytes(take(bytes)?) as usize,
        _ => {
            let &(_, width) = INTEGERS.iter().find(|&&(tag, _)| tag == first)?;
            return take_integer(bytes, width).map(Str::Integer);
        }
    };
    bytes.split_off(..len).map(Str::Bytes)
}

/// Seven bits to a byte, the top bit set on all but the first. Past one byte, Redis moves to the
/// next width one size early.
fn back_link(size: usize) -> impl Iterator<Item = u8> {
    let width = match size {
        ..128 => 1,
        128..16_383 => 2,
        16_383..2_097_151 => 3,
        2_097_151..268_435_455 => 4,
        _ => 5,
    };
    (0..width).rev().map(move |place| {
        (size >> (7 * place)) as u8 & 0x7F | if place + 1 < width { 0x80 } else { 0 }
    })
}

pub(crate) fn build(elements: impl Iterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let mut builder = Builder::new();
    elements.for_each(|element| builder.push(Str::Bytes(element.as_ref())));
    builder.finish()
}

/// Builds a listpack, which must stay below four gigabytes.
pub(crate) struct Builder {
    bytes: Vec<u8>,
    count: u16,
}

impl Builder {
    pub(crate) fn new() -> Self {
        Self { bytes: vec![0; HEADER_LEN], count: 0 }
    }

    pub(crate) fn push(&mut self, element: Str) {
        let start = self.bytes.len();
        match element.to_integer() {
            Some(integer) => self.push_integer(integer),
            None => self.push_string(element),
        }
        self.bytes.extend(back_link(self.bytes.len() - start));
        self.count = self.count.saturating_add(1);
    }

    pub(crate) fn extend<'a>(&mut self, elements: impl IntoIterator<Item = Str<'a>>) {
        elements.into_iter().for_each(|element| self.push(element));
    }

    fn push_integer(&mut self, value: i64) {
        if (0..STRING_6.into()).contains(&value) {
            self.bytes.push(value as u8);
        } else if fits(value, 13) {
            self.bytes.extend([INT_13 | (value >> 8) as u8 & 0x1F, value as u8]);
        } else {
            let wide_enough = INTEGERS.into_iter().find(|&(_, width)| fits(value, 8 * width));
            let (tag, width) = wide_enough.expect("the widest holds every integer");
            self.bytes.push(tag);
            self.bytes.extend_from_slice(&value.to_le_bytes()[..width]);
        }
    }

    fn push_string(&mut self, string: Str) {
        match string.len() {
            len @ ..64 => self.bytes.push(STRING_6 | len as u8),
            len @ ..4096 => self.bytes.extend([STRING_12 | (len >> 8) as u8, len as u8]),
            len => {
                self.bytes.push(STRING_32);
                self.bytes.extend((len as u32).to_le_bytes());
            }
        }
        string.for_each_piece(|piece| self.bytes.extend_from_slice(piece));
    }

    pub(crate) fn finish(mut self) -> Vec<u8> {
        self.bytes.push(END);
        let size = u32::try_from(self.bytes.len()).expect("only small values are packed");
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER_LEN].copy_from_slice(&self.count.to_le_bytes());
        self.bytes
    }
}
