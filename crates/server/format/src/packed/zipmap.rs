//! The zipmap, in which Redis before 2.6 packed hashes: a count, fields and their values, and an
//! end mark. A value may be followed by unused bytes.

use lastwrite_store::Str;

use super::{END, take};
use crate::rdb::Cause;

/// Says that a length takes four more bytes; as the count, that the pairs are too many for it.
const LONG: u8 = 0xFE;

/// Gives each field, and then its value.
pub(crate) fn read(bytes: &[u8]) -> Result<Vec<Str<'_>>, Cause> {
    elements(bytes).ok_or(Cause::Damaged("a zipmap is malformed"))
}

fn elements(bytes: &[u8]) -> Option<Vec<Str<'_>>> {
    let mut rest = bytes.strip_suffix(&[END])?;
    let [count] = take(&mut rest)?;
    let mut elements = Vec::new();
    while !rest.is_empty() {
        let field_len = take_len(&mut rest)?;
        let field = rest.split_off(..field_len)?;
        let (value_len, [unused]) = (take_len(&mut rest)?, take(&mut rest)?);
        elements.extend([field, rest.split_off(..value_len)?].map(Str::Bytes));
        rest.split_off(..usize::from(unused))?;
    }
    (count == LONG || usize::from(count) * 2 == elements.len()).then_some(elements)
}

fn take_len(bytes: &mut &[u8]) -> Option<usize> {
    match take(bytes)? {
        [END] => None,
        [LONG] => Some(u32::from_le_bytes(take(bytes)?) as usize),
        [short] => Some(short.into()),
    }
}
