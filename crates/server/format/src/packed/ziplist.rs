//! The ziplist, which the listpack replaced in Redis 7: its size, where its last element starts, a
//! count, the elements and an end mark. Each element starts with the size of the one before.

use lastwrite_store::Str;

use super::{END, is_count_of, take, take_integer};
use crate::rdb::Cause;

const HEADER_LEN: usize = 10;
/// Says that the size of the previous element takes four more bytes.
const LONG_LINK: u8 = 0xFE;

pub(crate) fn read(bytes: &[u8]) -> Result<Vec<Str<'_>>, Cause> {
    elements(bytes).ok_or(Cause::Damaged("a ziplist is malformed"))
}

fn elements(bytes: &[u8]) -> Option<Vec<Str<'_>>> {
    let mut rest = bytes.strip_suffix(&[END])?;
    let size = u32::from_le_bytes(take(&mut rest)?) as usize;
    let claimed_last = u32::from_le_bytes(take(&mut rest)?) as usize;
    let count = u16::from_le_bytes(take(&mut rest)?);
    let (mut elements, mut last) = (Vec::new(), HEADER_LEN);
    while !rest.is_empty() {
        let start = bytes.len() - 1 - rest.len();
        let link = match take(&mut rest)? {
            [END] => return None,
            [LONG_LINK] => u32::from_le_bytes(take(&mut rest)?) as usize,
            [short] => short.into(),
        };
        if link != start - last {
            return None;
        }
        elements.push(take_element(&mut rest)?);
        last = start;
    }
    let is_valid =
        size == bytes.len() && claimed_last == last && is_count_of(count, elements.len());
    is_valid.then_some(elements)
}

fn take_element<'a>(bytes: &mut &'a [u8]) -> Option<Str<'a>> {
    let [first] = take(bytes)?;
    let len = match first {
        0x00..0x40 => first.into(),
        0x40..0x80 => u16::from_be_bytes([first - 0x40, take::<1>(bytes)?[0]]).into(),
        0x80..0xC0 => u32::from_be_bytes(take(bytes)?) as usize,
        0xF1..=0xFD => return Some(Str::Integer((first - 0xF1).into())),
        _ => return take_integer(bytes, integer_width(first)?).map(Str::Integer),
    };
    bytes.split_off(..len).map(Str::Bytes)
}

fn integer_width(first: u8) -> Option<usize> {
    Some(match first {
        0xFE => 1,
        0xC0 => 2,
        0xF0 => 3,
        0xD0 => 4,
        0xE0 => 8,
        _ => return None,
    })
}
