//! The dense form: six bits to a register, from the low bit up, so four in every three bytes.

use super::REGISTERS;

const BITS: usize = 6;
const MASK: u32 = (1 << BITS) - 1;
pub(super) const LEN: usize = REGISTERS * BITS / 8;

fn word(&[low, middle, high]: &[u8; 3]) -> u32 {
    u32::from_le_bytes([low, middle, high, 0])
}

fn rank(word: u32, index: usize) -> u8 {
    (word >> (index % 4 * BITS) & MASK) as u8
}

pub(super) fn get(body: &[u8], index: usize) -> u8 {
    rank(word(&body.as_chunks().0[index / 4]), index)
}

pub(super) fn set(body: &mut [u8], index: usize, rank: u8) {
    let (group, shift) = (&mut body.as_chunks_mut().0[index / 4], index % 4 * BITS);
    let word = word(group) & !(MASK << shift) | u32::from(rank) << shift;
    group.copy_from_slice(&word.to_le_bytes()[..3]);
}

pub(super) fn ranks(body: &[u8]) -> impl Iterator<Item = u8> {
    body.as_chunks().0.iter().map(word).flat_map(|word| [0, 1, 2, 3].map(|index| rank(word, index)))
}
