//! The intset: a width, a count, and that many integers of that width in rising order.

use lastwrite_store::Str;

use super::{fits, take, take_integer};
use crate::rdb::Cause;

const WIDTHS: [usize; 3] = [2, 4, 8];

pub(crate) fn read(bytes: &[u8]) -> Result<Vec<Str<'_>>, Cause> {
    let integers = integers(bytes).ok_or(Cause::Damaged("an intset is malformed"))?;
    Ok(integers.into_iter().map(Str::Integer).collect())
}

fn integers(mut bytes: &[u8]) -> Option<Vec<i64>> {
    let width =
        Some(u32::from_le_bytes(take(&mut bytes)?) as usize).filter(|w| WIDTHS.contains(w))?;
    let count = u32::from_le_bytes(take(&mut bytes)?) as usize;
    let integers: Vec<_> = std::iter::from_fn(|| take_integer(&mut bytes, width)).collect();
    let is_valid = bytes.is_empty() && integers.len() == count;
    (is_valid && integers.is_sorted_by(|a, b| a < b)).then_some(integers)
}

/// The integers must be distinct, and in rising order.
pub(crate) fn build(integers: &[i64]) -> Vec<u8> {
    let holds_all = |width: &usize| integers.iter().all(|&value| fits(value, 8 * width));
    let width = WIDTHS.into_iter().find(holds_all).expect("the widest holds every integer");
    let mut bytes = [width as u32, integers.len() as u32].map(u32::to_le_bytes).concat();
    integers.iter().for_each(|value| bytes.extend_from_slice(&value.to_le_bytes()[..width]));
    bytes
}
