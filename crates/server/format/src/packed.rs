//! The forms in which Redis packs a small collection into one string.
//!
//! Each reader checks every length, count and back link, and gives the elements in order.

pub(crate) mod intset;
pub(crate) mod listpack;
pub(crate) mod ziplist;
pub(crate) mod zipmap;

/// The last byte of every form but the intset.
const END: u8 = 0xFF;
/// A 16-bit count says this when the elements are too many for it.
const UNCOUNTED: u16 = u16::MAX;

/// Removes the first `N` bytes.
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    bytes.split_off(..N)?.try_into().ok()
}

/// Removes a little-endian signed integer of `width` bytes, from one to eight.
fn take_integer(bytes: &mut &[u8], width: usize) -> Option<i64> {
    let mut wide = [0; 8];
    wide[8 - width..].copy_from_slice(bytes.split_off(..width)?);
    Some(i64::from_le_bytes(wide) >> (64 - 8 * width))
}

fn fits(value: i64, bits: usize) -> bool {
    matches!(value >> (bits - 1), 0 | -1)
}

fn is_count_of(count: u16, len: usize) -> bool {
    count == UNCOUNTED || usize::from(count) == len
}
